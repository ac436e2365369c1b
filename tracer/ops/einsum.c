/* Einstein summation, as a chain of dot products. */
#include "tracer/arrays.h"

#include <ctype.h>
#include <string.h>

/* A label is a letter, or for the axes of an ellipsis -1, -2... counting from its last. */
typedef struct {
    ir_value *value;
    ir_ints labels;
} term;

static bool has(ir_ints labels, int64_t label) {
    return ir_ints_find(labels, label) >= 0;
}

/* Reads up to a comma, an arrow or the end. With a rank of -1, an ellipsis has `spare` axes. */
static ir_ints parse_labels(const char **at, int rank, int spare) {
    ir_ints labels = IR_NO_INTS;
    int ellipsis = -1;
    for (; **at && **at != ',' && **at != '-'; ++*at) {
        if (isalpha((unsigned char)**at) && labels.count <= WF_MAX_RANK) {
            labels = ints_join(labels, IR_INTS((unsigned char)**at));
        } else if (ellipsis < 0 && strncmp(*at, "...", 3) == 0) {
            ellipsis = labels.count;
            *at += 2;
        } else if (**at != ' ') {
            error_raise(WF_ERROR_PARSE, "unexpected \"%s\" in the subscripts", *at);
        }
    }
    if (rank >= 0) spare = rank - labels.count;
    for (int i = 1; ellipsis >= 0 && i <= spare; i++) labels = ints_insert(labels, ellipsis, -i);
    return labels;
}

/* With no arrow: the ellipsis, then in order the letters that occur once. */
static ir_ints implied_labels(ir_ints all, int ellipsis_rank) {
    ir_ints labels = ints_range(-ellipsis_rank, 0);
    for (int letter = 'A'; letter <= 'z'; letter++) {
        int first = ir_ints_find(all, letter);
        if (first >= 0 && !has(ints_remove(all, first), letter))
            labels = ints_join(labels, IR_INTS(letter));
    }
    return labels;
}

static ir_ints parse_result(const char *at, ir_ints all) {
    int ellipsis_rank = 0;
    while (has(all, -ellipsis_rank - 1)) ellipsis_rank++;
    if (!*at) return implied_labels(all, ellipsis_rank);
    bool has_arrow = strncmp(at, "->", 2) == 0;
    at += has_arrow ? 2 : 0;
    ir_ints labels = parse_labels(&at, -1, ellipsis_rank);
    if (*at) error_raise(WF_ERROR_PARSE, "unexpected \"%s\" in the subscripts", at);
    EACH (i, labels)
        if (!has(all, labels.at[i]) || ir_ints_find(labels, labels.at[i]) != i)
            error_raise(WF_ERROR_PARSE, "the result's %c is repeated, or is in no operand",
                        (int)labels.at[i]);
    return labels;
}

static term summed_over(term x, int axis) {
    return (term){ir_reduce(builder(), IR_ADD, x.value, IR_INTS(axis)),
                  ints_remove(x.labels, axis)};
}

static void check_sizes(term x, int x_axis, term y, int y_axis) {
    if (x.value->type.dims[x_axis] != y.value->type.dims[y_axis])
        error_raise(WF_ERROR_TYPE, "%s and %s disagree on the size of %c", TYPE_TEXT(x.value),
                    TYPE_TEXT(y.value), x.labels.at[x_axis] < 0 ? '.' : (int)x.labels.at[x_axis]);
}

/* Takes the diagonal of repeated labels, and sums over those that nothing else needs. */
static term simplified(term x, ir_ints needed) {
    for (int axis = x.labels.count - 1; axis >= 0; axis--) {
        int first = ir_ints_find(x.labels, x.labels.at[axis]);
        if (first < axis) {
            check_sizes(x, first, x, axis);
            ir_type positions = ir_tensor(WF_I32, shape_of(x.value));
            ir_value *on_diagonal =
                ir_compare(builder(), IR_EQ, ir_iota(builder(), positions, first),
                           ir_iota(builder(), positions, axis));
            x.value = ir_select(builder(), on_diagonal, x.value, zeros(x.value->type));
        }
        if (first < axis || !has(needed, x.labels.at[axis])) x = summed_over(x, axis);
    }
    return x;
}

