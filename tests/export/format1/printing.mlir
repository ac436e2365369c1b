// Exported once by release 0.1.0, for x86-64 with its first argument donated, as printing.o and
// printing.inc. They are never made again. It has prints, a branch, a loop of unknown trips, a
// result left in an argument, and a launch that threads share.
func.func @main(%x: tensor<400000xf32> {jax.buffer_donor = true}, %n: tensor<i32>) -> (tensor<400000xf32>, tensor<i32>) {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %loop:2 = stablehlo.while(%i = %zero, %y = %x) : tensor<i32>, tensor<400000xf32>
  cond {
    %more = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %doubled = stablehlo.add %y, %y : tensor<400000xf32>
    %head = stablehlo.slice %doubled [0:3] : (tensor<400000xf32>) -> tensor<3xf32>
    stablehlo.custom_call @weft.print(%i, %head) {backend_config = "trip {}: {}", has_side_effect = true} : (tensor<i32>, tensor<3xf32>) -> ()
    stablehlo.return %next, %doubled : tensor<i32>, tensor<400000xf32>
  }
  %chosen = "stablehlo.case"(%n) ({
    stablehlo.return %one : tensor<i32>
  }, {
    stablehlo.custom_call @weft.print() {backend_config = "done", has_side_effect = true} : () -> ()
    stablehlo.return %loop#0 : tensor<i32>
  }) : (tensor<i32>) -> tensor<i32>
  %negated = stablehlo.negate %loop#1 : tensor<400000xf32>
  return %negated, %chosen : tensor<400000xf32>, tensor<i32>
}
