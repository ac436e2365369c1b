/* Runs IR on the host, one node at a time, straight from the spec. It is the reference for every
 * backend and for the partitioner, so it shares no arithmetic with the code generator.
 * Buffers are dense and row-major, and need no alignment. */
#ifndef WEFT_IR_INTERPRETER_INTERPRETER_H
#define WEFT_IR_INTERPRETER_INTERPRETER_H

#include "ir/ir.h"
#include "support/text.h"

/* What lies outside the program. */
typedef struct {
    /* Gets each print's text, which ends with a newline. NULL drops it. */
    void (*write)(void *user, const char *line, size_t size);
    void *user;
    /* Calls the function of that name, or fails with the error set. NULL refuses every call. */
    wf_status (*call)(const char *name, const char *source, wf_call_frame *frame);
} ir_print_sink;

/* Reads main's arguments and writes its results, which may lie over the arguments. A partitioned
 * module runs on all of its devices in lockstep: partition p's argument i is then at
 * p * (number of arguments) + i, and its results likewise. This does not raise, and only reads the
 * module, so threads may share one. */
wf_status ir_interpret(const ir_module *module, const void *const *arguments, void *const *results,
                       ir_print_sink sink);

/* Whether ir_evaluate takes the node: it is not lowered, a loop, a branch, a call, an effect, a
 * sharding op or a collective, and its regions hold none of those and use no outer value but
 * constants. */
bool ir_can_evaluate(const ir_node *node);

/* Computes one node into the caller's buffers. Temporaries go in a child of `memory`. Raises. */
void ir_evaluate(arena *memory, const ir_node *node, const void *const *operands,
                 void *const *results);

#endif
