/* What the interpreter's files share: the values of a running program, and each op's entry. */
#ifndef WEFT_IR_INTERPRETER_MACHINE_H
#define WEFT_IR_INTERPRETER_MACHINE_H

#include "ir/interpreter/interpreter.h"
#include "ir/interpreter/tensor.h"

typedef struct {
    arena *memory;
    struct slot *slots; /* by a value's id, less first_id */
    int first_id;
    int64_t device_count; /* 1 outside manual computations, unless the module is partitioned */
    ir_print_sink sink;
} machine;

/* The devices that run a region: fewer than all under control flow that differs between them. */
typedef ir_ints device_list;

/* A device's copy of a value. One from outside a manual computation is the same for all. */
tensor value_on(const machine *state, const ir_value *value, int64_t device);

/* Gives the values a buffer on every device, unless they still have one from an earlier trip. */
void define_values(machine *state, ir_values values);

/* The parameters have been defined and filled. */
void run_region(machine *state, const ir_region *region, device_list devices);

/* One node on one device. */
typedef struct {
    machine *state;
    int64_t device;
    const ir_node *node;
    const tensor *in, *out;
    arena *scratch; /* released after the node */
} evaluation;

/* A region over scalars is called by filling its parameters, running it and reading its results. */
tensor scalar_parameter(const evaluation *run, const ir_region *region, int index);
tensor scalar_result(const evaluation *run, const ir_region *region, int index);
void run_scalar_region(const evaluation *run, const ir_region *region);

/* A running reduction, with a scalar for each of a region's results. A plain float sum or product
 * is kept in long double, and rounded only when it is stored. */
typedef struct {
    const evaluation *run;
    const ir_region *region;
    tensor *totals;
    ir_op wide_op; /* IR_OP_COUNT if the region must be run */
    wide_number wide;
    bool prepends; /* new elements are the region's first arguments, not its last */
} fold;

/* Each `position` is that of one element in each of the tensors. */
fold fold_create(const evaluation *run, const ir_region *region);
void fold_start(fold *total, const tensor *from, int64_t position);
void fold_add(fold *total, const tensor *from, int64_t position);
void fold_store(const fold *total, const tensor *to, int64_t position);

/* Needs no machine and no scratch, which keeps scalar regions quick. */
void evaluate_elementwise(const ir_node *node, const tensor *in, tensor out);

/* Larger for a later element in IEEE 754's total order, or in the order of integers. */
uint64_t total_order_key(tensor x, int64_t position);

typedef void evaluator(const evaluation *run);

evaluator evaluate_iota, evaluate_broadcast, evaluate_transpose, evaluate_slice, evaluate_reverse,
    evaluate_pad, evaluate_concatenate, evaluate_dynamic_slice, evaluate_dynamic_update_slice,
    evaluate_gather, evaluate_scatter, evaluate_reduce, evaluate_reduce_window,
    evaluate_select_and_scatter, evaluate_sort, evaluate_top_k, evaluate_dot, evaluate_convolution,
    evaluate_fft, evaluate_triangular_solve, evaluate_cholesky, evaluate_random_bits,
    evaluate_partition_id, evaluate_all_reduce, evaluate_all_gather, evaluate_reduce_scatter,
    evaluate_all_to_all, evaluate_permute, evaluate_spectrum;

evaluator evaluate_lu, evaluate_qr, evaluate_reflect, evaluate_tridiagonal_solve;

/* Raises unless, with each of the devices, all of its group have reached the collective. */
void check_groups_present(const machine *state, const ir_node *node, device_list devices);

void run_manual(machine *state, const ir_node *node, device_list devices);

#endif
