/* Runs a launch while counts are kept: all of its blocks, or a sample. */
#ifndef STANDIN_COUNTS_SAMPLE_H
#define STANDIN_COUNTS_SAMPLE_H

#include "ptx/ptx.h"

bool is_counting(void);
/* Whether blocks may be left out, so that later kernels read what nobody wrote. */
bool is_sampling(void);

typedef struct {
    CUresult (*run)(void *data, uint64_t index);
    void *data;
} block_runner;

CUresult run_and_count(const ptx_launch *launch, block_runner runner);

#endif
