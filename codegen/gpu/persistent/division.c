/* Finds whether a run's arrays fall into rows that never meet. A task that touches a divided array
 * must be divided too, and then so must all that it writes. Whatever is left, such as a counter,
 * every block works out for itself. */
#include "codegen/gpu/persistent/persistent.h"

/* Of a use that has no accesses. */
enum { ANY_STRIDE = -1 };

/* A larger array is worth dividing even if nothing forces that. */
enum { MOST_REPEATED_BYTES = 256 };

static bool keeps_to_row(index_space *space, affine offset, affine row, int64_t stride,
                         int64_t rows) {
    affine touched;
    affine_divide(space, affine_divide(space, offset, stride, NULL), rows, &touched);
    return affine_equal(touched, row);
}

/* In elements, or 0. */
static int64_t stride_of_access(const run *r, const task *t, const memory_access *access,
                                int dimension) {
    index_space *space = t->analysis.space;
    affine index = t->analysis.index[dimension];
    int64_t each = t->stage->domain.at[dimension] / r->rows;
    int64_t elements = ir_elements(access->value->type);
    int64_t stride = affine_step(access->offset, index) * each;
    if (stride <= 0) stride = elements / r->rows;
    if (!stride || elements % (stride * r->rows)) return 0;
    affine row = affine_divide(space, index, each, NULL);
    return keeps_to_row(space, access->offset, row, stride, r->rows) ? stride : 0;
}

static int64_t stride_of_use(const run *r, const task *t, const array_use *use, int dimension) {
    int64_t stride = ANY_STRIDE;
    EACH (i, t->analysis.accesses) {
        const memory_access *access = &t->analysis.accesses.at[i];
        if (stored_origin(access->value) != use->value) continue;
        int64_t own =
            stride_of_access(r, t, access, dimension) * dtype_size(use->value->type.dtype);
        if (stride != ANY_STRIDE && own != stride) return 0;
        stride = own;
    }
    return stride;
}

static bool agrees(const array_use *use) {
    if (use->stride == ANY_STRIDE) return true;
    if (use->array->stride) return use->stride == use->array->stride;
    return use->stride || !use->writes;
}

static bool all_agree(const task *t) {
    EACH (i, t->uses)
        if (!agrees(&t->uses.at[i])) return false;
    return true;
}

static void divide_arrays(task *t, int dimension) {
    t->row_dimension = dimension;
    EACH (i, t->uses) {
        const array_use *use = &t->uses.at[i];
        if (use->array->is_written && !use->array->stride && use->stride != ANY_STRIDE)
            use->array->stride = use->stride;
    }
}

static bool divide_along(const run *r, task *t, int dimension) {
    if (t->serial >> dimension & 1 || t->stage->domain.at[dimension] % r->rows) return false;
    EACH (i, t->uses) {
        array_use *use = &t->uses.at[i];
        use->stride = stride_of_use(r, t, use, dimension);
        if (!agrees(use)) return false;
    }
    divide_arrays(t, dimension);
    return true;
}

static bool divide_task(const run *r, task *t) {
    if (t->kind == TASK_STAGE) {
        EACH (d, t->stage->domain)
            if (divide_along(r, t, d)) return true;
        return false;
    }
    if (t->kind != TASK_COPY && t->kind != TASK_SWAP) return false;
    array_use *uses = t->uses.at;
    int64_t stride = uses[0].array->stride ? uses[0].array->stride : uses[1].array->stride;
    if (!stride) return false;
    uses[0].stride = uses[1].stride = stride;
    divide_arrays(t, 1); /* of [pieces, rows, words] */
    return true;
}

static bool touches_divided(const task *t) {
    EACH (i, t->uses)
        if (t->uses.at[i].array->stride) return true;
    return false;
}

static bool follow_divided(const run *r) {
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (task *t = r->tasks; t < r->tasks + r->task_count; t++) {
            if (t->row_dimension == UNDIVIDED && !touches_divided(t)) continue;
            if (t->row_dimension == UNDIVIDED) {
                if (!divide_task(r, t)) return false;
                has_changed = true;
            }
            if (!all_agree(t)) return false;
        }
    }
    return true;
}

static bool writes_much(const task *t) {
    EACH (i, t->uses)
        if (t->uses.at[i].writes &&
            t->uses.at[i].array->storage->buffer.bytes > MOST_REPEATED_BYTES)
            return true;
    return false;
}

bool divide_run(run *r, task *seed, int dimension) {
    EACH (i, r->arrays) r->arrays.at[i]->stride = 0;
    for (int i = 0; i < r->task_count; i++) r->tasks[i].row_dimension = UNDIVIDED;
    r->rows = seed ? seed->stage->domain.at[dimension] : 1;
    if (!seed) return true;
    if (!divide_along(r, seed, dimension) || !follow_divided(r)) return false;
    for (task *t = r->tasks; t < r->tasks + r->task_count; t++)
        if (t->row_dimension == UNDIVIDED && writes_much(t) && divide_task(r, t) &&
            !follow_divided(r))
            return false;
    return true;
}
