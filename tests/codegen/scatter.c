/* Large scatters against the interpreter, bit for bit, however threads cut them. Sums of fractions
 * round differently in any other order. */
#include "ir/interpreter/interpreter.h"
#include "ir/interpreter/tensor.h"
#include "ir/query.h"
#include "ir/text/text.h"
#include "tests/codegen/each_cpu.h"
#include "tests/codegen/math/mapped.h"
#include "weft/weft.h"

#include <string.h>

typedef enum { SHUFFLED, ASCENDING, DISTINCT, NEARLY_ASCENDING } index_order;

/* The indices' last dimension holds their vectors. */
typedef struct {
    const char *sign; /* in the dump of the kernels */
    ir_ints operand, indices, updates;
    ir_ints attrs[SCATTER_ATTRS];
    ir_op op; /* IR_OP_COUNT overwrites */
    wf_dtype dtype, index_dtype;
    index_order order;
    bool counts; /* ones are added to zeros */
} scatter_case;

#define SINGLE_INDEX [INDEXING_COLLAPSED_DIMS] = IR_INTS(0), [INDEXING_INDEX_MAP] = IR_INTS(0)
#define ROWS SINGLE_INDEX, [INDEXING_WINDOW_DIMS] = IR_INTS(1)

static const char by_owner[] = "// updates listed by owner\n";
static const char listed[] = "// updates listed\n";
static const char sorted[] = "// sorted indices\n";

/* They run a little past both ends of the operand. */
static tensor make_indices(arena *memory, const scatter_case *c, uint64_t *state) {
    enum { BEYOND = 3, PRIME = 7919 };
    tensor indices = tensor_create(memory, ir_tensor(c->index_dtype, c->indices));
    ir_ints map = c->attrs[INDEXING_INDEX_MAP];
    int64_t count = ir_elements(indices.type);
    for (int64_t i = 0; i < count; i++) {
        int64_t span = c->operand.at[map.at[i % map.count]] + 2 * (int64_t)BEYOND;
        int64_t index = (int64_t)(next_random(state) % (uint64_t)span);
        if (c->order == DISTINCT) index = i * PRIME % span;
        if (c->order == ASCENDING || (c->order == NEARLY_ASCENDING && i % 97 != 50))
            index = i * i / count * span / count;
        store_bits(indices, i, (uint64_t)(index - BEYOND));
    }
    return indices;
}

static tensor make_elements(arena *memory, ir_type type, uint64_t *state) {
    tensor x = tensor_create(memory, type);
    for (int64_t i = 0; i < ir_elements(type); i++) {
        uint64_t bits = next_random(state);
        double fraction = (double)(bits >> 11) / 0x1p52 - 1;
        if (type.dtype == WF_F32)
            ((float *)x.data)[i] = (float)fraction;
        else if (type.dtype == WF_F64)
            ((double *)x.data)[i] = fraction;
        else
            store_bits(x, i, bits);
    }
    return x;
}

static const ir_module *build_program(const scatter_case *c) {
    ir_builder b = ir_begin_module(arena_create());
    ir_value *x = ir_parameter(&b, ir_tensor(c->dtype, c->operand));
    ir_value *indices = ir_parameter(&b, ir_tensor(c->index_dtype, c->indices));
    ir_value *updates = ir_parameter(&b, ir_tensor(c->dtype, c->updates));
    if (c->counts) {
        x = ir_fill_int(&b, x->type, 0);
        updates = ir_fill_int(&b, updates->type, 1);
    }
    ir_region *region = NULL;
    if (c->op == IR_OP_COUNT) {
        ir_begin_region(&b);
        ir_parameter(&b, ir_tensor(c->dtype, IR_NO_INTS));
        region = ir_end_region(&b, IR_VALUES(ir_parameter(&b, ir_tensor(c->dtype, IR_NO_INTS))));
    } else {
        region = ir_combiner(&b, c->op, c->dtype);
    }
    ir_ints attrs[SCATTER_ATTRS];
    memcpy(attrs, c->attrs, sizeof attrs);
    int64_t last = c->indices.count - 1;
    attrs[INDEXING_VECTOR_DIM] = (ir_ints){1, &last};
    ir_request request = {IR_SCATTER, IR_VALUES(x, indices, updates), attrs, .region_count = 1,
                          .regions = &region};
    return ir_end_module(&b, ir_build(&b, &request)->results);
}

