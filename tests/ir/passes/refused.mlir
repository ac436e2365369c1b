// case.mlir:3:8: stablehlo.add of f32[3] and f32[4]: the shapes of f32[3] and f32[4] differ
func.func @main(%x: tensor<3xf32>, %y: tensor<4xf32>) {
  %r = stablehlo.add %x, %y : (tensor<3xf32>, tensor<4xf32>) -> tensor<3xf32>
  return
}

// -----
// it does not take i32
func.func @main(%x: tensor<3xi32>) {
  %r = stablehlo.sine %x : tensor<3xi32>
  return
}

// -----
// result 0 is f32[3], not f32[4]
func.func @main(%x: tensor<3xf32>) {
  %r = stablehlo.sine %x : (tensor<3xf32>) -> tensor<4xf32>
  return
}

// -----
// dimension 0 of the permutation is used twice
func.func @main(%x: tensor<3x3xf32>) {
  %r = stablehlo.transpose %x, dims = [0, 0] : (tensor<3x3xf32>) -> tensor<3x3xf32>
  return
}

// -----
// dimension 0 does not fit dimension 1 of f32[3,4]
func.func @main(%x: tensor<3xf32>) {
  %r = stablehlo.broadcast_in_dim %x, dims = [1] : (tensor<3xf32>) -> tensor<3x4xf32>
  return
}

// -----
// f32[7] has another number of elements
func.func @main(%x: tensor<2x3xf32>) {
  %r = stablehlo.reshape %x : (tensor<2x3xf32>) -> tensor<7xf32>
  return
}

// -----
// 2:4 is not a range within dimension 0
func.func @main(%x: tensor<3xf32>) {
  %r = stablehlo.slice %x [2:4] : (tensor<3xf32>) -> tensor<2xf32>
  return
}

// -----
// the strides must be at least 1, not 0
func.func @main(%x: tensor<3xf32>) {
  %r = stablehlo.slice %x [0:3:0] : (tensor<3xf32>) -> tensor<3xf32>
  return
}

// -----
// past the limit of 2^62
func.func @main(%x: tensor<9xf32>, %p: tensor<f32>) {
  %r = stablehlo.pad %x, %p, low = [0], high = [0], interior = [2305843009213693952] : (tensor<9xf32>, tensor<f32>) -> tensor<9xf32>
  return
}

// -----
// has a negative size
func.func @main(%x: tensor<2xf32>, %p: tensor<f32>) {
  %r = stablehlo.pad %x, %p, low = [-3], high = [0], interior = [0] : (tensor<2xf32>, tensor<f32>) -> tensor<0xf32>
  return
}

// -----
// may differ only along dimension 0
func.func @main(%x: tensor<2x3xf32>, %y: tensor<2x4xf32>) {
  %r = stablehlo.concatenate %x, %y, dim = 0 : (tensor<2x3xf32>, tensor<2x4xf32>) -> tensor<4x3xf32>
  return
}

// -----
// it needs one start for each dimension
func.func @main(%x: tensor<2x3xf32>, %i: tensor<i32>) {
  %r = stablehlo.dynamic_slice %x, %i, sizes = [1, 1] : (tensor<2x3xf32>, tensor<i32>) -> tensor<1x1xf32>
  return
}

// -----
// a slice of 4 does not fit in dimension 0
func.func @main(%x: tensor<3xf32>, %y: tensor<4xf32>, %i: tensor<i32>) {
  %r = stablehlo.dynamic_update_slice %x, %y, %i : (tensor<3xf32>, tensor<4xf32>, tensor<i32>) -> tensor<3xf32>
  return
}

// -----
// do not match the index vector
func.func @main(%x: tensor<5xf32>, %i: tensor<4x2xi32>) {
  %r = "stablehlo.gather"(%x, %i) <{dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1>}> : (tensor<5xf32>, tensor<4x2xi32>) -> tensor<4xf32>
  return
}

// -----
// dimension 1 of the input is out of range for rank 1
func.func @main(%x: tensor<3xf32>, %z: tensor<f32>) {
  %r = stablehlo.reduce(%x init: %z) applies stablehlo.add across dimensions = [1] : (tensor<3xf32>, tensor<f32>) -> tensor<f32>
  return
}

// -----
// the contracted dimensions have sizes 3 and 2
func.func @main(%x: tensor<2x3xf32>) {
  %r = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0] : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----
// the lengths do not match the operand's last dimensions
func.func @main(%x: tensor<8xf32>) {
  %r = stablehlo.fft %x, type = RFFT, length = [6] : (tensor<8xf32>) -> tensor<4xcomplex<f32>>
  return
}

// -----
// the last two dimensions must be square
func.func @main(%x: tensor<2x3xf32>) {
  %r = stablehlo.cholesky %x, lower = true : tensor<2x3xf32>
  return
}

// -----
// the last dimension must be 4 to make i32
func.func @main(%x: tensor<3xi8>) {
  %r = stablehlo.bitcast_convert %x : (tensor<3xi8>) -> tensor<i32>
  return
}

// -----
// branch result 0 is i32[], but must be f32[]
func.func @main(%x: tensor<f32>, %i: tensor<i32>) {
  %r = "stablehlo.case"(%i) ({ stablehlo.return %x : tensor<f32> }, { stablehlo.return %i : tensor<i32> }) : (tensor<i32>) -> tensor<f32>
  return
}

// -----
// its region may hold only elementwise ops on scalars
func.func @main(%x: tensor<3xi1>) {
  %r = "stablehlo.sort"(%x) <{dimension = 0 : i64}> ({
  ^bb0(%a: tensor<i1>, %b: tensor<i1>):
    %c = stablehlo.slice %x [0:1] : (tensor<3xi1>) -> tensor<1xi1>
    %d = stablehlo.reshape %c : (tensor<1xi1>) -> tensor<i1>
    stablehlo.return %d : tensor<i1>
  }) : (tensor<3xi1>) -> tensor<3xi1>
  return
}

// -----
// there are more scales than reflectors
func.func @main(%a: tensor<3x2xf32>, %t: tensor<3xf32>) {
  %r = "weft.reflect"(%a, %t, %a) : (tensor<3x2xf32>, tensor<3xf32>, tensor<3x2xf32>) -> tensor<3x2xf32>
  return
}

// -----
// each diagonal must be f32[3]
func.func @main(%b: tensor<3x2xf32>, %d: tensor<2xf32>) {
  %r = stablehlo.custom_call @cusparse_gtsv2_ffi(%d, %d, %d, %b) : (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<3x2xf32>) -> tensor<3x2xf32>
  return
}

// -----
// operand 0 must have rows and columns
func.func @main(%a: tensor<3xf32>) {
  %r:2 = stablehlo.custom_call @Qr(%a) : (tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>)
  return
}

// -----
// its matrices must be laid out by columns
func.func @main(%a: tensor<1x1xf32>) {
  %r:2 = stablehlo.custom_call @lapack_sgeqrf_ffi(%a) {operand_layouts = [dense<[1, 0]> : tensor<2xindex>]} : (tensor<1x1xf32>) -> (tensor<1x1xf32>, tensor<1xf32>)
  return
}

// -----
// gives f32[1], but is written as f32[2]
func.func @main(%a: tensor<1x1xf32>) {
  %r:2 = stablehlo.custom_call @Qr(%a) : (tensor<1x1xf32>) -> (tensor<1x1xf32>, tensor<2xf32>)
  return
}
