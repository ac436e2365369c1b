/* Arrays too large for the caches: fetched ahead when read, and sent past the caches when written.
 */
#ifndef WEFT_CODEGEN_CPU_STREAMS_H
#define WEFT_CODEGEN_CPU_STREAMS_H

#include "codegen/cpu/nest.h"

/* Fills the evaluator's `streamed`. */
void choose_streamed_outputs(evaluator *e, const nest *shape);

/* For the loads among the evaluator's accesses from `first` on. */
void prefetch_ahead(evaluator *e, const nest *shape, int first);
void prefetch_next_tile(evaluator *e, const nest *shape, int first);

#endif
