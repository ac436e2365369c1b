func.func @main(%x: tensor<2x8xf8E4M3FN>, %packed: tensor<8x2xui8>, %scales: tensor<4xf8E8M0FNU>)
    -> (tensor<2x4xf4E2M1FN>, tensor<2x8xf8E4M3FN>) {
  %nibbles = stablehlo.bitcast_convert %packed : (tensor<8x2xui8>) -> tensor<8x2x2xi4>
  %flat = stablehlo.reshape %nibbles : (tensor<8x2x2xi4>) -> tensor<8x4xi4>
  %offsets = stablehlo.constant dense<-3> : tensor<8x4xi4>
  %moved = stablehlo.add %flat, %offsets : tensor<8x4xi4>
  %weights = stablehlo.convert %moved : (tensor<8x4xi4>) -> tensor<8x4xf8E5M2FNUZ>
  %y = stablehlo.dot_general %x, %weights, contracting_dims = [1] x [0]
      : (tensor<2x8xf8E4M3FN>, tensor<8x4xf8E5M2FNUZ>) -> tensor<2x4xf32>
  %wide = stablehlo.convert %scales : (tensor<4xf8E8M0FNU>) -> tensor<4xf32>
  %spread = stablehlo.broadcast_in_dim %wide, dims = [1] : (tensor<4xf32>) -> tensor<2x4xf32>
  %scaled = stablehlo.multiply %y, %spread : tensor<2x4xf32>
  %rounded = stablehlo.convert %scaled : (tensor<2x4xf32>) -> tensor<2x4xf4E2M1FN>
  %nan = stablehlo.constant dense<0x7F> : tensor<2x8xf8E4M3FN>
  %next = chlo.next_after %x, %nan : tensor<2x8xf8E4M3FN>, tensor<2x8xf8E4M3FN> -> tensor<2x8xf8E4M3FN>
  return %rounded, %next : tensor<2x4xf4E2M1FN>, tensor<2x8xf8E4M3FN>
}
