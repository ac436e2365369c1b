/* Keeping the program's text as it passes each phase, in memory and under the `dump` setting. All
 * of these raise. */
#ifndef WEFT_RUNTIME_JIT_DUMPS_H
#define WEFT_RUNTIME_JIT_DUMPS_H

#include "runtime/jit/pipeline.h"

/* The pipeline's module, if that phase is wanted. `remark`, unless NULL, goes before it. */
void dump_module(pipeline *line, pipeline_phase phase, const char *remark);

/* The report on a module that has just been partitioned, for the log and the folder. */
void dump_sharding(const pipeline *line);

/* Has the code generator hand over the texts of its phases that are wanted. */
void dump_from_codegen(pipeline *line);

#endif
