/* The code generator's pipeline. */
#include "codegen/codegen.h"

#include "codegen/host/host.h"
#include "codegen/llvm/cache.h"
#include "codegen/llvm/effort.h"
#include "codegen/llvm/jobs.h"
#include "codegen/lower/lower.h"
#include "codegen/overlap/overlap.h"
#include "codegen/plan/families.h"
#include "codegen/plan/plan.h"
#include "codegen/plan/whole_rows.h"
#include "ir/placement.h"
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
        EACH (i, kernels) {
            if (kernels.at[i].is_brief) text_format(out, "// brief\n");
            k_print(out, kernels.at[i].body, kernels.at[i].name);
        }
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

typedef struct {
    const fusion *fused;
    program *planned;
    kernel_list kernels;
} planned_module;

static planned_module plan_module(const ir_module *module, const codegen_options *options,
                                  overlap_options overlap) {
    const codegen_target *target = &options->target;
    table turns = {.memory = module->memory};
    if (overlap.is_wanted) module = order_collectives(stagger_loops(module), &turns);
    fusion *fused = fuse(options->is_lowered ? module : lower(module, target), target);
    if (overlap.is_wanted) overlap_collectives(fused, &turns, overlap.least_flops);
    planned_module made = {fused};
    made.planned = plan(fused, &made.kernels);
    return made;
}

static int64_t bytes_of_a_run(const program *planned, const ir_port *arguments) {
    int64_t bytes = planned->workspace_bytes;
    EACH (i, planned->buffers) {
        program_buffer buffer = planned->buffers.at[i];
        if (buffer.kind == BUFFER_ARGUMENT && arguments[buffer.position].memory == IR_HOST_MEMORY)
            continue;
        if (buffer.kind == BUFFER_ARGUMENT || buffer.kind == BUFFER_RESULT) bytes += buffer.bytes;
    }
    return bytes;
}

static planned_module plan_within_limit(const ir_module *module, const codegen_options *options) {
    if (target_has(&options->target, HAS_OWN_MEMORY) && ir_has_placements(module))
        module = outline_host_parts(module, options);
    overlap_options overlap = options->overlap;
    if (overlap.is_wanted && module->partitions > 1) {
        planned_module made = plan_module(module, options, overlap);
        if (!overlap.limit_bytes ||
            bytes_of_a_run(made.planned, module->arguments) <= overlap.limit_bytes)
            return made;
    }
    return plan_module(module, options, (overlap_options){0});
}

const program *codegen_plan(const ir_module *module, const codegen_options *options) {
    return plan_within_limit(module, options).planned;
}

static void add_functions(arena *memory, program *planned, kernel_list kernels) {
    text strings = {.memory = memory};
    text_append(&strings, planned->strings.at, (size_t)planned->strings.count);
    EACH (i, kernels) {
        PUSH(memory, planned->functions,
             (program_function){(int32_t)strings.size, kernels.at[i].object});
        text_append(&strings, kernels.at[i].name, strlen(kernels.at[i].name) + 1);
    }
    planned->strings = (program_bytes){strings.data, (int64_t)strings.size};
}

static void add_objects(arena *memory, program *planned, object_list objects) {
    text code = {.memory = memory};
    EACH (i, objects) {
        PUSH(memory, planned->objects, (program_object){(int64_t)code.size, objects.at[i].count});
        text_append(&code, objects.at[i].at, (size_t)objects.at[i].count);
    }
    planned->code = (program_bytes){code.data, (int64_t)code.size};
}

program *codegen_compile(arena *memory, const ir_module *module, const codegen_options *options) {
    planned_module made = plan_within_limit(module, options);
    program *planned = made.planned;
    kernel_list kernels = made.kernels;
    specialize_for_whole_rows(module->memory, planned, kernels);
    merge_families(module->memory, planned, &kernels);
    object_list objects = {0};
    if (!makes_one_object(options)) {
        mark_brief_kernels(module->memory, planned, kernels);
        if (options->cache)
            llvm_find_kernels(options->cache, module->memory, &options->target, kernels, &objects);
    }
    job_list jobs = share_out(module->memory, kernels, objects.count, options);
    add_functions(module->memory, planned, kernels);
    if (options->export_symbol) {
        llvm_unit *unit = &jobs.at[0].unit;
        unit->export_symbol = options->export_symbol;
        unit->exported = planned;
        unit->image.memory = module->memory;
        program stored = *planned;
        stored.sizing = options->export_tables->sizing;
        stored.size_values = options->export_tables->size_values;
        image_append(&unit->image, &stored);
    }
    dump_stages(made.fused, kernels, jobs, options);
    compile_objects(module->memory, jobs, options, &objects);
    add_objects(module->memory, planned, objects);
    return moved_to(memory, planned);
}
