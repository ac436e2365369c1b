func.func @main(%a: tensor<2x3x3xf32>, %v: tensor<2x3xf32>) -> (tensor<2x3x3xf32>, tensor<2x4xi32>, tensor<2xi32>) {
  %lu:3 = stablehlo.custom_call @lapack_sgetrf_ffi(%a) {mhlo.backend_config = {}, operand_layouts = [dense<[1, 2, 0]> : tensor<3xindex>]} : (tensor<2x3x3xf32>) -> (tensor<2x3x3xf32>, tensor<2x3xi32>, tensor<2xi32>)
  %order = stablehlo.custom_call @cu_lu_pivots_to_permutation(%lu#1) : (tensor<2x3xi32>) -> tensor<2x4xi32>
  %x = stablehlo.custom_call @lapack_strsm_ffi(%lu#0, %a) {mhlo.backend_config = {diag = 78 : ui8, side = 76 : ui8, trans_x = 67 : ui8, uplo = 85 : ui8}} : (tensor<2x3x3xf32>, tensor<2x3x3xf32>) -> tensor<2x3x3xf32>
  %qr:2 = "weft.qr"(%x) : (tensor<2x3x3xf32>) -> (tensor<2x3x3xf32>, tensor<2x3xf32>)
  %y = stablehlo.custom_call @cusolver_ormqr_ffi(%qr#0, %qr#1, %a) {mhlo.backend_config = {left = false, transpose = true}} : (tensor<2x3x3xf32>, tensor<2x3xf32>, tensor<2x3x3xf32>) -> tensor<2x3x3xf32>
  %z:4 = "weft.tridiagonal_solve"(%v, %qr#1, %v, %y) <{perturbs = true}> : (tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3x3xf32>) -> (tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3x3xf32>)
  return %z#3, %order, %lu#2 : tensor<2x3x3xf32>, tensor<2x4xi32>, tensor<2xi32>
}
