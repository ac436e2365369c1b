/* For writing the access analysis of an op's kernel. It evaluates one point of the stage, with a
 * counter for each loop, and fusion reads off the offset of each access. */
#ifndef WEFT_CODEGEN_FUSE_ANALYSIS_H
#define WEFT_CODEGEN_FUSE_ANALYSIS_H

#include "codegen/element/evaluate.h"

/* The counter of one more loop, beside those of the domain in `index`. */
affine analysis_counter(access_analysis *found, int64_t size);

/* Names a loop that the kernel cuts into rows, outermost first, and no more of them than the domain
 * has dimensions. The kernel's rows are their product. */
void analysis_add_rows(access_analysis *found, affine counter, int64_t size);

/* For an op that takes maps: all that follows from its results at the point. */
void analyze_maps_of_results(evaluator *e, const access_analysis *found);

/* The whole analysis of maps, reductions and scans. */
void analyze_loops(evaluator *e, access_analysis *found);

#endif
