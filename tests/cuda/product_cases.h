/* Products and convolutions in each type, layout and kind of tile. They are compiled as for a GPU
 * of few multiprocessors, so that shapes which the interpreter can check get the tiles of large
 * ones. */
#ifndef WEFT_TESTS_CUDA_PRODUCT_CASES_H
#define WEFT_TESTS_CUDA_PRODUCT_CASES_H

#include "tests/cuda/cases.h"

typedef struct {
    gpu_case program; /* whose `needs` is in its PTX or its kernels' notes, with no library */
    int multiprocessors;
} product_case;

extern const product_case product_cases[]; /* up to a NULL name */

/* As case_check, and as case_lower for the default device. */
wf_status product_case_check(const product_case *which);
char *product_case_lower(const product_case *which, const char *stage);

/* For the timed cases. Each takes an input, weights and a bias. */
wf_fn gelu_layer, byte_layer, nibble_layer, convolution_layer;

#endif
