/* Calls a routine of LAPACK on each of a batch of column-major matrices. The attribute is the
 * routine's name for real matrices, without its first letter, and then its options: "geev NV".
 *
 * On a bad argument LAPACK prints and may exit, and some routines never return from a NaN or an
 * infinity. So it is given neither: such a matrix fails here, as one that LAPACK fails on does,
 * with NaN for its results and an `info` other than 0. */
#include "rt/lapack/lapack.h"

#include "rt/calls.h"
#include "support/integer.h"
#include "weft/exported.h"

#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    INFO_NOT_FINITE = -4, /* as gesdd has it, whose fourth argument is the matrix */
    WIDEST_PANELS = 256,  /* columns of workspace, above those that any blocked routine asks for */
};

/* In elements. Both are from eigh, SVDs and eig of f64 on two cores of a Zen 5: a batch with fewer
 * ends before another thread can help, and OpenBLAS's threads slow a matrix with fewer down. */
enum { LEAST_SHARED_BATCH = 512, LEAST_THREADED_MATRIX = 200 * 200 };

static wf_dtype real_dtype_of(wf_dtype dtype) {
    if (dtype == WF_C64) return WF_F32;
    return dtype == WF_C128 ? WF_F64 : dtype;
}

static bool is_inexact(wf_dtype dtype) {
    return real_dtype_of(dtype) == WF_F32 || real_dtype_of(dtype) == WF_F64;
}

static void list_arguments(const lapack_routine *routine, lapack_job *job) {
    job->argument_count = job->result_count = 0;
    routine->list_arguments(job);
}

/* Every argument is a pointer or, past the routine's own, the length of a letter. The caller clears
 * the stack, so arguments that a routine does not take do no harm. */
static void invoke(void *function, lapack_job *job) {
    typedef void fortran_routine(void *, void *, void *, void *, void *, void *, void *, void *,
                                 void *, void *, void *, void *, void *, void *, void *, void *,
                                 void *, void *);
    void **a = job->arguments;
    for (int i = job->argument_count; i < LAPACK_MOST_ARGUMENTS; i++) a[i] = (void *)1;
    ((fortran_routine *)function)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10],
                                  a[11], a[12], a[13], a[14], a[15], a[16], a[17]);
}

static bool fits_32_bits(const lapack_routine *routine, int64_t rows, int64_t columns) {
    double shorter = (double)(rows < columns ? rows : columns);
    double work = (double)rows * (double)columns + routine->work_squares * shorter * shorter;
    return work + WIDEST_PANELS * ((double)rows + (double)columns) <= INT_MAX;
}

static wf_status refuse_frame(const wf_call_frame *frame) {
    snprintf(frame->message, frame->message_capacity,
             "@weft.lapack has no routine \"%.40s\" for these operands and results",
             (const char *)frame->attribute);
    return WF_ERROR_TYPE;
}

static wf_status refuse_size(const wf_call_frame *frame, int64_t rows, int64_t columns) {
    snprintf(frame->message, frame->message_capacity,
             "%s of a %lld by %lld matrix is past the limit of LAPACK's 32-bit sizes",
             (const char *)frame->attribute, (long long)rows, (long long)columns);
    return WF_ERROR_LIMIT;
}

static bool has_pivots_like_result(const wf_call_frame *frame) {
    return frame->operands[1].dtype == WF_I32 &&
           lapack_elements(&frame->operands[1]) == lapack_elements(&frame->results[1]);
}

/* Programs in text can make any call, so nothing is taken on trust. */
static wf_status begin_job(const lapack_routine *routine, lapack_job *job) {
    const wf_call_frame *frame = job->frame;
    if (!routine || frame->operand_count != 1 + routine->has_pivots) return refuse_frame(frame);
    const wf_buffer *a = &frame->operands[0];
    if (a->rank < 2 || !is_inexact(a->dtype)) return refuse_frame(frame);
    int64_t rows = a->dims[a->rank - 1], columns = a->dims[a->rank - 2];
    if (routine->matrix != MATRIX_ANY && rows != columns) return refuse_frame(frame);
    if (!fits_32_bits(routine, rows, columns)) return refuse_size(frame, rows, columns);
    job->dtype = a->dtype;
    job->real_dtype = real_dtype_of(a->dtype);
    job->rows = (int)rows;
    job->columns = (int)columns;
    job->batch = lapack_elements(&(wf_buffer){.rank = a->rank - 2, .dims = a->dims});
    list_arguments(routine, job);
    if (job->is_malformed || job->result_count != frame->result_count) return refuse_frame(frame);
    if (routine->has_pivots && !has_pivots_like_result(frame)) return refuse_frame(frame);
    if (job->real_work.count > INT_MAX) return refuse_size(frame, rows, columns);
    return WF_OK;
}