/* An axis of size 1 broadcasts against the other operand's. */
static term stretched(term x, term other) {
    ir_ints shape = shape_of(x.value);
    EACH (i, x.labels) {
        int j = ir_ints_find(other.labels, x.labels.at[i]);
        if (j >= 0 && shape.at[i] == 1) shape = ints_replace(shape, i, other.value->type.dims[j]);
    }
    return (term){broadcast_to(x.value, shape), x.labels};
}

static term contracted(term x, term y, ir_ints needed) {
    x = stretched(x, y);
    y = stretched(y, x);
    ir_ints batch[2] = {0}, summed[2] = {0};
    EACH (i, x.labels) {
        int j = ir_ints_find(y.labels, x.labels.at[i]);
        if (j < 0) continue;
        check_sizes(x, i, y, j);
        ir_ints *axes = has(needed, x.labels.at[i]) ? batch : summed;
        axes[0] = ints_join(axes[0], IR_INTS(i));
        axes[1] = ints_join(axes[1], IR_INTS(j));
    }
    ir_ints x_free = ints_others(x.labels.count, ints_join(batch[0], summed[0]));
    ir_ints y_free = ints_others(y.labels.count, ints_join(batch[1], summed[1]));
    return (term){
        ir_dot(builder(), x.value, y.value, batch[0], batch[1], summed[0], summed[1]),
        ints_join(ints_pick(x.labels, ints_join(batch[0], x_free)), ints_pick(y.labels, y_free))};
}

/* Whether an operand is summed on its own, or a product is an operand of the next. */
static bool has_partial_results(const term *terms, int count, ir_ints result) {
    if (count > 2) return true;
    for (int i = 0; i < count; i++) {
        ir_ints other = count == 2 ? terms[1 - i].labels : IR_NO_INTS;
        EACH (j, terms[i].labels)
            if (!has(result, terms[i].labels.at[j]) && !has(other, terms[i].labels.at[j]))
                return true;
    }
    return false;
}

wf_value wf_einsum(const char *subscripts, int count, const wf_value *operands) {
    BEGIN_OP(NO_VALUE);
    check_pointer(subscripts, "the text of the subscripts");
    ir_values values = unwrap_promoted(count, operands);
    term *terms = NEW_ARRAY(scratch(), term, count);
    ir_ints all = IR_NO_INTS;
    const char *at = subscripts;
    EACH (i, values) {
        terms[i] = (term){values.at[i], parse_labels(&at, values.at[i]->type.rank, 0)};
        if (terms[i].labels.count != values.at[i]->type.rank)
            error_raise(WF_ERROR_TYPE, "\"%s\" does not fit operand %d, which is %s", subscripts, i,
                        TYPE_TEXT(values.at[i]));
        if ((*at == ',') != (i + 1 < count))
            error_raise(WF_ERROR_ARGUMENT, "\"%s\" is not for %d operands", subscripts, count);
        at += *at == ',';
        all = ints_join(all, terms[i].labels);
    }
    ir_ints result = parse_result(at, all), later = all;
    wf_dtype dtype = values.at[0]->type.dtype;
    /* bf16 has the range of f32, and stays as it is for the sake of tensor cores. */
    if (dtype_is_short_float(dtype) && dtype != WF_BF16 &&
        has_partial_results(terms, count, result))
        EACH (i, values) terms[i].value = converted(terms[i].value, WF_F32);
    term product = {0};
    EACH (i, values) {
        later = ints_part(later, terms[i].labels.count, later.count);
        ir_ints needed = ints_join(result, later);
        term next = simplified(terms[i], ints_join(needed, product.labels));
        product = i ? contracted(product, next, needed) : next;
    }
    ir_ints order = result;
    EACH (i, result) order = ints_replace(order, i, ir_ints_find(product.labels, result.at[i]));
    return wrap(ir_transpose(builder(), converted(product.value, dtype), order));
}
