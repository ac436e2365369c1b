/* The PTX of the kernels that a graph with conditions needs beside its program's own.
 *
 *     set_from_bool, set_from_index (condition, from, last)    to the lesser of *from and last
 *     exchange (first, second, bytes)                          8 bytes a thread */
#ifndef WEFT_RUNTIME_CUDA_CONTROL_KERNELS_H
#define WEFT_RUNTIME_CUDA_CONTROL_KERNELS_H

extern const char control_kernels[];

#endif
