/* Values that are kept between calls, such as packed weights. The program takes them after its own
 * arguments. Those made from constant arguments live as long as the array that they came from, and
 * those made from literals as long as any executable that uses them. See docs/constants.md. */
#ifndef WEFT_RUNTIME_JIT_KEPT_H
#define WEFT_RUNTIME_JIT_KEPT_H

#include "runtime/jit/pipeline.h"

/* What one recipe makes, in one block of memory. */
typedef struct {
    hash128 slot;           /* equal only for blocks that are made in the same way */
    loaded_program *recipe; /* NULL if it comes from literals */
    ir_ints arguments;
    ir_ints offsets; /* of its values */
    int64_t bytes;
    /* These two are NULL if it comes from arguments. */
    struct literal_block *made;
    void *data;
} kept_block;

typedef struct kept_values {
    LIST(kept_block) blocks;
    LIST(loaded_program *) recipes; /* each once */
    int value_count;
    /* In a run's workspace: the program's whole list of arguments, and the arrays that are held. */
    int64_t addresses_at, held_at;
} kept_values;

/* Gives a loaded executable the pipeline's recipes, and runs those that need no argument. Raises.
 */
void kept_load(wf_executable *executable, const pipeline *line);
void kept_unload(wf_executable *executable);

/* Runs a recipe. `results` is room for its list of those. */
wf_status kept_make(wf_device *device, loaded_program *recipe, void *const *arguments,
                    ir_ints offsets, void *block, void **results);

/* runtime/calls/kept.c. Adds the kept values to the arguments of a run that has its workspace. `in`
 * are the caller's arrays. If no argument is constant it may be NULL; then this cannot fail, and
 * holds nothing. Otherwise a success must be followed by kept_let_go. */
wf_status kept_hold(const wf_executable *executable, wf_array *const *in, device_run *run);
void kept_let_go(const wf_executable *executable, const device_run *run);

#endif
