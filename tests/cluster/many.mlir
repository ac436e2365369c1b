// Needs no input. On 64 devices it has small and large all-reduces, a gather and an all-to-all, of
// floats whose sums depend on their order.
module {
  sdy.mesh @mesh = <["x"=64]>
  func.func @main() -> (tensor<f32>, tensor<640xf32>, tensor<64x640xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"x"}]>}, tensor<64xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}]>}, tensor<64000xf32>) {
    %count = stablehlo.iota dim = 0 : tensor<40960xf32>
    %waves = stablehlo.sine %count : tensor<40960xf32>
    %whole = stablehlo.reshape %waves : (tensor<40960xf32>) -> tensor<64x640xf32>
    %rows = sdy.sharding_constraint %whole <@mesh, [{"x"}, {}]> : tensor<64x640xf32>
    %zero = stablehlo.constant dense<0.0> : tensor<f32>
    %down = stablehlo.reduce(%rows init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<64x640xf32>, tensor<f32>) -> tensor<640xf32>
    %along = stablehlo.reduce(%rows init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<64x640xf32>, tensor<f32>) -> tensor<64xf32>
    %each = sdy.sharding_constraint %along <@mesh, [{"x"}]> : tensor<64xf32>
    %total = stablehlo.reduce(%each init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<64xf32>, tensor<f32>) -> tensor<f32>
    %spread = stablehlo.broadcast_in_dim %each, dims = [0] : (tensor<64xf32>) -> tensor<64x64000xf32>
    %column = stablehlo.iota dim = 1 : tensor<64x64000xf32>
    %terms = stablehlo.multiply %spread, %column : tensor<64x64000xf32>
    %long = stablehlo.reduce(%terms init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<64x64000xf32>, tensor<f32>) -> tensor<64000xf32>
    return %total, %down, %rows, %each, %long : tensor<f32>, tensor<640xf32>, tensor<64x640xf32>, tensor<64xf32>, tensor<64000xf32>
  }
}
