module @spectral {
  func.func public @main(%arg0: tensor<2x3x3xf32>, %arg1: tensor<2x4xcomplex<f64>>) -> (tensor<2x3x3xf32>, tensor<4x4xcomplex<f64>>, tensor<2x3x3xcomplex<f32>>, tensor<2x3xf32>, tensor<2x3xi32>) {
    %0:3 = stablehlo.custom_call @lapack_ssyevd_ffi(%arg0) {backend_config = "", mhlo.backend_config = {mode = 86 : ui8, uplo = 85 : ui8}, operand_layouts = [dense<[1, 2, 0]> : tensor<3xindex>]} : (tensor<2x3x3xf32>) -> (tensor<2x3x3xf32>, tensor<2x3xf32>, tensor<2xi32>)
    %1:3 = "weft.svd"(%arg1) <{vectors = 2 : i64}> : (tensor<2x4xcomplex<f64>>) -> (tensor<2xf64>, tensor<2x2xcomplex<f64>>, tensor<4x4xcomplex<f64>>)
    %2:5 = stablehlo.custom_call @cuhybrid_eig_real(%arg0) {mhlo.backend_config = {left = false, magma = "auto", right = true}} : (tensor<2x3x3xf32>) -> (tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3x3xcomplex<f32>>, tensor<2x3x3xcomplex<f32>>, tensor<2xi32>)
    %3:2 = stablehlo.custom_call @Eigh(%0#0) {backend_config = "1,1,100,1e-6"} : (tensor<2x3x3xf32>) -> (tensor<2x3x3xf32>, tensor<2x3xf32>)
    %pivots = stablehlo.constant dense<0> : tensor<2x3xi32>
    %4:3 = stablehlo.custom_call @lapack_sgeqp3_ffi(%arg0, %pivots) {mhlo.backend_config = {}} : (tensor<2x3x3xf32>, tensor<2x3xi32>) -> (tensor<2x3x3xf32>, tensor<2x3xi32>, tensor<2x3xf32>)
    return %0#0, %1#2, %2#3, %3#1, %4#1 : tensor<2x3x3xf32>, tensor<4x4xcomplex<f64>>, tensor<2x3x3xcomplex<f32>>, tensor<2x3xf32>, tensor<2x3xi32>
  }
}