static size_t bytes_for_a_matrix(const lapack_job *job, const wf_buffer *buffer) {
    return (size_t)(lapack_elements(buffer) / job->batch) * lapack_element_bytes(buffer->dtype);
}

static void *current_part(const lapack_job *job, const wf_buffer *buffer) {
    return (char *)buffer->data + (size_t)job->matrix * bytes_for_a_matrix(job, buffer);
}

static int *current_info(const lapack_job *job) {
    return current_part(job, &job->frame->results[job->frame->result_count - 1]);
}

static bool are_finite(wf_dtype real_dtype, const void *numbers, int64_t begin, int64_t end) {
    bool finite = true;
    if (real_dtype == WF_F32)
        for (int64_t i = begin; i < end; i++) finite &= isfinite(((const float *)numbers)[i]) != 0;
    else
        for (int64_t i = begin; i < end; i++) finite &= isfinite(((const double *)numbers)[i]) != 0;
    return finite;
}

/* As far as the routine reads it. */
static bool is_finite_matrix(const lapack_routine *routine, const lapack_job *job) {
    const void *a = current_part(job, &job->frame->operands[0]);
    int parts = job->dtype == job->real_dtype ? 1 : 2;
    for (int64_t column = 0; column < job->columns; column++) {
        int64_t first = 0, end = job->rows, top = column * job->rows;
        if (routine->matrix == MATRIX_HERMITIAN && job->options[0] == 'U')
            end = column + 1;
        else if (routine->matrix == MATRIX_HERMITIAN)
            first = column;
        if (!are_finite(job->real_dtype, a, parts * (top + first), parts * (top + end)))
            return false;
    }
    return true;
}

/* Gives the current matrix NaN for every number, and pivots that move nothing. */
static void give_no_results(const lapack_job *job, int info) {
    for (int r = 0; r < job->frame->result_count; r++) {
        const wf_buffer *result = &job->frame->results[r];
        wf_dtype dtype = real_dtype_of(result->dtype);
        void *part = current_part(job, result);
        size_t count = bytes_for_a_matrix(job, result) / lapack_element_bytes(dtype);
        for (size_t i = 0; i < count; i++) {
            if (dtype == WF_F32) ((float *)part)[i] = NAN;
            if (dtype == WF_F64) ((double *)part)[i] = NAN;
            if (dtype == WF_I32) ((int *)part)[i] = (int)i + 1;
        }
    }
    *current_info(job) = info;
}

/* LAPACK works in place, so each operand is first copied to the result at its position. */
static void run_matrix(const lapack_routine *routine, void *function, lapack_job *job) {
    if (!is_finite_matrix(routine, job)) {
        give_no_results(job, INFO_NOT_FINITE);
        return;
    }
    const wf_call_frame *frame = job->frame;
    for (int i = 0; i < frame->operand_count; i++)
        memcpy(current_part(job, &frame->results[i]), current_part(job, &frame->operands[i]),
               bytes_for_a_matrix(job, &frame->operands[i]));
    list_arguments(routine, job);
    invoke(function, job);
    if (*current_info(job)) give_no_results(job, *current_info(job));
}

/* The answer comes as a float, which may have been rounded down. */
static int64_t ask_for_work(const lapack_routine *routine, void *function, lapack_job *job) {
    union {
        float narrow;
        double wide[2];
    } answer = {.wide = {0, 0}};
    job->work = (lapack_workspace){&answer, -1};
    list_arguments(routine, job);
    invoke(function, job);
    job->work.data = NULL;
    double count = answer.wide[0];
    if (job->real_dtype == WF_F32) count = answer.narrow * (1 + (double)FLT_EPSILON);
    return count < INT_MAX ? (int64_t)count + 1 : INT_MAX;
}

/* Aligned, since the path that a BLAS takes, and so its rounding, may depend on the address. */
static bool allocate(lapack_workspace *space, wf_dtype dtype) {
    size_t lines = (size_t)space->count * lapack_element_bytes(dtype) / WF_WORKSPACE_ALIGNMENT + 1;
    space->data = aligned_alloc(WF_WORKSPACE_ALIGNMENT, lines * WF_WORKSPACE_ALIGNMENT);
    return space->data;
}

/* A call's batch, and a job for each thread that shares it. */
typedef struct {
    const lapack_routine *routine;
    void *function;
    int thread_count;
    int64_t block_matrices;
    lapack_job jobs[LAPACK_MOST_CALLERS];
} batch_run;

