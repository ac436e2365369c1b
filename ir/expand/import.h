/* Building StableHLO's ops for an importer, whichever form it reads. An op that the IR lacks, or
 * takes only in a stricter form, is built from others. */
#ifndef WEFT_IR_EXPAND_IMPORT_H
#define WEFT_IR_EXPAND_IMPORT_H

#include "ir/builder.h"

/* What a program may hold besides the IR's own ops, whose numbers these follow. */
typedef enum {
    IMPORT_IF = IR_OP_COUNT,
    IMPORT_CLAMP,
    IMPORT_SQUARE,
    IMPORT_EXP2,
    IMPORT_LOG2,
    IMPORT_CONJUGATE,
    IMPORT_MULTIPLY_HIGH,
    IMPORT_DOT,
    IMPORT_MAP,
    IMPORT_DIMENSION_SIZE, /* its one attribute is the dimension */
    IMPORT_REPLICA_ID,
    IMPORT_SHARDING_GROUP,
    IMPORT_PHILOX,
    IMPORT_APPROXIMATE_TOP_K, /* its one attribute is the dimension */
    IMPORT_HINT,              /* gives its operand */
    IMPORT_TOKEN,             /* gives a token, an empty array, whatever its operands */
    IMPORT_LIBRARY_CALL,      /* its data is a foreign_call */
    /* These three have the feature's dimension as their attribute, and a float epsilon as data. */
    IMPORT_BATCH_NORM_INFERENCE,
    IMPORT_BATCH_NORM_TRAINING,
    IMPORT_BATCH_NORM_GRAD,
    /* These have the attributes of their static kin, less what their operands give. */
    IMPORT_DYNAMIC_RESHAPE,
    IMPORT_DYNAMIC_BROADCAST,
    IMPORT_DYNAMIC_IOTA,
    IMPORT_DYNAMIC_PAD,
    IMPORT_DYNAMIC_GATHER,
    IMPORT_DYNAMIC_CONVOLUTION, /* with room for the padding */
    IMPORT_REAL_DYNAMIC_SLICE,
    IMPORT_DYNAMIC_REDUCE_WINDOW,
    IMPORT_DYNAMIC_TOP_K,
    IMPORT_RAGGED_DOT,
    IMPORT_SCAN,
    IMPORT_RNG, /* its one attribute is whether the distribution is normal */
    IMPORT_KIND_LIMIT
} import_kind;

/* After its arrays and their initial values, a dynamic reduce_window has lists of the sizes, the
 * strides, the base's dilations, the window's, and the padding. */
enum { DYNAMIC_WINDOW_LISTS = 5 };

/* A ragged dot's attributes follow a dot's four lists of dimensions. */
enum { RAGGED_DIMENSIONS = DOT_ALLOW_TF32, RAGGED_GROUP_DIMENSIONS };
/* The counts are of the inputs and of the carries. */
enum { CHLO_SCAN_DIMENSION, CHLO_SCAN_REVERSE, CHLO_SCAN_ASSOCIATIVE, CHLO_SCAN_OPERAND_COUNTS };

/* The `data` of a request for a dot that names an algorithm. */
typedef struct {
    wf_dtype accumulation;
    bool allows_tf32; /* it asks for one product of tf32 operands */
} dot_algorithm;

/* `kind` is an ir_op or an import_kind, and `name` is what messages call it. The request has the
 * results' types as the program states them. A constant's data may be one element for all, and a
 * call's is an ir_call. `operands` are the request's, and may be replaced. */
ir_values import_op(ir_builder *builder, int kind, const char *name, ir_request request,
                    ir_value **operands);

/* dynamic_shapes.c. The `count` integers of a list that follows from constants; `at` is NULL if it
 * does not. */
ir_ints known_integers(ir_builder *builder, const char *name, const ir_value *list, int count);

/* Writes the result's shape, for a kind of op that takes it from its operands' values. */
void dynamic_result_shape(ir_builder *builder, int kind, const char *name, ir_values operands,
                          int rank, int64_t *shape);

/* philox.c */
ir_values build_philox(ir_builder *builder, const ir_request *request);

#endif
