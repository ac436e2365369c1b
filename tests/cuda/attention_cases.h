/* The functions of the cases that are about attention. Each takes queries, keys and values, as
 * wf_attention does. */
#ifndef WEFT_TESTS_CUDA_ATTENTION_CASES_H
#define WEFT_TESTS_CUDA_ATTENTION_CASES_H

#include "weft/weft.h"

wf_fn causal_attention;
/* Its three gradients, end to end. */
wf_fn causal_gradient;
/* The same, where one query is padding and sees nothing. */
wf_fn padded_gradient;
/* The last queries, of a cache that is filled to a length known only at run time. */
wf_fn decoding;
/* With a cap, and a window whose mask is a low number. Its first rows see nothing, so they weigh
 * all keys alike, and one key is NaN. */
wf_fn capped_window;

#endif
