// Chains of one op merge.
func.func @main(%x: tensor<4x6x20xf32>) -> (tensor<24x2xf32>) {
  %a = stablehlo.transpose %x, dims = [2, 0, 1] : (tensor<4x6x20xf32>) -> tensor<20x4x6xf32>
  %b = stablehlo.transpose %a, dims = [1, 2, 0] : (tensor<20x4x6xf32>) -> tensor<4x6x20xf32>
  %c = stablehlo.reshape %b : (tensor<4x6x20xf32>) -> tensor<480xf32>
  %d = stablehlo.reshape %c : (tensor<480xf32>) -> tensor<24x20xf32>
  %e = stablehlo.slice %d [0:24, 1:20:2] : (tensor<24x20xf32>) -> tensor<24x10xf32>
  %r = stablehlo.slice %e [0:24, 2:6:3] : (tensor<24x10xf32>) -> tensor<24x2xf32>
  return %r : tensor<24x2xf32>
}
// becomes
func.func @main(%x: tensor<4x6x20xf32>) -> (tensor<24x2xf32>) {
  %d = stablehlo.reshape %x : (tensor<4x6x20xf32>) -> tensor<24x20xf32>
  %r = stablehlo.slice %d [0:24, 5:12:6] : (tensor<24x20xf32>) -> tensor<24x2xf32>
  return %r : tensor<24x2xf32>
}

// -----
// Moving dimensions of size 1 is a reshape.
func.func @main(%x: tensor<3x5xf32>) -> (tensor<3x1x5xf32>) {
  %a = stablehlo.broadcast_in_dim %x, dims = [1, 2] : (tensor<3x5xf32>) -> tensor<1x3x5xf32>
  %r = stablehlo.transpose %a, dims = [1, 0, 2] : (tensor<1x3x5xf32>) -> tensor<3x1x5xf32>
  return %r : tensor<3x1x5xf32>
}
// becomes
func.func @main(%x: tensor<3x5xf32>) -> (tensor<3x1x5xf32>) {
  %r = stablehlo.reshape %x : (tensor<3x5xf32>) -> tensor<3x1x5xf32>
  return %r : tensor<3x1x5xf32>
}

// -----
// A broadcast goes last.
func.func @main(%x: tensor<6xf32>) -> (tensor<2x2x3xf32>) {
  %a = stablehlo.broadcast_in_dim %x, dims = [0] : (tensor<6xf32>) -> tensor<6x4xf32>
  %b = stablehlo.transpose %a, dims = [1, 0] : (tensor<6x4xf32>) -> tensor<4x6xf32>
  %c = stablehlo.slice %b [0:4, 1:4] : (tensor<4x6xf32>) -> tensor<4x3xf32>
  %r = stablehlo.reshape %c : (tensor<4x3xf32>) -> tensor<2x2x3xf32>
  return %r : tensor<2x2x3xf32>
}
// becomes
func.func @main(%x: tensor<6xf32>) -> (tensor<2x2x3xf32>) {
  %c = stablehlo.slice %x [1:4] : (tensor<6xf32>) -> tensor<3xf32>
  %r = stablehlo.broadcast_in_dim %c, dims = [2] : (tensor<3xf32>) -> tensor<2x2x3xf32>
  return %r : tensor<2x2x3xf32>
}

// -----
// A slice finds its part of a concatenation or a pad.
func.func @main(%x: tensor<4xf32>, %y: tensor<5xf32>, %p: tensor<f32>) -> (tensor<5xf32>, tensor<2xf32>) {
  %a = stablehlo.concatenate %x, %y, dim = 0 : (tensor<4xf32>, tensor<5xf32>) -> tensor<9xf32>
  %b = stablehlo.pad %a, %p, low = [2], high = [0], interior = [0] : (tensor<9xf32>, tensor<f32>) -> tensor<11xf32>
  %c = stablehlo.slice %b [6:11] : (tensor<11xf32>) -> tensor<5xf32>
  %d = stablehlo.slice %b [0:2] : (tensor<11xf32>) -> tensor<2xf32>
  return %c, %d : tensor<5xf32>, tensor<2xf32>
}
// becomes
func.func @main(%x: tensor<4xf32>, %y: tensor<5xf32>, %p: tensor<f32>) -> (tensor<5xf32>, tensor<2xf32>) {
  %d = stablehlo.broadcast_in_dim %p, dims = [] : (tensor<f32>) -> tensor<2xf32>
  return %y, %d : tensor<5xf32>, tensor<2xf32>
}