/* Returns whether the result is `want`. */
static bool gives(const char *source, const char *const *settings, const char *sign,
                  const tensor *arguments, tensor want) {
    wf_context *context = wf_context_create(settings);
    wf_jit *jit = wf_jit_from_text(context, source, strlen(source), "scatter.mlir");
    wf_array *in[3], *out = NULL;
    for (int i = 0; i < 3; i++) {
        ir_type type = arguments[i].type;
        in[i] = wf_array_from_host(context, type.dtype, type.rank, type.dims, arguments[i].data);
    }
    cr_assert_eq(wf_jit_call(jit, in, &out), WF_OK, "%s", wf_last_error());
    bool is_same = !memcmp(wf_array_data(out), want.data, wf_array_bytes(out));
    char *kernels = wf_jit_lower(jit, NULL, NULL, 0, "kernels", NULL);
    cr_assert(kernels && (!sign || strstr(kernels, sign)), "no '%s' for %s", sign, source);
    wf_string_release(kernels);
    for (int i = 0; i < 3; i++) wf_array_release(in[i]);
    wf_array_release(out);
    wf_jit_release(jit);
    wf_context_release(context);
    return is_same;
}

static bool is_right(const scatter_case *c, const char *target, int threads) {
    const ir_module *module = build_program(c);
    arena *memory = module->memory;
    uint64_t state = 1;
    tensor in[] = {make_elements(memory, ir_tensor(c->dtype, c->operand), &state),
                   make_indices(memory, c, &state),
                   make_elements(memory, ir_tensor(c->dtype, c->updates), &state)};
    tensor want = tensor_create(memory, in[0].type);
    const void *arguments[] = {in[0].data, in[1].data, in[2].data};
    cr_assert_eq(ir_interpret(module, arguments, (void *[]){want.data}, (ir_print_sink){0}), WF_OK);
    const char *settings[] = {"backend=cpu", "cache=off",
                              arena_format(memory, "cpu_target=%s", target),
                              arena_format(memory, "threads=%d", threads), NULL};
    bool is_same = gives(ir_print(module), settings, c->sign, in, want);
    arena_release(memory);
    return is_same;
}

static void check_cases(const scatter_case *cases, int count, const char *target) {
    for (int i = 0; i < count; i++)
        cr_assert(is_right(&cases[i], target, i % 2 ? 3 : 7), "case %d", i);
}

TEST_ON_EACH_LEVEL(scatter, owners_apply_their_updates_in_order) {
    const scatter_case cases[] = {
        {by_owner,
         IR_INTS(3001),
         IR_INTS(20485, 1),
         IR_INTS(20485),
         {SINGLE_INDEX},
         IR_ADD,
         WF_F32,
         WF_I32},
        {by_owner,
         IR_INTS(70, 53),
         IR_INTS(3001, 7, 2),
         IR_INTS(3001, 7),
         {[INDEXING_COLLAPSED_DIMS] = IR_INTS(0, 1), [INDEXING_INDEX_MAP] = IR_INTS(1, 0)},
         IR_OP_COUNT,
         WF_U8,
         WF_I64},
        {"// updated in scratch",
         IR_INTS(500, 3),
         IR_INTS(9001, 1),
         IR_INTS(9001, 3),
         {ROWS},
         IR_ADD,
         WF_F64,
         WF_U16},
        {by_owner,
         IR_INTS(99, 45),
         IR_INTS(1030, 1),
         IR_INTS(1030, 43),
         {ROWS},
         IR_ADD,
         WF_F32,
         WF_I8},
        {"// updated in scratch",
         IR_INTS(301),
         IR_INTS(30011, 1),
         IR_INTS(30011),
         {SINGLE_INDEX},
         IR_ADD,
         WF_F32,
         WF_I32,
         NEARLY_ASCENDING},
        /* Windows that overlap along the rows, and columns of a few rows. */
        {by_owner,
         IR_INTS(40, 90),
         IR_INTS(2000, 2),
         IR_INTS(2000, 21),
         {[INDEXING_WINDOW_DIMS] = IR_INTS(1),
          [INDEXING_COLLAPSED_DIMS] = IR_INTS(0),
          [INDEXING_INDEX_MAP] = IR_INTS(0, 1)},
         IR_ADD,
         WF_F32,
         WF_I32},
        {by_owner,
         IR_INTS(3, 900),
         IR_INTS(7003, 1),
         IR_INTS(3, 7003),
         {[INDEXING_WINDOW_DIMS] = IR_INTS(0),
          [INDEXING_COLLAPSED_DIMS] = IR_INTS(1),
          [INDEXING_INDEX_MAP] = IR_INTS(1)},
         IR_ADD,
         WF_F32,
         WF_I32},
    };
    check_cases(cases, COUNT_OF(cases), target);
}

