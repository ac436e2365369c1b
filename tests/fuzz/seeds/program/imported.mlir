func.func @main(%x: tensor<2x9x4xf32>, %w: tensor<3x2x4x5xf32>, %sizes: tensor<2x3xi32>, %start: tensor<3xi32>)
    -> (tensor<3x2x4x5xf32>, tensor<2x9x5xf32>, tensor<1x3x2xf32>, tensor<2x4x4xf32>, tensor<2x9x5xf32>) {
  %rows = "chlo.ragged_dot"(%x, %w, %sizes) <{ragged_dot_dimension_numbers = #chlo.ragged_dot<
      lhs_batching_dimensions = [0], rhs_batching_dimensions = [1], lhs_contracting_dimensions = [2],
      rhs_contracting_dimensions = [2], lhs_ragged_dimensions = [1], rhs_group_dimensions = [0]>}>
      : (tensor<2x9x4xf32>, tensor<3x2x4x5xf32>, tensor<2x3xi32>) -> tensor<2x9x5xf32>
  %sums = "chlo.ragged_dot"(%x, %rows, %sizes) <{ragged_dot_dimension_numbers = #chlo.ragged_dot<
      lhs_batching_dimensions = [0], rhs_batching_dimensions = [0], lhs_contracting_dimensions = [1],
      rhs_contracting_dimensions = [1], lhs_ragged_dimensions = [1]>}>
      : (tensor<2x9x4xf32>, tensor<2x9x5xf32>, tensor<2x3xi32>) -> tensor<3x2x4x5xf32>
  %shape = stablehlo.constant dense<[2, 5]> : tensor<2xi32>
  %first = stablehlo.dynamic_iota %shape, dim = 1 : (tensor<2xi32>) -> tensor<2x5xf32>
  %scanned:2 = "chlo.scan"(%rows, %first) <{dimension = 1 : i64, is_reverse = true,
      operandSegmentSizes = array<i32: 1, 1>, resultSegmentSizes = array<i32: 1, 1>}> ({
  ^bb0(%row: tensor<2x5xf32>, %carry: tensor<2x5xf32>):
    %next = stablehlo.subtract %row, %carry : tensor<2x5xf32>
    stablehlo.return %carry, %next : tensor<2x5xf32>, tensor<2x5xf32>
  }) : (tensor<2x9x5xf32>, tensor<2x5xf32>) -> (tensor<2x9x5xf32>, tensor<2x5xf32>)
  %strides = stablehlo.constant dense<[1, 2, 1]> : tensor<3xi32>
  %slice = stablehlo.real_dynamic_slice %x, %start, %start, %strides
      : (tensor<2x9x4xf32>, tensor<3xi32>, tensor<3xi32>, tensor<3xi32>) -> tensor<1x3x2xf32>
  %padding = stablehlo.constant dense<[[-4, 0]]> : tensor<1x2xi32>
  %flat = stablehlo.constant dense<[2, 4, 4]> : tensor<3xi32>
  %kernel = stablehlo.dynamic_iota %flat, dim = 1 : (tensor<3xi32>) -> tensor<2x4x4xf32>
  %filtered = "stablehlo.dynamic_conv"(%x, %kernel, %padding) <{batch_group_count = 1 : i64,
      dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>, feature_group_count = 1 : i64}>
      : (tensor<2x9x4xf32>, tensor<2x4x4xf32>, tensor<1x2xi32>) -> tensor<2x4x4xf32>
  %window = stablehlo.constant dense<[1, 9, 5]> : tensor<3xi32>
  %picked = "stablehlo.dynamic_gather"(%rows, %shape, %window) <{dimension_numbers = #stablehlo.gather<
      offset_dims = [1, 2], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}>
      : (tensor<2x9x5xf32>, tensor<2xi32>, tensor<3xi32>) -> tensor<2x9x5xf32>
  return %sums, %scanned#0, %slice, %filtered, %picked
      : tensor<3x2x4x5xf32>, tensor<2x9x5xf32>, tensor<1x3x2xf32>, tensor<2x4x4xf32>, tensor<2x9x5xf32>
}
