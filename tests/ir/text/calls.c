/* Custom calls, tokens, and the list of all that is refused. */
#include "support/text.h"
#include "tests/ir/text/fixture.h"

#define T "tensor<2xf32>"
#define UNARY_TYPE " : (" T ") -> " T

static bool is_mine(const char *name) {
    return !strncmp(name, "mine", 4);
}

static const ir_module *read_module;

static void read_with_calls(void *source) {
    read_module = ir_read_source(text_memory(),
                                 &(ir_source){"p.mlir", source, strlen(source), is_mine, NULL});
}

static wf_status try_with_calls(const char *source) {
    return error_try(read_with_calls, (void *)source);
}

Test(reader_calls, a_call_prints_as_text_that_reads_back) {
    const char *ops =
        "%t = stablehlo.create_token : !stablehlo.token\n"
        "%u = stablehlo.custom_call @mine(%t) : (!stablehlo.token) -> !stablehlo.token\n"
        "%c = stablehlo.custom_call @mine.none() : () -> " T "\n"
        "%r = \"stablehlo.custom_call\"(%x) {call_target_name = \"mine \\22x\\22\", "
        "backend_config = \"a\\00b\", has_side_effect = false}" UNARY_TYPE;
    cr_assert_eq(try_with_calls(main_of("%x: " T, ops, T)), WF_OK, "%s", wf_last_error());
    const char *printed = ir_print(read_module);
    cr_assert(strstr(printed, "@mine(%0) {backend_config = \"\", has_side_effect = true}"), "%s",
              printed);
    cr_assert(strstr(printed, "@\"mine \\22x\\22\"(%arg0) {backend_config = \"a\\00b\"}"), "%s",
              printed);
    cr_assert_eq(try_with_calls(printed), WF_OK, "%s", wf_last_error());
    cr_assert_str_eq(ir_print(read_module), printed);
}

Test(reader_calls, what_a_call_asks_for_and_cannot_have_is_refused) {
    static const struct {
        const char *attributes, *words;
        wf_status status;
    } bad[] = {
        {"operand_layouts = [dense<1> : tensor<1xindex>]", "each of its dimensions", WF_ERROR_TYPE},
        {"result_layouts = []", "0 layouts here, for 1", WF_ERROR_PARSE},
        {"output_operand_aliases = [#stablehlo.output_operand_alias<operand_index = 0>]",
         "drop input_output_aliases", WF_ERROR_UNSUPPORTED},
    };
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        const char *op =
            arena_format(text_memory(), "%%r = stablehlo.custom_call @mine(%%x) {%s}" UNARY_TYPE,
                         bad[i].attributes);
        cr_assert_eq(try_with_calls(main_of("%x: " T, op, T)), bad[i].status, "%s",
                     wf_last_error());
        cr_assert(strstr(wf_last_error(), bad[i].words), "%s", wf_last_error());
    }
}

Test(reader_calls, a_tokens_sharding_has_no_dimension) {
    must_read("sdy.mesh @m = <[\"a\"=2]> func.func @main(%t: !stablehlo.token {sdy.sharding = "
              "#sdy.sharding<@m, []>}) -> !stablehlo.token {\n"
              "%r = sdy.manual_computation(%t) in_shardings=[<@m, []>] out_shardings=[<@m, []>] "
              "manual_axes={\"a\"} (%u: !stablehlo.token) {sdy.return %u : !stablehlo.token} : "
              "(!stablehlo.token) -> !stablehlo.token\nreturn %r : !stablehlo.token}");
}

Test(refusals, are_listed_at_once_with_their_python_lines_and_remedies) {
    const char *source =
        "func.func @main(%x: " T ") -> " T " {\n"
        "%a = call @inner(%x)" UNARY_TYPE " loc(#first)\n"
        "%b = call @inner(%a)" UNARY_TYPE " loc(\"model.py\":8:1)\n"
        "%c = stablehlo.bogus %b : " T " loc(\"model.py\":9:1)\n"
        "%d = stablehlo.convert %c : (" T ") -> tensor<2xf7> loc(\"model.py\":10:1)\n"
        "%e = stablehlo.custom_call @xla_ffi_python_cpu_callback(%c)" UNARY_TYPE
        " loc(\"model.py\":11:1)\n"
        "return %e : " T "}\n"
        "func.func private @inner(%x: " T ") -> " T " {\n"
        "%r = stablehlo.custom_call @tpu_custom_call(%x)" UNARY_TYPE
        " loc(\"/site-packages/kernels.py\":3:1)\n"
        "return %r : " T "}\n"
        "#first = loc(callsite(\"/site-packages/layers.py\":1:1 at \"model.py\":7:1))";
    cr_assert_eq(try_with_calls(source), WF_ERROR_UNSUPPORTED);
    cr_assert_str_eq(
        wf_last_error(),
        "p.mlir:4:6: the op stablehlo.bogus is not supported; write this part with other ops, or "
        "compute it outside the program (from model.py:9)\n"
        "p.mlir:5:57: the element type f7 is not supported; convert to a wider type first (from "
        "model.py:10)\n"
        "p.mlir:6:6: a Python callback outside any branch is not supported; return the values from "
        "the function, and use them there (from model.py:11)\n"
        "p.mlir:9:28: the custom call @tpu_custom_call is not supported; give pallas_call "
        "interpret=True (from model.py:7, model.py:8)");
}

Test(refusals, too_many_for_a_message_are_shortened_and_then_counted) {
    text ops = {.memory = text_memory()};
    for (int i = 0; i < 100; i++)
        text_format(&ops, "stablehlo.custom_call @f%d() : () -> () loc(\"/a/b/m.py\":%d:1)\n", i,
                    i + 1);
    text_format(&ops, "%%r = stablehlo.abs %%x : " T);
    cr_assert_eq(try_with_calls(main_of("%x: " T, text_string(&ops), T)), WF_ERROR_UNSUPPORTED);
    const char *message = wf_last_error();
    cr_assert(strstr(message, "\nthe custom call @f25 is not supported (from m.py:26)\n"), "%s",
              message);
    cr_assert_str_eq(message + strlen(message) - strlen(" more"), " more");
}