TEST_ON_EACH_LEVEL(scatter, threads_share_a_loop_along_which_nothing_collides) {
    const scatter_case cases[] = {
        {listed,
         IR_INTS(19, 300),
         IR_INTS(19, 1100, 1),
         IR_INTS(19, 1100),
         {[INDEXING_COLLAPSED_DIMS] = IR_INTS(1),
          [INDEXING_INDEX_MAP] = IR_INTS(1),
          [INDEXING_OPERAND_BATCH] = IR_INTS(0),
          [INDEXING_INDICES_BATCH] = IR_INTS(0)},
         IR_ADD,
         WF_F32,
         WF_I32},
        {listed,
         IR_INTS(30011),
         IR_INTS(20485, 1),
         IR_INTS(20485),
         {SINGLE_INDEX, [SCATTER_UNIQUE] = IR_INTS(1)},
         IR_ADD,
         WF_F32,
         WF_I32,
         DISTINCT},
        {NULL, IR_INTS(2, 20011), IR_INTS(9, 1), IR_INTS(9, 20011), {ROWS}, IR_ADD, WF_F32, WF_I32},
    };
    check_cases(cases, COUNT_OF(cases), target);
}

Test(scatter, sorted_indices_are_read_only_by_their_owners) {
    const scatter_case cases[] = {
        {sorted,
         IR_INTS(9001),
         IR_INTS(30011, 1),
         IR_INTS(30011),
         {SINGLE_INDEX, [SCATTER_SORTED] = IR_INTS(1)},
         IR_ADD,
         WF_F32,
         WF_I32,
         ASCENDING},
        {sorted,
         IR_INTS(300),
         IR_INTS(32768, 1),
         IR_INTS(32768),
         {SINGLE_INDEX, [SCATTER_SORTED] = IR_INTS(1)},
         IR_ADD,
         WF_F64,
         WF_I64,
         ASCENDING},
        {sorted,
         IR_INTS(50, 19),
         IR_INTS(3000, 1),
         IR_INTS(3000, 19),
         {ROWS, [SCATTER_SORTED] = IR_INTS(1)},
         IR_ADD,
         WF_F32,
         WF_I32,
         ASCENDING},
    };
    check_cases(cases, COUNT_OF(cases), "native");
}

/* The last two may give any sums, and the sanitizers see that they stay in their buffers. */
Test(scatter, a_false_promise_does_no_harm) {
    scatter_case c = {sorted,
                      IR_INTS(9001),
                      IR_INTS(30011, 1),
                      IR_INTS(30011),
                      {SINGLE_INDEX, [SCATTER_SORTED] = IR_INTS(1)},
                      IR_ADD,
                      WF_F32,
                      WF_I32};
    cr_assert(is_right(&c, "native", 5), "samples show these not to be sorted");
    c.order = NEARLY_ASCENDING;
    is_right(&c, "native", 5);
    c.attrs[SCATTER_UNIQUE] = IR_INTS(1);
    c.sign = listed;
    is_right(&c, "native", 5);
}

Test(scatter, exact_updates_of_a_small_operand_go_to_copies_of_it) {
    const scatter_case cases[] = {
        {listed,
         IR_INTS(17),
         IR_INTS(40001, 1),
         IR_INTS(40001),
         {SINGLE_INDEX},
         IR_ADD,
         WF_I32,
         WF_U8},
        {listed,
         IR_INTS(100),
         IR_INTS(65536, 1),
         IR_INTS(65536),
         {SINGLE_INDEX},
         IR_ADD,
         WF_F32,
         WF_I32,
         .counts = true},
        {listed,
         IR_INTS(20, 2),
         IR_INTS(36001, 1),
         IR_INTS(36001, 2),
         {ROWS},
         IR_MAXIMUM,
         WF_F32,
         WF_I64},
    };
    check_cases(cases, COUNT_OF(cases), "native");
}
