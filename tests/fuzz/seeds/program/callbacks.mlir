func.func @main(%t: !stablehlo.token, %x: tensor<2x3xf32>, %i: tensor<i32>) -> (!stablehlo.token, tensor<2x3xf32>) {
  %u = stablehlo.after_all %t, %t : !stablehlo.token
  %r:2 = "stablehlo.case"(%i) ({
    %v:2 = stablehlo.custom_call @xla_ffi_python_cpu_callback(%u, %x) {has_side_effect = true} : (!stablehlo.token, tensor<2x3xf32>) -> (!stablehlo.token, tensor<2x3xf32>) loc("model.py":3:1)
    stablehlo.return %v#0, %v#1 : !stablehlo.token, tensor<2x3xf32>
  }, {
    %y = stablehlo.custom_call @weft.fail(%x) {backend_config = "no", operand_layouts = [dense<[0, 1]> : tensor<2xindex>], result_layouts = [dense<[0, 1]> : tensor<2xindex>]} : (tensor<2x3xf32>) -> tensor<2x3xf32>
    stablehlo.return %u, %y : !stablehlo.token, tensor<2x3xf32>
  }, {
    %fresh = stablehlo.create_token : !stablehlo.token
    stablehlo.return %fresh, %x : !stablehlo.token, tensor<2x3xf32>
  }) : (tensor<i32>) -> (!stablehlo.token, tensor<2x3xf32>)
  return %r#0, %r#1 : !stablehlo.token, tensor<2x3xf32>
}
