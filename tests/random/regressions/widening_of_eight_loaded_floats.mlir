func.func @main(%x: tensor<4096xf32>, %y: tensor<4096xi16>) -> tensor<4096xi16> {
  %0 = stablehlo.convert %x : (tensor<4096xf32>) -> tensor<4096xf64>
  %1 = stablehlo.convert %y : (tensor<4096xi16>) -> tensor<4096xf64>
  %2 = stablehlo.multiply %0, %1 : tensor<4096xf64>
  %3 = stablehlo.convert %2 : (tensor<4096xf64>) -> tensor<4096xi16>
  return %3 : tensor<4096xi16>
}
