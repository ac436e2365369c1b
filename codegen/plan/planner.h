/* The state shared by the files that turn a fused module into a program's steps. */
#ifndef WEFT_CODEGEN_PLAN_PLANNER_H
#define WEFT_CODEGEN_PLAN_PLANNER_H

#include "codegen/kernel_op.h"
#include "codegen/plan/plan.h"
#include "codegen/plan/storage.h"

typedef struct {
    storage *storage;
    /* The region that may overwrite it, if not its own: a branch of its last reader. */
    const ir_region *heir;
    const launch *last_reader; /* in that region; NULL if it must outlive them all */
    const stage *captured_by;  /* the latest loop whose regions were found to read it */
} planned_value;

/* An item of the program's `numbers` that will be a storage's number. */
typedef struct {
    int at;
    storage *storage;
} buffer_reference;

/* Where a step came from. */
typedef struct {
    const launch *launch;      /* NULL unless it runs just that one's stages */
    int first_time, last_time; /* of it and the steps that it holds */
    bool updates;              /* it may leave part of a buffer that it writes as it was */
} step_origin;

typedef struct planner {
    arena *memory;
    const fusion *fused;
    program *out; /* grows in `memory`, and is copied at the end */
    text strings, constants;
    planned_value *values; /* by id */
    storage_list storages;
    LIST(buffer_reference) references;
    LIST(step_origin) origins; /* by step */
    kernel_list kernels;
    table functions; /* each kernel's number, by its hash */
    int time;
} planner;

/* Buffers. Each of these counts as a use at the current time. */
storage *new_storage(planner *p, int64_t bytes, const ir_value *first_value);
storage *new_storage_like(planner *p, const ir_value *value); /* of its size, in its memory */
storage *storage_of(planner *p, const ir_value *value);
storage *touch(planner *p, storage *s);

/* Whether `later` can live in the memory of `earlier`: that one is dead by the time this is first
 * written, or is read for the last time element by element as this is written. */
bool can_follow(const planner *p, const storage *earlier, const storage *later);

/* Whether nothing needs the value after this stage. */
bool is_last_reader(const planner *p, const stage *s, const ir_value *value);

/* Storage for `result` that starts with the operand's contents: the operand's own if this stage is
 * the last to need it and `may_take` allows, and otherwise a copy. */
storage *writable_copy(planner *p, const stage *s, const ir_value *operand, const ir_value *result,
                       bool may_take);

/* Steps. add_step returns the step's number, and end_step closes one that holds others. */
int add_step(planner *p, program_step_kind kind, int buffer_count, storage *const *buffers);
void end_step(planner *p, int step);
void add_copy(planner *p, storage *from, storage *to);
program_span add_buffers(planner *p, int count, storage *const *buffers);
program_span add_numbers(planner *p, ir_ints numbers);
int32_t add_string(planner *p, const char *string);
void describe_step(planner *p, int step, const launch *l);

/* A call out of the program. Its buffers are the operands and then the results, and have storage.
 */
typedef struct {
    const char *name;
    ir_values buffers;
    int operand_count;
    const void *attribute; /* copied */
    size_t attribute_size;
    ir_ints signature; /* as in ir/call.h; if empty, the function sees the buffers' own types */
} call_request;

int add_call_step(planner *p, const call_request *request);

/* The number of a finished kernel, whose arena is its own, and goes if an equal one is known. */
int32_t add_function(planner *p, kernel *body, hash128 hash, const char *name);

/* A stage's kernel, as a function of the program. */
typedef struct {
    stage_kernel shape; /* without its body, which is gone if an equal one was known */
    int32_t function;
    int64_t scratch_bytes;
} planned_kernel;

/* Launches, in this order. plan_outputs gives storage to those that are not kept in a block. What
 * add_kernel returns lasts until it is called again. */
planned_kernel plan_kernel(planner *p, const stage *s);
void plan_outputs(planner *p, const stage *s, const planned_kernel *planned);
program_kernel *add_kernel(planner *p, int step, const planned_kernel *planned);

void plan_region(planner *p, const ir_region *region, launch_list launches, bool keeps_parameters);
void plan_while(planner *p, const stage *s);
void plan_call(planner *p, const stage *s);
void plan_case(planner *p, const stage *s);

#endif
