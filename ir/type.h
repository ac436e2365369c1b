/* Tensor types, and lists of dimensions. */
#ifndef WEFT_IR_TYPE_H
#define WEFT_IR_TYPE_H

#include "support/arena.h"
#include "support/dtype.h"

#include <stdbool.h>

/* A view of integers. Whatever keeps one copies it. */
typedef struct {
    int count;
    const int64_t *at;
} ir_ints;

#define IR_INTS(...) ((ir_ints){WF_DIMS(__VA_ARGS__)})
#define IR_NO_INTS ((ir_ints){0, NULL})

bool ir_ints_equal(ir_ints a, ir_ints b);
int ir_ints_find(ir_ints list, int64_t item); /* its position, or -1 */

/* A shape or a list of dimensions being put together, with room for two whole shapes. */
typedef struct {
    int count;
    int64_t at[2 * WF_MAX_RANK];
} ir_dims;

ir_dims ir_dims_of(ir_ints list);
ir_dims ir_dims_filled(int count, int64_t item);
ir_dims ir_dims_range(int start, int limit);
void ir_dims_push(ir_dims *dims, int64_t item);

static inline ir_ints ir_dims_view(const ir_dims *dims) {
    return (ir_ints){dims->count, dims->at};
}

/* A dense, row-major tensor. The builder has checked that its bytes fit in 62 bits. */
typedef struct {
    wf_dtype dtype;
    int rank;
    const int64_t *dims;
} ir_type;

static inline ir_ints ir_shape(ir_type type) {
    return (ir_ints){type.rank, type.dims};
}

static inline ir_type ir_tensor(wf_dtype dtype, ir_ints shape) {
    return (ir_type){dtype, shape.count, shape.at};
}

int64_t ir_elements(ir_type type);
int64_t ir_bytes(ir_type type);
bool ir_type_equal(ir_type a, ir_type b);

/* Refuses an unknown element type, a rank past the limit, a negative size and an overflow. */
wf_status ir_type_check(ir_type type);

/* "f32[8,4]", for messages: error_set(..., "%s", ir_type_name(type).text). */
typedef struct {
    char text[24 + 21 * WF_MAX_RANK];
} ir_type_text;

ir_type_text ir_type_name(ir_type type);

#endif
