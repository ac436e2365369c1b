/* The sharing of LLVM's work among threads. */
#include "codegen/llvm/jobs.h"

#include "support/integer.h"

#include <stdio.h>

/* Each object costs LLVM about as much as a small kernel does, and a huge one takes much memory. */
job_list share_out(arena *memory, program *planned, kernel_list kernels,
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

void compile_objects(arena *memory, program *planned, job_list jobs,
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
