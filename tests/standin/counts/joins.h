/* Where the lanes of a warp come together again after a branch has parted them. */
#ifndef STANDIN_COUNTS_JOINS_H
#define STANDIN_COUNTS_JOINS_H

#include "ptx/instruction.h"

/* For each instruction, the first that lies on every way from it to the kernel's end: its immediate
 * post-dominator. The end's number is the count of instructions. To be freed. */
int *find_joins(const ptx_kernel *kernel);

#endif
