sdy.mesh @mesh = <["a"=2]>
func.func @main(%x: tensor<4xf32>, %n: tensor<4xi32>) -> tensor<4xf32> {
  %b = sdy.propagation_barrier %x allowed_direction=BACKWARD : tensor<4xf32>
  %r = sdy.manual_computation(%b, %n) in_shardings=[<@mesh, [{"a"}]>, <@mesh, [{"a"}]>] out_shardings=[<@mesh, [{"a"}]>] manual_axes={"a"} (%y: tensor<2xf32>, %k: tensor<2xi32>) {
    %t = stablehlo.create_token : !stablehlo.token
    %0 = "stablehlo.send"(%y, %t) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, source_target_pairs = dense<[[0, 1]]> : tensor<1x2xi64>}> : (tensor<2xf32>, !stablehlo.token) -> !stablehlo.token
    %1:2 = "stablehlo.recv"(%0) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>}> {mhlo.frontend_attributes = {_xla_send_recv_source_target_pairs = "{{0,1}}"}} : (!stablehlo.token) -> (tensor<2xf32>, !stablehlo.token)
    %2 = "stablehlo.collective_broadcast"(%1#0) <{replica_groups = dense<[[1, 0]]> : tensor<1x2xi64>}> : (tensor<2xf32>) -> tensor<2xf32>
    %3 = stablehlo.custom_call @ragged_all_to_all(%2, %y, %k, %k, %k, %k) {api_version = 4 : i32, backend_config = {replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>}} : (tensor<2xf32>, tensor<2xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<2xf32>
    sdy.return %3 : tensor<2xf32>
  } : (tensor<4xf32>, tensor<4xi32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}
