/* Works out symbolic sizes, and what a program asserts of them. */
#include "ir/text/symbolic.h"

#include "ir/scalar.h"
#include "ir/text/literals.h"
#include "ir/text/spelling.h"
#include "support/text.h"

#include <stdlib.h>

/* A scalar that is `scale` times a free size, plus `offset`. */
typedef struct {
    int size; /* its position in the list, or NO_SIZE for a constant */
    int64_t scale, offset;
} linear;

enum { NO_SIZE = -1 };

typedef struct {
    scanner *in;
    ir_free_sizes sizes;
    const syntax_values *arguments;
    table forms;       /* a linear, by the address of a value */
    table comparisons; /* the op, by the address of its result */
    int *equal_to;     /* for each size: the one that stands for all that are asserted equal */
} size_search;

static const linear *form_of(const size_search *search, const syntax_value *value) {
    return table_find(&search->forms, (const void *)&value, sizeof(syntax_value *));
}

static bool find_size(const size_search *search, const syntax_op *op, linear *found) {
    int64_t axis = read_attributes(search->in, op)[0].at[0];
    EACH (i, search->sizes) {
        ir_free_size size = search->sizes.at[i];
        if (search->arguments->at[size.argument] != op->operands.at[0] || size.axis != axis)
            continue;
        *found = (linear){i, 1, 0};
        return true;
    }
    return false;
}

static bool find_constant(scanner *in, const syntax_op *op, linear *found) {
    ir_type type = *op->results[0].type;
    dense_elements elements = read_literal(in, op);
    *found = (linear){NO_SIZE, 0, scalar_to_int(type.dtype, elements.data)};
    return true;
}

static bool combine(int kind, linear a, linear b, linear *found) {
    if (a.size != NO_SIZE && b.size != NO_SIZE) return false;
    found->size = a.size == NO_SIZE ? b.size : a.size;
    if (kind == IR_MULTIPLY) {
        found->scale = a.scale * b.offset + b.scale * a.offset;
        found->offset = a.offset * b.offset;
        return true;
    }
    int sign = kind == IR_SUBTRACT ? -1 : 1;
    found->scale = a.scale + sign * b.scale;
    found->offset = a.offset + sign * b.offset;
    return true;
}

static bool find_form(const size_search *search, const syntax_op *op, linear *found) {
    int count = op->operands.count;
    if (op->kind == IR_CONSTANT) return find_constant(search->in, op, found);
    if (op->kind == IMPORT_DIMENSION_SIZE && count == 1) return find_size(search, op, found);
    const linear *first = count ? form_of(search, op->operands.at[0]) : NULL;
    if (!first) return false;
    *found = *first;
    if (op->kind == IR_CONVERT) return true;
    const linear *second = count == 2 ? form_of(search, op->operands.at[1]) : NULL;
    bool is_linear = op->kind == IR_ADD || op->kind == IR_SUBTRACT || op->kind == IR_MULTIPLY;
    return is_linear && second && combine(op->kind, *first, *second, found);
}

/* Sizes are 32 bits wide, and numbers that are kept within that cannot overflow when combined. */
static bool is_small(linear form) {
    return form.scale == (int32_t)form.scale && form.offset == (int32_t)form.offset;
}

static void note_op(size_search *search, syntax_op *op) {
    if (op->result_count != 1 || op->refusal_count || op->results[0].type->rank) return;
    const syntax_value *result = &op->results[0];
    linear form;
    search->in->cursor = op->position;
    if (op->kind == IR_COMPARE && op->operands.count == 2)
        *table_slot(&search->comparisons, (const void *)&result, sizeof(syntax_value *)) = op;
    else if (dtype_is(result->type->dtype, KIND_SIGNED) && find_form(search, op, &form) &&
             is_small(form))
        *table_slot(&search->forms, (const void *)&result, sizeof(syntax_value *)) =
            COPY_ARRAY(search->in->scratch, linear, &form, 1);
}