static void run_block(void *data, int64_t block, int worker) {
    batch_run *run = data;
    lapack_job *job = &run->jobs[worker];
    int64_t first = block * run->block_matrices;
    int64_t end = min_i64(first + run->block_matrices, job->batch);
    for (job->matrix = first; job->matrix < end; job->matrix++)
        run_matrix(run->routine, run->function, job);
}

static bool allocate_workspaces(batch_run *run) {
    int64_t work_count = 0;
    for (int i = 0; i < run->thread_count; i++) {
        lapack_job *job = &run->jobs[i];
        if (!allocate(&job->real_work, job->real_dtype) || !allocate(&job->integer_work, WF_I32))
            return false;
        if (!i) work_count = ask_for_work(run->routine, run->function, job);
        job->work.count = work_count;
        if (!allocate(&job->work, job->dtype)) return false;
    }
    return true;
}

static void free_workspaces(batch_run *run) {
    for (int i = 0; i < run->thread_count; i++) {
        free(run->jobs[i].work.data);
        free(run->jobs[i].real_work.data);
        free(run->jobs[i].integer_work.data);
    }
}

static bool is_large(const lapack_job *job) {
    return (int64_t)job->rows * job->columns >= LEAST_THREADED_MATRIX;
}

/* Ours share a batch. But a few large matrices are left to LAPACK's own threads. */
static int threads_for(const lapack_job *job) {
    const call_threads *threads = job->frame->user;
    if (!threads || lapack_elements(&job->frame->operands[0]) < LEAST_SHARED_BATCH) return 1;
    int64_t count = min_i64(threads->count, LAPACK_MOST_CALLERS);
    if (is_large(job) && 2 * job->batch <= count) return 1;
    return (int)min_i64(count, job->batch);
}

static void run_blocks(batch_run *run) {
    enum { BLOCKS_A_THREAD = 8 }; /* so that one which is done early can take another's */
    const lapack_job *job = &run->jobs[0];
    const call_threads *threads = job->frame->user;
    if (run->thread_count == 1) {
        run->block_matrices = job->batch;
        run_block(run, 0, 0);
        return;
    }
    run->block_matrices = ceil_divide(job->batch, (int64_t)BLOCKS_A_THREAD * run->thread_count);
    threads->run(threads->workers, run->thread_count, ceil_divide(job->batch, run->block_matrices),
                 run_block, run);
}

/* A host's finder may be slow, so each routine is sought once. */
static void *function_for(const lapack_routine *routine, const lapack_job *job) {
    static const char letters[] = {[WF_F32] = 's', [WF_F64] = 'd', [WF_C64] = 'c', [WF_C128] = 'z'};
    static void *_Atomic found[LAPACK_ROUTINES][COUNT_OF(letters)];
    void *_Atomic *function = &found[routine - lapack_routines][job->dtype];
    if (*function) return *function;
    char name[16];
    snprintf(name, sizeof name, "%c%s", letters[job->dtype],
             job->dtype == job->real_dtype ? routine->name : routine->complex_name);
    void *sought = lapack_find(name, job->frame);
    if (sought) *function = sought;
    return sought;
}

static wf_status run_batch(const lapack_routine *routine, const lapack_job *job) {
    const call_threads *threads = job->frame->user;
    batch_run run; /* its unused jobs are too many to clear for a small matrix */
    run.routine = routine;
    run.function = function_for(routine, job);
    if (!run.function) return WF_ERROR_UNSUPPORTED;
    run.thread_count = threads_for(job);
    for (int i = 0; i < run.thread_count; i++) run.jobs[i] = *job;
    int own_threads = threads ? threads->count : INT_MAX;
    if (run.thread_count > 1 || !is_large(job)) own_threads = 1;

    lapack_enter(run.thread_count, own_threads);
    bool has_memory = allocate_workspaces(&run);
    if (has_memory) run_blocks(&run);
    free_workspaces(&run);
    lapack_leave(run.thread_count);
    if (has_memory) return WF_OK;
    snprintf(job->frame->message, job->frame->message_capacity,
             "out of memory for the workspace of LAPACK's %s", routine->name);
    return WF_ERROR_MEMORY;
}

wf_status wf_builtin_lapack(const wf_call_frame *frame) {
    lapack_job job = {.frame = frame};
    const lapack_routine *routine = lapack_find_routine(frame->attribute, &job.options);
    wf_status status = begin_job(routine, &job);
    if (status) return status;
    if (lapack_elements(&frame->operands[0])) return run_batch(routine, &job);
    for (; job.matrix < job.batch; job.matrix++) give_no_results(&job, 0);
    return WF_OK;
}
