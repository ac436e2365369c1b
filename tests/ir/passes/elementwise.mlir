// Equal nodes merge, with their regions, and dead ones go.
func.func @main(%x: tensor<4xf32>) -> (tensor<f32>) {
  %z = stablehlo.constant dense<0.0> : tensor<f32>
  %dead = stablehlo.tanh %x : tensor<4xf32>
  %a = stablehlo.reduce(%x init: %z) applies stablehlo.add across dimensions = [0] : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
  %b = stablehlo.reduce(%x init: %z) applies stablehlo.add across dimensions = [0] : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
  %c = stablehlo.reduce(%x init: %z) applies stablehlo.maximum across dimensions = [0] : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
  %d = stablehlo.subtract %a, %b : tensor<f32>
  %r = stablehlo.subtract %d, %c : tensor<f32>
  return %r : tensor<f32>
}
// becomes
func.func @main(%x: tensor<4xf32>) -> (tensor<f32>) {
  %z = stablehlo.constant dense<0.0> : tensor<f32>
  %a = stablehlo.reduce(%x init: %z) applies stablehlo.add across dimensions = [0] : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
  %c = stablehlo.reduce(%x init: %z) applies stablehlo.maximum across dimensions = [0] : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
  %d = stablehlo.subtract %a, %a : tensor<f32>
  %r = stablehlo.subtract %d, %c : tensor<f32>
  return %r : tensor<f32>
}

// -----
// Constants fold, and a splat of any size is a broadcast scalar.
func.func @main() -> (tensor<3xi32>, tensor<9000xf32>) {
  %a = stablehlo.constant dense<[1, 2, 3]> : tensor<3xi32>
  %b = stablehlo.constant dense<10> : tensor<3xi32>
  %c = stablehlo.multiply %a, %b : tensor<3xi32>
  %d = stablehlo.constant dense<9.0> : tensor<9000xf32>
  %e = stablehlo.sqrt %d : tensor<9000xf32>
  return %c, %e : tensor<3xi32>, tensor<9000xf32>
}
// becomes
func.func @main() -> (tensor<3xi32>, tensor<9000xf32>) {
  %c = stablehlo.constant dense<[10, 20, 30]> : tensor<3xi32>
  %d = stablehlo.constant dense<3.0> : tensor<f32>
  %e = stablehlo.broadcast_in_dim %d, dims = [] : (tensor<f32>) -> tensor<9000xf32>
  return %c, %e : tensor<3xi32>, tensor<9000xf32>
}

// -----
// Folding makes no large constant.
func.func @main() -> (tensor<9002xi32>) {
  %a = stablehlo.constant dense<[1, 2]> : tensor<2xi32>
  %z = stablehlo.constant dense<0> : tensor<i32>
  %r = stablehlo.pad %a, %z, low = [0], high = [9000], interior = [0] : (tensor<2xi32>, tensor<i32>) -> tensor<9002xi32>
  return %r : tensor<9002xi32>
}

// -----
// Exact identities go.
func.func @main(%x: tensor<f32>, %n: tensor<i32>) -> (tensor<f32>, tensor<i32>) {
  %one = stablehlo.constant dense<1.0> : tensor<f32>
  %lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %minus_zero = stablehlo.constant dense<-0.0> : tensor<f32>
  %yes = stablehlo.constant dense<true> : tensor<i1>
  %a = stablehlo.multiply %one, %x : tensor<f32>
  %b = stablehlo.maximum %a, %lowest : tensor<f32>
  %c = stablehlo.add %b, %minus_zero : tensor<f32>
  %d = stablehlo.select %yes, %c, %one : tensor<i1>, tensor<f32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %ones = stablehlo.constant dense<-1> : tensor<i32>
  %i = stablehlo.multiply %n, %zero : tensor<i32>
  %j = stablehlo.add %i, %n : tensor<i32>
  %k = stablehlo.and %j, %ones : tensor<i32>
  return %d, %k : tensor<f32>, tensor<i32>
}
// becomes
func.func @main(%x: tensor<f32>, %n: tensor<i32>) -> (tensor<f32>, tensor<i32>) {
  return %x, %n : tensor<f32>, tensor<i32>
}

