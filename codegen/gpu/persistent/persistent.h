/* A persistent kernel does a run of a program's steps, loops and branches included, with barriers
 * where launches would have ended. Either one block does it all, or the arrays fall into rows that
 * never meet, and each block takes a few rows through the whole run. See docs/gpu-loops.md. */
#ifndef WEFT_CODEGEN_GPU_PERSISTENT_PERSISTENT_H
#define WEFT_CODEGEN_GPU_PERSISTENT_PERSISTENT_H

#include "codegen/gpu/grid.h"
#include "codegen/gpu/steps/steps.h"

enum { UNDIVIDED = -1 }; /* in place of a dimension */
enum { FEW_TERMS = 8 };  /* of a result, which one thread takes by itself */

/* A storage. All from `is_read` on is about the run that was last shaped. */
typedef struct {
    storage *storage;
    int number;
    int first_step, last_step; /* that use it */
    bool is_unplanned;         /* it passes between the stages of one launch */

    int seen_in; /* the number of that run */
    bool is_read, is_written, is_used_in_loop, needs_global_memory;
    bool comes_in, goes_out; /* its contents matter before the run, and after it */
    /* The bytes that a row has in one piece. Rows take turns, so byte b is row b / stride's, modulo
     * the rows. 0 if it is not divided: if it is written, each block then has a copy. */
    int64_t stride;
    int64_t shared_offset; /* -1 if it stays in global memory */

    /* While the kernel is written. */
    k_value *global;
    int read_epoch, write_epoch;
    int solo; /* that made all its accesses in this epoch, or 0 */
} run_array;

/* Whether one access moves all of it. */
static inline bool is_one_word(const run_array *a) {
    int64_t bytes = a->storage->buffer.bytes;
    return !a->stride && bytes && 16 % bytes == 0;
}

typedef struct {
    run_array *array;
    const ir_value *value; /* by which a stage knows it */
    bool reads, writes;
    bool is_accessed; /* by a stage, which the array that it updates in place is not */
    int64_t stride;   /* in which a divided task keeps to its own rows; 0 if it does not */
} array_use;

typedef enum {
    TASK_STAGE,   /* written anew, for the threads of a block */
    TASK_KERNEL,  /* a kernel of one block, as it is */
    TASK_COPY,    /* from its first array to its second */
    TASK_SWAP,    /* they trade contents */
    TASK_CONTROL, /* a loop or a branch, whose array is its condition; or a region of one */
    TASK_REFUSED,
} task_kind;

/* A step, or one stage of a launch. */
typedef struct {
    task_kind kind;
    int step;
    double repeats; /* in a call, with a guess for loops of unknown length */
    LIST(array_use) uses;
    int64_t instructions; /* of its code, roughly */

    /* Of a stage. Each of its `results` takes `terms` steps, along the `serial` dimensions. */
    const stage *stage;
    access_analysis analysis;
    uint32_t serial;
    int64_t results, terms;
    bool terms_commute, terms_are_neighbours; /* the second, in the largest array's memory */

    grid_launch kernel;
    bool needs_whole_block;   /* for its barriers */
    bool needs_global_memory; /* for all its buffers */

    int row_dimension; /* in the run that was last shaped */
} task;

static inline bool is_for_one_thread(const task *t) {
    if (t->kind == TASK_STAGE)
        return t->results == 1 && (t->terms <= FEW_TERMS || !t->terms_commute);
    if (t->kind == TASK_KERNEL) return t->kernel.threads == 1;
    return t->kind != TASK_CONTROL && is_one_word(t->uses.at[1].array);
}

/* The tasks of a whole program. */
typedef struct {
    planner *p;
    arena *memory;
    table arrays; /* by storage */
    LIST(task) tasks;
    int *first_task; /* by step, and one more */
    int array_count, run_count;
} task_list;

task_list list_tasks(arena *memory, planner *p);

static inline bool is_product(const stage *s) {
    return s->node && s->node->op == IR_CONTRACT;
}

wf_dtype sum_dtype(const stage *product);

/* The sum so far, and one more term of a contraction's result at `point`. */
k_value *add_product_term(evaluator *e, const affine *point, affine depth, k_value *sum);

/* Neighbouring steps of one region, and the shape of their kernel. */
typedef struct {
    task_list *all;
    int first_step, end_step;
    int region_end_time; /* of the loop's or the branch's region that holds it, or INT_MAX */
    bool has_one_block;  /* whatever rows it may have */
    int first_time, last_time;
    task *tasks;
    int task_count;
    LIST(run_array *) arrays;

    int64_t rows, block_rows; /* both 1 if one block does it all */
    int64_t blocks, threads;
    int64_t array_bytes; /* of a block's shared memory */
} run;

/* Divides whatever must follow if the seed is cut into rows along that dimension, and sets `rows`.
 * Fails if they would meet. A NULL seed divides nothing. */
bool divide_run(run *r, task *seed, int dimension);

/* Chooses the best shape, and gives its cycles in a call: infinite if it has none. */
double shape_run(run *r);

/* In a call, as a launch or as part of one. */
double launched_cycles(const task_list *all, int step);

/* Whether blocks would read the array's first contents while one of them writes its last. */
static inline bool needs_spare(const run *r, const run_array *a) {
    return r->blocks > 1 && a->is_written && !a->stride && a->comes_in && a->goes_out;
}

/* How a block's threads share a stage's terms. Neighbours in a warp may share a result, and so may
 * groups of warps. */
typedef struct {
    int lanes;
    int64_t vectors;        /* of the block's results */
    int64_t in_warp, apart; /* the threads that share each: the product of these two */
    int64_t slots;          /* vectors under way at once, if they are shared */
} term_sharing;

/* The shared memory in which groups of warps leave their partial results. */
enum { PARTIAL_BYTES = 8 << 10 };

term_sharing share_terms(const run *r, const task *t);

/* Writing the kernel. */

/* Tasks in a row that one thread does, with no barriers between them. */
typedef struct {
    int number; /* 0 if none is under way */
    int64_t instructions;
} solo;

typedef struct {
    const run *run;
    evaluator *e;
    kernel *k;
    index_space *space;
    storage_list parameters;
    k_value *thread_variable, *block_variable, *shared;
    affine block;        /* as the current task reads it */
    int64_t next_thread; /* the first that no task has had since the last barrier */
    int epoch;           /* counts barriers */
    bool has_pending;    /* accesses since the last */
    solo solo;
    int solo_count;
    run_array partials;
} run_writer;

void add_run_steps(const run *r);

/* Waits for other threads' accesses that this one would meet, and notes it. */
void await_array(run_writer *w, run_array *a, bool writes);
void run_barrier(run_writer *w);
/* After a barrier within the task, its accesses go on. */
void note_accesses(run_writer *w, const task *t);

/* The first of `count` threads for a task, from those that are idle if there are enough. */
int64_t take_threads(run_writer *w, int64_t count);
/* Opens a test for them, and gives their number from 0. */
affine open_threads(run_writer *w, int64_t first, int64_t count);

/* Opens what it takes for the block's threads to go through its rows' share of a shape. */
void open_points(run_writer *w, ir_ints shape, int row_dimension, affine *point);

/* Its values' buffers must be in the evaluator's `placed`. */
void write_stage(run_writer *w, const task *t);

#endif
