/* Updates and scatters of values in registers. */
#include "codegen/registers/writer.h"

#include "codegen/element/layout.h"

static void apply_equal(const lane_op *op, k_value *const *in, k_value **out) {
    (void)op;
    out[0] = k_compare(IR_EQ, in[0], in[1]);
}

/* A window that is whole or single along each dimension meets each element in one way only: at one
 * start, and with one of its own elements. */
static bool meets_elements_once(const ir_node *update) {
    ir_type whole = update->results.at[0]->type, window = update->operands.at[1]->type;
    for (int d = 0; d < whole.rank; d++)
        if (window.dims[d] != 1 && window.dims[d] != whole.dims[d]) return false;
    return true;
}

void emit_held_update(loop_writer *w, const ir_node *node) {
    const ir_value *result = node->results.at[0];
    ir_ints shape = ir_shape(result->type), window = ir_shape(node->operands.at[1]->type);
    if (!meets_elements_once(node)) {
        hold_elements(w, result, elements_of(w, result));
        return;
    }
    index_space *space = &w->e->space;
    affine starts[WF_MAX_RANK];
    EACH (d, shape) starts[d] = update_start(w->e, node, d);
    /* Compared in the width of the elements, so that the lanes match. */
    wf_dtype counted_in = dtype_size(result->type.dtype) == 8 ? WF_I64 : WF_I32;
    k_value *start = affine_emit(space, affine_flatten(space, shape, starts), counted_in);

    int count = element_count(result);
    k_value **given = elements_of(w, node->operands.at[1]);
    k_value **meeting_starts = new_elements(w, count), **updates = new_elements(w, count);
    for (int at = 0; at < count; at++) {
        affine outer[WF_MAX_RANK], inner[WF_MAX_RANK];
        affine_unflatten(space, affine_constant(at), shape, outer);
        EACH (d, shape) {
            inner[d] = affine_constant(window.at[d] == 1 ? 0 : outer[d].constant);
            outer[d].constant -= inner[d].constant;
        }
        meeting_starts[at] = k_int(w->k, counted_in, affine_flatten(space, shape, outer).constant);
        updates[at] = given[affine_flatten(space, window, inner).constant];
    }
    k_value **is_met = new_elements(w, count);
    lane_op equal = {apply_equal, .input_count = 2, .output_count = 1, .cost = 1};
    apply_to_lanes(w, &equal, count, (k_value * *[]){repeated(w, start, count), meeting_starts},
                   &is_met);
    k_value **old = elements_of(w, node->operands.at[0]);
    hold_elements(w, result, select_each(w, is_met, count, updates, old));
}

/* Where each of a scatter's updates goes. */
typedef struct {
    int count;
    k_value **updates;
    affine *offsets;
    k_value **applies; /* NULL for always */
} scattering;

/* Each round takes the first update that is left for each element, so that its lanes never meet. */
static k_value **scatter_in_rounds(loop_writer *w, const ir_node *node, scattering all) {
    const ir_value *array = node->operands.at[0];
    int size = element_count(array);
    k_value **elements = COPY_ARRAY(w->k->memory, k_value *, elements_of(w, array), size);
    lane_op combine = region_op(w, node);
    for (int lanes = 1; lanes;) {
        k_value **given = new_elements(w, size);
        EACH (i, all) {
            k_value **slot = &given[all.offsets[i].constant];
            if (*slot || k_is_int(all.applies[i], 0)) continue;
            *slot = all.updates[i];
            all.applies[i] = k_int(w->k, WF_BOOL, 0);
        }
        k_value **in[] = {new_elements(w, size), new_elements(w, size)};
        lanes = 0;
        for (int at = 0; at < size; at++) {
            if (!given[at]) continue;
            in[0][lanes] = elements[at];
            in[1][lanes++] = given[at];
        }
        apply_to_lanes(w, &combine, lanes, in, in);
        for (int at = 0, lane = 0; at < size; at++)
            if (given[at]) elements[at] = in[0][lane++];
    }
    return elements;
}

static k_value **scatter_in_scratch(loop_writer *w, const ir_node *node, scattering all) {
    ir_type type = node->results.at[0]->type;
    k_value *copy = k_scratch(w->k, ir_bytes(type));
    store_elements(w, copy, type, elements_of(w, node->operands.at[0]));
    EACH (i, all) {
        k_address address = affine_address(&w->e->space, copy, type.dtype, all.offsets[i]);
        k_value *old = k_load(type.dtype, address), *combined;
        evaluate_region(w->e, node->regions[0], (k_value *[]){old, all.updates[i]}, &combined);
        k_store(address, k_select(all.applies[i], combined, old));
    }
    return load_elements(w, copy, type);
}

void emit_held_scatter(loop_writer *w, const ir_node *node) {
    const ir_value *result = node->results.at[0], *updates = node->operands.at[2];
    int count = element_count(updates);
    scattering all = {count, elements_of(w, updates), NEW_ARRAY(w->k->memory, affine, count),
                      new_elements(w, count)};
    bool are_known = true;
    EACH (i, all) {
        affine point[WF_MAX_RANK], index[WF_MAX_RANK];
        affine_unflatten(&w->e->space, affine_constant(i), ir_shape(updates->type), point);
        all.applies[i] = indexed_position(w->e, node, point, NULL, index);
        all.offsets[i] = affine_flatten(&w->e->space, ir_shape(result->type), index);
        are_known &= !all.offsets[i].count && (!all.applies[i] || all.applies[i]->op == K_CONSTANT);
    }
    hold_elements(w, result, (are_known ? scatter_in_rounds : scatter_in_scratch)(w, node, all));
}
