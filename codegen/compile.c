/* The code generator's pipeline. */
#include "codegen/codegen.h"

#include "codegen/llvm/jobs.h"
#include "codegen/lower/lower.h"
#include "codegen/plan/plan.h"
#include "ir/text/text.h"
#include "program/image.h"
#include "support/integer.h"

#include <string.h>

static void write_dump(text *out, codegen_dump which, const fusion *fused, kernel_list kernels,
                       job_list jobs) {
    switch (which) {
    case DUMP_FUSED:
        text_format(out, "%s\n", ir_print(fused->module));
        fusion_print(out, fused);
        break;
    case DUMP_KERNELS:
        EACH (i, kernels) k_print(out, kernels.at[i].body, kernels.at[i].name);
        break;
    case DUMP_LLVM:
        EACH (i, jobs) llvm_compile(&jobs.at[i].unit, OUTPUT_LLVM, out);
        break;
    case DUMP_ASSEMBLY:
        EACH (i, jobs) llvm_compile(&jobs.at[i].unit, OUTPUT_ASSEMBLY, out);
        break;
    }
}

static void dump_stages(const fusion *fused, kernel_list kernels, job_list jobs,
                        const codegen_options *options) {
    static const codegen_dump all[] = {DUMP_FUSED, DUMP_KERNELS, DUMP_LLVM, DUMP_ASSEMBLY};
    for (int i = 0; i < COUNT_OF(all); i++) {
        if (!(options->dumps & all[i])) continue;
        text out = {.memory = fused->memory};
        write_dump(&out, all[i], fused, kernels, jobs);
        options->dump(options->user, all[i], text_string(&out));
    }
}

#define MOVE_LIST(memory, list) \
    ((list).at = arena_copy(memory, (list).at, (size_t)(list).count, sizeof *(list).at))

static program *moved_to(arena *memory, const program *planned) {
    program *moved = COPY_ARRAY(memory, program, planned, 1);
    MOVE_LIST(memory, moved->buffers);
    MOVE_LIST(memory, moved->steps);
    MOVE_LIST(memory, moved->kernels);
    MOVE_LIST(memory, moved->calls);
    MOVE_LIST(memory, moved->functions);
    MOVE_LIST(memory, moved->objects);
    MOVE_LIST(memory, moved->numbers);
    MOVE_LIST(memory, moved->result_aliases);
    MOVE_LIST(memory, moved->result_bytes);
    MOVE_LIST(memory, moved->strings);
    MOVE_LIST(memory, moved->code);
    char *constants =
        arena_allocate(memory, (size_t)planned->constants.count + PROGRAM_ALIGNMENT, 1);
    moved->constants.at = constants + -(uintptr_t)constants % PROGRAM_ALIGNMENT;
    if (planned->constants.count)
        memcpy(moved->constants.at, planned->constants.at, (size_t)planned->constants.count);
    return moved;
}

const program *codegen_plan(const ir_module *module, const codegen_target *target) {
    kernel_list kernels;
    return plan(fuse(lower(module, target), target), &kernels);
}

program *codegen_compile(arena *memory, const ir_module *module, const codegen_options *options) {
    const ir_module *lowered = lower(module, &options->target);
    const fusion *fused = fuse(lowered, &options->target);
    kernel_list kernels;
    program *planned = plan(fused, &kernels);
    job_list jobs = share_out(module->memory, planned, kernels, options);
    if (options->export_symbol) {
        llvm_unit *unit = &jobs.at[0].unit;
        unit->export_symbol = options->export_symbol;
        unit->exported = planned;
        unit->image.memory = module->memory;
        image_append(&unit->image, planned);
    }
    dump_stages(fused, kernels, jobs, options);
    compile_objects(module->memory, planned, jobs, options);
    return moved_to(memory, planned);
}
