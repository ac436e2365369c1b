/* Checks a request against the op table, and holds the checks that several rules make. */
#include "ir/query.h"
#include "ir/rules/rules.h"
#include "support/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

enum { OPERANDS_NAMED = 6, REASON_BYTES = 1024 };

static void (*const rules[IR_OP_COUNT])(typing *) = {
#define OP(id, name, operands, results, regions, attrs, op_class, kinds, rule) rule_##rule,
#include "ir/ops.def"
#undef OP
};

static _Noreturn void refuse_with(const typing *check, wf_status status, const char *reason) {
    ir_values operands = check->request->operands;
    text subject = {.memory = check->memory};
    for (int i = 0; i < operands.count && i < OPERANDS_NAMED; i++) {
        const char *joint = i == 0 ? " of " : i + 1 == operands.count ? " and " : ", ";
        text_format(&subject, "%s%s", joint, ir_type_name(operands.at[i]->type).text);
    }
    ir_raise(check->location, status, "%s%s%s: %s", ir_ops[check->request->op].name,
             text_string(&subject), operands.count > OPERANDS_NAMED ? "..." : "", reason);
}

void typing_refuse(const typing *check, const char *format, ...) {
    char reason[REASON_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    refuse_with(check, WF_ERROR_TYPE, reason);
}

static void check_type(const typing *check, ir_type type) {
    wf_status status = ir_type_check(type);
    if (status) refuse_with(check, status, wf_last_error());
}

void typing_give(typing *check, ir_type type) {
    check_type(check, type);
    PUSH(check->memory, check->results, type);
}

void typing_give_shape(typing *check, wf_dtype dtype, ir_ints shape) {
    if (shape.count) shape.at = COPY_ARRAY(check->memory, int64_t, shape.at, shape.count);
    typing_give(check, ir_tensor(dtype, shape.count ? shape : IR_NO_INTS));
}

ir_type typing_stated(const typing *check, int index) {
    REQUIRE(check, index < check->request->type_count, "result %d needs a type", index);
    return check->request->types[index];
}

int64_t typing_number(const typing *check, int attr, const char *name, int64_t low, int64_t high) {
    int64_t number = *typing_list(check, attr, name, 1, ANY_SIZE);
    REQUIRE(check, low <= number && number <= high,
            "%s is %" PRId64 ", but must be from %" PRId64 " to %" PRId64, name, number, low, high);
    return number;
}

int typing_dimension(const typing *check, int attr, ir_type type) {
    typing_list(check, attr, "the dimension", 1, ANY_SIZE);
    typing_add_dimensions(check, 0, check->attrs[attr], "the op", type.rank);
    return (int)check->attrs[attr].at[0];
}

const int64_t *typing_list(const typing *check, int attr, const char *name, int count,
                           int64_t low) {
    ir_ints list = check->attrs[attr];
    REQUIRE(check, list.count == count, "%s must have %d numbers, not %d", name, count, list.count);
    EACH (i, list)
        REQUIRE(check, list.at[i] >= low, "%s must be at least %" PRId64 ", not %" PRId64, name,
                low, list.at[i]);
    return list.at;
}

unsigned typing_add_dimensions(const typing *check, unsigned set, ir_ints dimensions,
                               const char *name, int rank) {
    EACH (i, dimensions) {
        int64_t dimension = dimensions.at[i];
        REQUIRE(check, 0 <= dimension && dimension < rank,
                "dimension %" PRId64 " of %s is out of range for rank %d", dimension, name, rank);
        REQUIRE(check, !(set >> dimension & 1), "dimension %" PRId64 " of %s is used twice",
                dimension, name);
        set |= 1u << dimension;
    }
    return set;
}

int64_t typing_size(const typing *check, __int128 size) {
    const int64_t limit = (int64_t)1 << 62;
    if (size <= -limit || size >= limit)
        refuse_with(check, WF_ERROR_LIMIT, "a size is past the limit of 2^62");
    return (int64_t)size;
}

int64_t typing_padded_size(const typing *check, int64_t size, int64_t step, int64_t low,
                           int64_t high) {
    int64_t spread = size ? typing_size(check, (__int128)(size - 1) * step + 1) : 0;
    return typing_size(check, typing_size(check, spread + low) + high);
}

void typing_same_shapes(const typing *check, int first, int count) {
    REQUIRE(check, count > 0, "it has too few operands");
    for (int i = first + 1; i < first + count; i++) {
        ir_type a = operand_type(check, first), b = operand_type(check, i);
        REQUIRE(check, ir_ints_equal(ir_shape(a), ir_shape(b)), "the shapes of %s and %s differ",
                ir_type_name(a).text, ir_type_name(b).text);
    }
}

void typing_signature(const typing *check, const char *name, ir_values values, int count,
                      const ir_type *types) {
    REQUIRE(check, values.count == count, "there are %d %ss, but there must be %d", values.count,
            name, count);
    EACH (i, values)
        REQUIRE(check, ir_type_equal(values.at[i]->type, types[i]), "%s %d is %s, but must be %s",
                name, i, ir_type_name(values.at[i]->type).text, ir_type_name(types[i]).text);
}

void typing_scalar_region(const typing *check, const ir_region *region) {
    EACH (i, region->nodes) {
        const ir_node *node = region->nodes.at[i];
        if (!ir_is_scalar_op(node))
            refuse_with(check, WF_ERROR_UNSUPPORTED,
                        arena_format(check->memory,
                                     "its region may hold only elementwise ops on scalars, "
                                     "which this %s is not",
                                     ir_ops[node->op].name));
    }
}

void typing_combiner(const typing *check, const ir_region *region, int count) {
    ir_type *types = NEW_ARRAY(check->memory, ir_type, 2 * count);
    for (int i = 0; i < 2 * count; i++) types[i].dtype = operand_type(check, i % count).dtype;
    typing_signature(check, "region parameter", ir_parameters(region), 2 * count, types);
    typing_signature(check, "region result", region->results, count, types);
    typing_scalar_region(check, region);
}

static void check_count(const typing *check, const char *name, int count, int expected) {
    REQUIRE(check, expected == IR_MANY || count == expected, "it takes %d %s, not %d", expected,
            name, count);
}

static void check_table_row(const typing *check) {
    const ir_request *request = check->request;
    const ir_op_info *info = &ir_ops[request->op];
    EACH (i, request->operands) ENSURE(request->operands.at[i]);
    ENSURE(!info->attrs || request->attrs);
    check_count(check, "operands", request->operands.count, info->operands);
    check_count(check, "regions", request->region_count, info->regions);
    if (request->operands.count) {
        wf_dtype dtype = operand_type(check, 0).dtype;
        REQUIRE(check, dtype_is(dtype, info->kinds), "it does not take %s", dtypes[dtype].name);
    }
    for (int attr = 0; attr < info->attrs; attr++)
        EACH (i, request->attrs[attr]) typing_size(check, request->attrs[attr].at[i]);
    for (int i = 0; i < request->type_count; i++) check_type(check, request->types[i]);
}

static void check_stated_types(const typing *check) {
    const ir_request *request = check->request;
    REQUIRE(check, request->type_count == check->results.count, "it has %d results, not %d",
            check->results.count, request->type_count);
    bool is_contraction = request->op == IR_DOT || request->op == IR_CONVOLUTION;
    if (is_contraction && !request->types[0].rank) return;
    EACH (i, check->results)
        REQUIRE(check, ir_type_equal(check->results.at[i], request->types[i]),
                "result %d is %s, not %s", i, ir_type_name(check->results.at[i]).text,
                ir_type_name(request->types[i]).text);
}

const ir_type *ir_infer_types(arena *memory, const ir_request *request, ir_location location,
                              int *count) {
    ENSURE((unsigned)request->op < IR_OP_COUNT);
    typing check = {
        .memory = memory, .request = request, .attrs = request->attrs, .location = location};
    check.results.at = NEW(memory, ir_type); /* most ops have one result */
    check.results.capacity = 1;
    check_table_row(&check);
    rules[request->op](&check);
    check_count(&check, "results", check.results.count, ir_ops[request->op].results);
    if (request->type_count && !request->types_are_hints) check_stated_types(&check);
    *count = check.results.count;
    return check.results.at;
}

void rule_lowered(typing *check) {
    for (int i = 0; i < check->request->type_count; i++) {
        ir_type type = check->request->types[i];
        typing_give_shape(check, type.dtype, ir_shape(type));
    }
}