// -----
// A constant start is clamped, and makes a plain slice.
func.func @main(%x: tensor<10xf32>) -> (tensor<3xf32>) {
  %i = stablehlo.constant dense<18446744073709551615> : tensor<ui64>
  %r = stablehlo.dynamic_slice %x, %i, sizes = [3] : (tensor<10xf32>, tensor<ui64>) -> tensor<3xf32>
  return %r : tensor<3xf32>
}
// becomes
func.func @main(%x: tensor<10xf32>) -> (tensor<3xf32>) {
  %r = stablehlo.slice %x [7:10] : (tensor<10xf32>) -> tensor<3xf32>
  return %r : tensor<3xf32>
}

// -----
// No op reads an empty array.
func.func @main(%x: tensor<2x0xf32>, %y: tensor<2xf32>, %z: tensor<f32>) -> (tensor<4xf32>, tensor<2x2xf32>, tensor<2x0xf32>) {
  %a = stablehlo.reduce(%x init: %z) applies stablehlo.add across dimensions = [1] : (tensor<2x0xf32>, tensor<f32>) -> tensor<2xf32>
  %none = stablehlo.reshape %x : (tensor<2x0xf32>) -> tensor<0xf32>
  %b = stablehlo.concatenate %a, %none, %y, dim = 0 : (tensor<2xf32>, tensor<0xf32>, tensor<2xf32>) -> tensor<4xf32>
  %c = stablehlo.dot_general %x, %x, contracting_dims = [1] x [1] : (tensor<2x0xf32>, tensor<2x0xf32>) -> tensor<2x2xf32>
  %d = stablehlo.tanh %x : tensor<2x0xf32>
  return %b, %c, %d : tensor<4xf32>, tensor<2x2xf32>, tensor<2x0xf32>
}
// becomes
func.func @main(%x: tensor<2x0xf32>, %y: tensor<2xf32>, %z: tensor<f32>) -> (tensor<4xf32>, tensor<2x2xf32>, tensor<2x0xf32>) {
  %a = stablehlo.broadcast_in_dim %z, dims = [] : (tensor<f32>) -> tensor<2xf32>
  %b = stablehlo.concatenate %a, %y, dim = 0 : (tensor<2xf32>, tensor<2xf32>) -> tensor<4xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %c = stablehlo.broadcast_in_dim %zero, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
  %d = stablehlo.constant dense<> : tensor<2x0xf32>
  return %b, %c, %d : tensor<4xf32>, tensor<2x2xf32>, tensor<2x0xf32>
}

// -----
// A matrix's columns, joined again in order, are the matrix. In another order they are not.
func.func @main(%x: tensor<6x2xf32>) -> (tensor<2x3x2xf32>, tensor<2x3x2xf32>) {
  %a = stablehlo.slice %x [0:6, 0:1] : (tensor<6x2xf32>) -> tensor<6x1xf32>
  %b = stablehlo.slice %x [0:6, 1:2] : (tensor<6x2xf32>) -> tensor<6x1xf32>
  %c = stablehlo.reshape %a : (tensor<6x1xf32>) -> tensor<2x3x1xf32>
  %d = stablehlo.reshape %b : (tensor<6x1xf32>) -> tensor<2x3x1xf32>
  %r = stablehlo.concatenate %c, %d, dim = 2 : (tensor<2x3x1xf32>, tensor<2x3x1xf32>) -> tensor<2x3x2xf32>
  %s = stablehlo.concatenate %d, %c, dim = 2 : (tensor<2x3x1xf32>, tensor<2x3x1xf32>) -> tensor<2x3x2xf32>
  return %r, %s : tensor<2x3x2xf32>, tensor<2x3x2xf32>
}
// becomes
func.func @main(%x: tensor<6x2xf32>) -> (tensor<2x3x2xf32>, tensor<2x3x2xf32>) {
  %a = stablehlo.slice %x [0:6, 0:1] : (tensor<6x2xf32>) -> tensor<6x1xf32>
  %b = stablehlo.slice %x [0:6, 1:2] : (tensor<6x2xf32>) -> tensor<6x1xf32>
  %c = stablehlo.reshape %a : (tensor<6x1xf32>) -> tensor<2x3x1xf32>
  %d = stablehlo.reshape %b : (tensor<6x1xf32>) -> tensor<2x3x1xf32>
  %r = stablehlo.reshape %x : (tensor<6x2xf32>) -> tensor<2x3x2xf32>
  %s = stablehlo.concatenate %d, %c, dim = 2 : (tensor<2x3x1xf32>, tensor<2x3x1xf32>) -> tensor<2x3x2xf32>
  return %r, %s : tensor<2x3x2xf32>, tensor<2x3x2xf32>
}