static bool is_bare_size(linear form) {
    return form.scale == 1 && !form.offset;
}

/* JAX states each constraint as `a >= b` or `a == b`. */
static void note_assertion(size_search *search, const syntax_value *truth) {
    const syntax_op *test =
        table_find(&search->comparisons, (const void *)&truth, sizeof(syntax_value *));
    if (!test) return;
    const linear *a = form_of(search, test->operands.at[0]);
    const linear *b = form_of(search, test->operands.at[1]);
    if (!a || !b) return;
    search->in->cursor = test->position;
    int64_t direction = read_attributes(search->in, test)[COMPARE_DIRECTION].at[0];
    if (direction == IR_EQ && is_bare_size(*a) && is_bare_size(*b)) {
        int from = search->equal_to[a->size], to = search->equal_to[b->size];
        EACH (i, search->sizes)
            if (search->equal_to[i] == from) search->equal_to[i] = to;
    }
    linear room;
    if (direction != IR_GE || !combine(IR_SUBTRACT, *a, *b, &room) || room.scale >= 0) return;
    int64_t bound = room.offset / -room.scale, *known = &search->sizes.at[room.size].bound;
    if (bound > 0 && bound <= INT32_MAX && (!*known || bound < *known)) *known = bound;
}

static bool is_assertion(scanner *in, const syntax_op *op) {
    const syntax_attributes *attributes = &op->attributes;
    return op->kind == IR_CALL && op->operands.count &&
           (seek_attribute(in, attributes, "call_target_name") ||
            seek_attribute(in, attributes, "")) &&
           span_is(scan_call_target(in), "shape_assertion");
}

static void share_bounds(size_search *search) {
    EACH (i, search->sizes) {
        int64_t own = search->sizes.at[i].bound;
        int64_t *shared = &search->sizes.at[search->equal_to[i]].bound;
        if (own && (!*shared || own < *shared)) *shared = own;
    }
    EACH (i, search->sizes) {
        search->sizes.at[i].name = search->equal_to[i];
        search->sizes.at[i].bound = search->sizes.at[search->equal_to[i]].bound;
    }
}

ir_free_sizes find_free_sizes(scanner *in, const syntax_function *entry) {
    const syntax_block *body = entry->body;
    size_search search = {in, .arguments = &body->parameters, .forms.memory = in->scratch,
                          .comparisons.memory = in->scratch};
    EACH (i, body->parameters) {
        ir_type type = *body->parameters.at[i]->type;
        for (int axis = 0; axis < type.rank; axis++)
            if (symbolic_axes(in, type) >> axis & 1)
                PUSH(in->memory, search.sizes, (ir_free_size){.argument = i, .axis = axis});
    }
    if (!search.sizes.count) return search.sizes;
    search.equal_to = NEW_ARRAY(in->scratch, int, search.sizes.count);
    EACH (i, search.sizes) search.equal_to[i] = i;
    EACH (i, body->ops) {
        syntax_op *op = body->ops.at[i];
        if (is_assertion(in, op))
            note_assertion(&search, op->operands.at[0]);
        else
            note_op(&search, op);
    }
    share_bounds(&search);
    return search.sizes;
}

bool fits_written_type(const scanner *in, ir_type type, ir_type written) {
    if (type.dtype != written.dtype || type.rank != written.rank) return false;
    for (int d = 0; d < type.rank; d++)
        if (type.dims[d] != written.dims[d] && !(symbolic_axes(in, written) >> d & 1)) return false;
    return true;
}

