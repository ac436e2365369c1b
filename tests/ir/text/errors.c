/* Bad programs are refused with their line, their column and the cause. */
#include "support/integer.h"
#include "tests/ir/text/fixture.h"

#define T "tensor<2xf32>"
#define UNARY_TYPE " : (" T ") -> " T

static void assert_refused(const char *source, wf_status status, const char *place,
                           const char *words) {
    cr_assert_null(try_reading(source, strlen(source)), "accepted: %s", source);
    const char *message = wf_last_error();
    const char *start = arena_format(text_memory(), "p.mlir:%s: ", place);
    cr_expect(!strncmp(message, start, strlen(start)) && strstr(message, words) &&
                  wf_last_status() == status,
              "expected %s...%s with status %d, but got %d: %s", start, words, status,
              wf_last_status(), message);
}

typedef struct {
    const char *ops, *place, *words;
} bad_program;

static void assert_each_refused(const bad_program *programs, int count, wf_status status) {
    for (int i = 0; i < count; i++)
        assert_refused(arena_format(text_memory(), "sdy.mesh @m = <[\"a\"=4]> %s",
                                    main_of("%x: " T, programs[i].ops, T)),
                       status, programs[i].place, programs[i].words);
}

Test(reader_errors, malformed_text) {
    static const bad_program programs[] = {
        {"%r = stablehlo.add %x, %y : " T, "2:24", "%y is not defined"},
        {"%r = stablehlo.add %x %x : " T, "2:23", "expected ','"},
        {"%r = stablehlo.abs %x#1 : " T, "2:20", "no result #1"},
        {"%x = stablehlo.abs %x : " T, "2:1", "defined twice"},
        {"%r:2 = stablehlo.abs %x : " T, "2:8", "names for 2"},
        {"%r = stablehlo.abs %x : tensr<2xf32>", "2:25", "a tensor type"},
        {"%r = stablehlo.reverse %x : " T, "2:6", "needs the attribute dimensions"},
        {"%r = stablehlo.compare LESS, %x, %x : " T, "2:24", "one of EQ, NE"},
        {"%r = stablehlo.constant dense<[1.0]> : " T, "2:31", "too short"},
        {"%r = stablehlo.constant dense<[1.0, 2.0, 3.0]> : " T, "2:31", "too long"},
        {"%r = stablehlo.constant dense<\"0x00\"> : " T, "2:31", "needs 8 bytes"},
        {"%c = stablehlo.constant dense<256> : tensor<ui8>\n%r = stablehlo.abs %x : " T, "2:31",
         "does not fit in u8"},
        {"%r = call @absent(%x)" UNARY_TYPE, "2:6", "@absent is not defined"},
        {"%r = \"stablehlo.abs(%x)", "2:6", "no closing quote"},
        {"\x01", "2:1", "the byte 0x01"},
    };
    assert_each_refused(programs, COUNT_OF(programs), WF_ERROR_PARSE);
    assert_refused("", WF_ERROR_PARSE, "1:1", "the text ends");
}

Test(reader_errors, wrong_types_give_the_place_in_the_text_whatever_loc_says) {
    static const bad_program programs[] = {
        {"%i = stablehlo.iota dim = 0 : tensor<3xf32>\n"
         "%r = stablehlo.add %x, %i : " T " loc(\"model.py\":9:1)",
         "3:6", "f32[3]"},
        {"%r = stablehlo.abs %x : (tensor<2xf64>) -> " T, "2:6",
         "f32[2], but is written as f64[2]"},
        {"%c = chlo.square %x : " T " -> tensor<f32>\n%r = stablehlo.abs %x : " T, "2:6",
         "gives f32[2], but is written as f32[]"},
    };
    assert_each_refused(programs, COUNT_OF(programs), WF_ERROR_TYPE);
}

Test(reader_errors, what_is_not_supported_is_named) {
    static const bad_program programs[] = {
        {"%r = stablehlo.custom_call @no_such_target_ffi(%x)" UNARY_TYPE, "2:28",
         "no_such_target_ffi"},
        {"%r = \"stablehlo.custom_call\"(%x) {call_target_name = \"cu_qr\"}" UNARY_TYPE, "2:54",
         "cu_qr"},
        {"%r = stablehlo.uniform_quantize %x : " T, "2:6", "stablehlo.uniform_quantize"},
        {"%r = \"weft.store\"(%x)" UNARY_TYPE, "2:6", "weft.store"},
        {"%r = stablehlo.abs %x : tensor<*xf32>", "2:32", "dynamic rank"},
        {"%r = stablehlo.abs %x : tensor<2xf80>", "2:34", "f80"},
        {"%r = stablehlo.abs %x : tensor<2xi3>", "2:34", "i3"},
        {"%r = stablehlo.abs %x : tensor<2x!quant.uniform<i8:f32, 0.5>>", "2:34", "quantised"},
        {"%r = stablehlo.abs %x {saturate = true} : " T, "2:24", "saturate"},
        {"%r = call @main(%x)" UNARY_TYPE, "2:6", "recursive"},
    };
    assert_each_refused(programs, COUNT_OF(programs), WF_ERROR_UNSUPPORTED);
    assert_refused("\xFF\xFEm", WF_ERROR_UNSUPPORTED, "1:1", "UTF-16");
}

Test(reader_errors, wrong_shardings) {
    static const bad_program programs[] = {
        {"%r = sdy.sharding_constraint %x <@n, [{}]> : " T, "2:34", "no mesh @n"},
        {"%r = sdy.sharding_constraint %x <@m, [{\"b\"}]> : " T, "2:40", "no axis \"b\""},
        {"%r = sdy.sharding_constraint %x <@m, [{}, {}]> : " T, "2:33", "rank 1"},
        {"%r = sdy.sharding_constraint %x <@m, [{\"a\":(1)3}]> : " T, "2:44", "axis of size 4"},
        {"%r = sdy.sharding_constraint %x <@m, [{\"a\", \"a\"}]> : " T, "2:45",
         "\"a\" is used twice"},
        {"%r = \"stablehlo.collective_permute\"(%x) {source_target_pairs = "
         "dense<[[0, 1], [2, 1]]> : tensor<2x2xi64>}" UNARY_TYPE,
         "2:64", "target 1"},
    };
    assert_each_refused(programs, COUNT_OF(programs), WF_ERROR_SHARDING);
}

Test(reader_errors, a_program_cut_short_anywhere_is_malformed) {
    const char *source = seed_program("control");
    for (size_t size = 0; size + 1 < strlen(source); size++) {
        cr_assert_null(try_reading(source, size));
        cr_assert(!strncmp(wf_last_error(), "p.mlir:", 7), "%s", wf_last_error());
        cr_assert_neq(wf_last_status(), WF_ERROR_INTERNAL);
    }
}
