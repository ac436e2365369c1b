// Exported once, for x86-64 with `--call halve`, as calling.o and calling.inc, which is its header.
// They are never made again: every later runtime must still run them. It has a constant, a loop with
// a swap, a launch that threads share, a donated argument, and a call of each kind.
func.func @main(%x: tensor<100000x4xf32> {jax.buffer_donor = true} loc("x"), %mode: tensor<i32> loc("mode")) -> tensor<100000x4xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %nine = stablehlo.constant dense<9> : tensor<i32>
  %loop:2 = stablehlo.while(%i = %zero, %y = %x) : tensor<i32>, tensor<100000x4xf32>
  cond {
    %more = stablehlo.compare LT, %i, %nine : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %flipped = stablehlo.reverse %y, dims = [0] : tensor<100000x4xf32>
    stablehlo.return %next, %flipped : tensor<i32>, tensor<100000x4xf32>
  }
  %weights = stablehlo.constant dense<[2.0, 4.0, 6.0, 8.0]> : tensor<4xf32>
  %halves = stablehlo.custom_call @halve(%weights) {backend_config = "attribute"} : (tensor<4xf32>) -> tensor<4xf32>
  "stablehlo.case"(%mode) ({
    stablehlo.return
  }, {
    stablehlo.custom_call @weft.print(%halves) {backend_config = "halves {}", has_side_effect = true} : (tensor<4xf32>) -> ()
    stablehlo.return
  }, {
    stablehlo.custom_call @xla_ffi_python_cpu_callback() {has_side_effect = true} : () -> () loc("model.py":12:1)
    stablehlo.return
  }) : (tensor<i32>) -> ()
  %spread = stablehlo.broadcast_in_dim %halves, dims = [1] : (tensor<4xf32>) -> tensor<100000x4xf32>
  %result = stablehlo.multiply %loop#1, %spread : tensor<100000x4xf32>
  return %result : tensor<100000x4xf32>
}