/* A custom call may list operands that are its results' shapes. They come last, and are dropped. */
static bool take_shape_operands(scanner *in, ir_builder *builder, const syntax_op *op,
                                ir_request *request, ir_type *types) {
    if (!seek_attribute(in, &op->attributes, "indices_of_shape_operands")) return false;
    in->cursor = op->position;
    if (request->operands.count < op->result_count)
        error_raise(WF_ERROR_TYPE, "a custom call needs a shape for each result");
    request->operands.count -= op->result_count;
    for (int i = 0; i < op->result_count; i++) {
        const ir_value *shape = request->operands.at[request->operands.count + i];
        types[i].dims = known_integers(builder, "a custom call", shape, types[i].rank).at;
        if (!types[i].dims)
            error_raise(WF_ERROR_UNSUPPORTED,
                        "a result whose shape depends on data is not supported; give every size");
        if (ir_type_check(types[i])) error_raise_last();
    }
    return true;
}

/* Most ops that are told their result's type give the shape of an operand. */
static void guess_shape(ir_values operands, unsigned symbolic, int rank, int64_t *shape) {
    EACH (i, operands) {
        ir_type type = operands.at[i]->type;
        if (type.rank != rank) continue;
        for (int d = 0; d < rank; d++)
            if (symbolic >> d & 1) shape[d] = type.dims[d];
        return;
    }
}

/* Nothing but its written type says what shape such an op gives. */
static bool must_state_its_shape(int kind) {
    return kind == IR_MANUAL || kind == IR_CONSTANT || kind == IR_IOTA || kind == IR_BROADCAST ||
           kind == IR_RESHAPE || kind == IR_CALL || kind == IR_RANDOM_BITS || kind == IMPORT_PHILOX;
}

void resolve_result_types(scanner *in, ir_builder *builder, const syntax_op *op,
                          ir_request *request) {
    if (!in->symbolic.count) return;
    ir_type *types = COPY_ARRAY(in->scratch, ir_type, request->types, op->result_count);
    request->types = types;
    if (take_shape_operands(in, builder, op, request, types)) return;
    for (int i = 0; i < op->result_count; i++) {
        unsigned symbolic = symbolic_axes(in, types[i]);
        if (!symbolic) continue;
        if (must_state_its_shape(op->kind))
            error_raise(WF_ERROR_UNSUPPORTED,
                        "%s with a symbolic size is not supported; give every size",
                        syntax_kind_name(op->kind));
        int rank = types[i].rank;
        int64_t *shape = COPY_ARRAY(in->memory, int64_t, types[i].dims, rank);
        guess_shape(request->operands, symbolic, rank, shape);
        dynamic_result_shape(builder, op->kind, syntax_kind_name(op->kind), request->operands, rank,
                             shape);
        types[i].dims = shape;
        if (ir_type_check(types[i])) error_raise_last();
        request->types_are_hints = true;
    }
}

static int64_t asserted_number(ir_builder *builder, ir_value *x) {
    ir_ints number = known_integers(builder, "@shape_assertion", ir_convert(builder, x, WF_I64), 1);
    if (!number.at)
        error_raise(WF_ERROR_UNSUPPORTED,
                    "@shape_assertion of what depends on data is not supported; assert on sizes");
    return number.at[0];
}

/* In the message, {0} stands for the operand after the first, and so on. */
void check_shape_assertion(scanner *in, ir_builder *builder, const syntax_op *op,
                           ir_values operands) {
    if (!operands.count || op->result_count)
        error_raise(WF_ERROR_TYPE, "@shape_assertion takes a condition, and gives nothing");
    if (asserted_number(builder, operands.at[0])) return;
    require_attribute(in, op, "error_message", NULL);
    const char *format = scan_string(in, in->scratch).at;
    in->cursor = op->position;
    text message = {.memory = in->scratch};
    while (*format) {
        char *end = NULL;
        long index = *format == '{' ? strtol(format + 1, &end, 10) : -1;
        if (index < 0 || index >= operands.count - 1 || *end != '}') {
            text_append(&message, format++, 1);
            continue;
        }
        text_format(&message, "%lld", (long long)asserted_number(builder, operands.at[1 + index]));
        format = end + 1;
    }
    error_raise(WF_ERROR_TYPE, "%s", text_string(&message));
}
