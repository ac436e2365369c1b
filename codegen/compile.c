/* The code generator's pipeline, and the sharing of LLVM's work among threads. */
#include "codegen/codegen.h"

#include "codegen/lower/lower.h"
#include "codegen/plan/plan.h"
#include "ir/text/text.h"
#include "program/image.h"
#include "support/integer.h"

#include <stdio.h>
#include <string.h>

/* One object's worth of kernels. */
typedef struct {
    llvm_unit unit;
    int64_t size; /* kernel values */
    text code;
    wf_status status;
    char message[256];
} job;

typedef LIST(job) job_list;

/* Each object costs LLVM about as much as a small kernel does, and a huge one takes much memory. */
static job_list share_out(arena *memory, program *planned, kernel_list kernels,
                          const codegen_options *options) {
    enum { VALUES_WORTH_AN_OBJECT = 60, MOST_VALUES = 20000, VALUES_PER_FUNCTION = 30 };
    int64_t total = 0;
    EACH (i, kernels) total += kernels.at[i].body->value_count + VALUES_PER_FUNCTION;
    int64_t threads = options->run_tasks ? max_i64(options->threads, 1) : 1;
    int64_t count =
        max_i64(clamp_i64(total / VALUES_WORTH_AN_OBJECT, 1, threads), total / MOST_VALUES);
    if (!target_has(&options->target, HAS_MANY_OBJECTS)) count = 1;
    count = options->export_symbol ? 1 : min_i64(count, kernels.count);
    job_list jobs = {0};
    while (jobs.count < count)
        PUSH(memory, jobs,
             (job){.unit = {.target = &options->target}, .code = {.memory = arena_child(memory)}});
    EACH (i, kernels) {
        int lightest = 0;
        EACH (j, jobs)
            if (jobs.at[j].size < jobs.at[lightest].size) lightest = j;
        PUSH(memory, jobs.at[lightest].unit.kernels, kernels.at[i]);
        jobs.at[lightest].size += kernels.at[i].body->value_count + VALUES_PER_FUNCTION;
        planned->functions.at[i].object = lightest;
    }
    return jobs;
}

static void compile_job(void *data) {
    job *own = data;
    llvm_compile(&own->unit, OUTPUT_OBJECT, &own->code);
}

static void run_job(void *data, int index) {
    job *own = (job *)data + index;
    own->status = error_try(compile_job, own);
    if (own->status) snprintf(own->message, sizeof own->message, "%s", wf_last_error());
}

static void compile_objects(arena *memory, program *planned, job_list jobs,
                            const codegen_options *options) {
    if (options->run_tasks && jobs.count > 1)
        options->run_tasks(options->pool, jobs.count, run_job, jobs.at);
    else
        EACH (i, jobs) run_job(jobs.at, i);
    text code = {.memory = memory};
    EACH (i, jobs) {
        if (jobs.at[i].status) error_raise(jobs.at[i].status, "%s", jobs.at[i].message);
        PUSH(memory, planned->objects,
             (program_object){(int64_t)code.size, (int64_t)jobs.at[i].code.size});
        text_append(&code, jobs.at[i].code.data, jobs.at[i].code.size);
    }
    planned->code.at = code.data;
    planned->code.count = (int64_t)code.size;
}

static void dump_stages(const fusion *fused, kernel_list kernels, job_list jobs,
                        const codegen_options *options) {
    for (codegen_dump which = DUMP_FUSED; which <= DUMP_ASSEMBLY; which *= 2) {
        if (!(options->dumps & which)) continue;
        text out = {.memory = fused->memory};
        if (which == DUMP_FUSED) {
            text_format(&out, "%s\n", ir_print(fused->module));
            fusion_print(&out, fused);
        }
        for (int i = 0; which == DUMP_KERNELS && i < kernels.count; i++)
            k_print(&out, kernels.at[i].body, kernels.at[i].name);
        for (int i = 0; which >= DUMP_LLVM && i < jobs.count; i++)
            llvm_compile(&jobs.at[i].unit, which == DUMP_LLVM ? OUTPUT_LLVM : OUTPUT_ASSEMBLY,
                         &out);
        options->dump(options->user, which, text_string(&out));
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

program *codegen_compile(arena *memory, const ir_module *module, const codegen_options *options) {
    const fusion *fused = fuse(lower(module, &options->target), &options->target);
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