// -----
// What would change a value stays: -0 + 0, NaN * 0, inf - inf, x / 3 and log(exp(x)).
func.func @main(%x: tensor<f32>) -> (tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %three = stablehlo.constant dense<3.0> : tensor<f32>
  %a = stablehlo.add %x, %zero : tensor<f32>
  %b = stablehlo.multiply %x, %zero : tensor<f32>
  %c = stablehlo.subtract %x, %x : tensor<f32>
  %d = stablehlo.divide %x, %three : tensor<f32>
  %e = stablehlo.exponential %x : tensor<f32>
  %f = stablehlo.log %e : tensor<f32>
  return %a, %b, %c, %d, %f : tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>
}

// -----
// A power of two divides by multiplying, unless the type lacks its reciprocal.
func.func @main(%x: tensor<f16>) -> (tensor<f16>) {
  %eight = stablehlo.constant dense<8.0> : tensor<f16>
  %tiny = stablehlo.constant dense<0x0001> : tensor<f16>
  %a = stablehlo.divide %x, %eight : tensor<f16>
  %r = stablehlo.divide %a, %tiny : tensor<f16>
  return %r : tensor<f16>
}
// becomes
func.func @main(%x: tensor<f16>) -> (tensor<f16>) {
  %eighth = stablehlo.constant dense<0.125> : tensor<f16>
  %tiny = stablehlo.constant dense<0x0001> : tensor<f16>
  %a = stablehlo.multiply %x, %eighth : tensor<f16>
  %r = stablehlo.divide %a, %tiny : tensor<f16>
  return %r : tensor<f16>
}

// -----
// Work moves before broadcasts, and kept dimensions of size 1 do not hinder it.
func.func @main(%x: tensor<4xf32>) -> (tensor<4x8xf32>) {
  %a = stablehlo.broadcast_in_dim %x, dims = [0] : (tensor<4xf32>) -> tensor<4x1xf32>
  %b = stablehlo.sqrt %a : tensor<4x1xf32>
  %c = stablehlo.broadcast_in_dim %b, dims = [0, 1] : (tensor<4x1xf32>) -> tensor<4x8xf32>
  %r = stablehlo.tanh %c : tensor<4x8xf32>
  return %r : tensor<4x8xf32>
}
// becomes
func.func @main(%x: tensor<4xf32>) -> (tensor<4x8xf32>) {
  %b = stablehlo.sqrt %x : tensor<4xf32>
  %c = stablehlo.tanh %b : tensor<4xf32>
  %r = stablehlo.broadcast_in_dim %c, dims = [0] : (tensor<4xf32>) -> tensor<4x8xf32>
  return %r : tensor<4x8xf32>
}

// -----
// Whether a row has anything but -inf is asked of its maximum.
func.func @main(%x: tensor<2x3xf32>, %m: tensor<2x3xi1>) -> (tensor<2xi1>) {
  %lowest = stablehlo.constant dense<0xFF800000> : tensor<2x3xf32>
  %no = stablehlo.constant dense<false> : tensor<i1>
  %noes = stablehlo.constant dense<false> : tensor<2x3xi1>
  %hidden = stablehlo.compare EQ, %x, %lowest : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xi1>
  %seen = stablehlo.not %hidden : tensor<2x3xi1>
  %masked = stablehlo.select %m, %seen, %noes : tensor<2x3xi1>, tensor<2x3xi1>
  %r = stablehlo.reduce(%masked init: %no) applies stablehlo.or across dimensions = [1] : (tensor<2x3xi1>, tensor<i1>) -> tensor<2xi1>
  return %r : tensor<2xi1>
}
// becomes
func.func @main(%x: tensor<2x3xf32>, %m: tensor<2x3xi1>) -> (tensor<2xi1>) {
  %lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %all = stablehlo.broadcast_in_dim %lowest, dims = [] : (tensor<f32>) -> tensor<2x3xf32>
  %rows = stablehlo.broadcast_in_dim %lowest, dims = [] : (tensor<f32>) -> tensor<2xf32>
  %masked = stablehlo.select %m, %x, %all : tensor<2x3xi1>, tensor<2x3xf32>
  %most = stablehlo.reduce(%masked init: %lowest) applies stablehlo.maximum across dimensions = [1] : (tensor<2x3xf32>, tensor<f32>) -> tensor<2xf32>
  %r = stablehlo.compare NE, %most, %rows : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xi1>
  return %r : tensor<2xi1>
}
