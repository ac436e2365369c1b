/* For writing the survey of an op's kernel. A survey is an access analysis: it evaluates one point
 * of the stage with a counter for each loop, and fusion reads off the offset of each access. */
#ifndef WEFT_CODEGEN_FUSE_SURVEY_H
#define WEFT_CODEGEN_FUSE_SURVEY_H

#include "codegen/element/evaluate.h"

/* The counter of one more loop, beside those of the domain in `index`. */
affine survey_counter(survey *found, int64_t size);

/* Names a loop that the kernel cuts into rows, outermost first, and no more of them than the domain
 * has dimensions. The kernel's rows are their product. */
void survey_add_rows(survey *found, affine counter, int64_t size);

/* For an op that takes maps: all that follows from its results at the point. */
void survey_maps_of_results(evaluator *e, const survey *found);

/* The whole survey of maps, reductions and scans. */
void survey_loops(evaluator *e, survey *found);

#endif
