/* What every CPU's target has. */
#include "codegen/cpu/cpu.h"

#include "codegen/registers/emit.h"
#include "support/integer.h"

stage_kernel cpu_finish(evaluator *e, int64_t rows, int64_t granule) {
    stage_kernel made = finish_stage_kernel(e);
    made.rows = (kernel_rows){.count = rows,
                              .granule = granule,
                              .fewest = 1,
                              .cycles = k_cycles(e->k),
                              .streams = e->streamed.count > 0};
    return made;
}

static stage_kernel emit_stage(arena *memory, const fusion *fused, const stage *s) {
    if (s->kind == STAGE_LOOPS) return cpu_loops(memory, fused, s);
    evaluator *e = evaluator_create(memory, fused, s);
    emit_scalar_while(e);
    return cpu_finish(e, 1, 1);
}

static const target_schedule schedule = {
    .tile = cpu_tile,
    .can_chain = cpu_can_chain,
    .fits = cpu_fits,
    .emit = emit_stage,
    .plan_launch = cpu_plan_launch,
};

static const kernel_op *const kernel_ops[] = {
    &cpu_contraction, &cpu_panels,       &cpu_scan, &cpu_scatter, &cpu_sort,
    &cpu_sort_keys,   &cpu_eigh,         &cpu_svd,  &cpu_fourier, &cpu_merge_keys,
    &cpu_attention,   &cpu_join_columns, NULL,
};

/* Any CPU can multiply a vector by an element and add it to another, in one step or two. */
static void add_multiply_adds(codegen_target *target) {
    static const wf_dtype types[] = {WF_F32, WF_F64, WF_I32, WF_I64};
    for (int i = 0; i < COUNT_OF(types); i++) {
        int lanes = target->vector_bytes / dtype_size(types[i]);
        target_add_matrix_instruction(
            target,
            (matrix_instruction){types[i], types[i], .m = 1, .n = lanes, .k = 1, .packing = 1});
    }
}

void cpu_complete_target(codegen_target *target, int64_t l1_bytes, int64_t l2_bytes) {
    target->capabilities |= HAS_SIMD | HAS_MANY_OBJECTS;
    target->costs = cpu_costs(l1_bytes, l2_bytes);
    add_multiply_adds(target);
    target->schedule = &schedule;
    target->kernel_ops = kernel_ops;
    target->assembly_ending = "s";
}
