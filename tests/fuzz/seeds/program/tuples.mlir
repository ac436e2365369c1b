func.func @main(%state: tuple<tensor<i32>, tuple<tuple<>, tensor<2xf32>>>) -> tuple<tensor<2xf32>, tensor<i32>> {
  %last = stablehlo.while(%now = %state) : tuple<tensor<i32>, tuple<tuple<>, tensor<2xf32>>>
  cond {
    %left = stablehlo.get_tuple_element %now[0] : (tuple<tensor<i32>, tuple<tuple<>, tensor<2xf32>>>) -> tensor<i32>
    %zero = stablehlo.constant dense<0> : tensor<i32>
    %more = stablehlo.compare GT, %left, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %left, %x = func.call @unpack(%now) : (tuple<tensor<i32>, tuple<tuple<>, tensor<2xf32>>>) -> (tensor<i32>, tensor<2xf32>)
    %one = stablehlo.constant dense<1> : tensor<i32>
    %fewer = stablehlo.subtract %left, %one : tensor<i32>
    %twice = stablehlo.add %x, %x : tensor<2xf32>
    %nothing = stablehlo.tuple : tuple<>
    %inner = stablehlo.tuple %nothing, %twice : tuple<tuple<>, tensor<2xf32>>
    %next = stablehlo.tuple %fewer, %inner : tuple<tensor<i32>, tuple<tuple<>, tensor<2xf32>>>
    stablehlo.return %next : tuple<tensor<i32>, tuple<tuple<>, tensor<2xf32>>>
  }
  %parts:2 = call @unpack(%last) : (tuple<tensor<i32>, tuple<tuple<>, tensor<2xf32>>>) -> (tensor<i32>, tensor<2xf32>)
  %swapped = "stablehlo.tuple"(%parts#1, %parts#0) : (tensor<2xf32>, tensor<i32>) -> tuple<tensor<2xf32>, tensor<i32>>
  return %swapped : tuple<tensor<2xf32>, tensor<i32>>
}

func.func private @unpack(%state: tuple<tensor<i32>, tuple<tuple<>, tensor<2xf32>>>) -> (tensor<i32>, tensor<2xf32>) {
  %left = stablehlo.get_tuple_element %state[0] : (tuple<tensor<i32>, tuple<tuple<>, tensor<2xf32>>>) -> tensor<i32>
  %inner = stablehlo.get_tuple_element %state[1] : (tuple<tensor<i32>, tuple<tuple<>, tensor<2xf32>>>) -> tuple<tuple<>, tensor<2xf32>>
  %x = "stablehlo.get_tuple_element"(%inner) {index = 1 : i32} : (tuple<tuple<>, tensor<2xf32>>) -> tensor<2xf32>
  return %left, %x : tensor<i32>, tensor<2xf32>
}
