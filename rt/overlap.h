/* Finds an argument that a program may overwrite while it reads the same memory as another. It
 * neither allocates nor locks. */
#ifndef WEFT_RT_OVERLAP_H
#define WEFT_RT_OVERLAP_H

#include "weft/base.h"

#include <stdbool.h>

typedef struct {
    int argument;
    const void *data;
    int64_t bytes; /* 0 leaves it out */
} argument_memory;

/* A list that is read through a function, so that no copy of it is needed. */
typedef struct {
    int count;
    argument_memory (*at)(const void *source, int index);
    const void *source;
} memory_list;

typedef struct {
    int donated, other; /* arguments */
} overlap;

/* Whether one of `donated` overlaps another argument in `all`. */
bool overlap_find(memory_list donated, memory_list all, overlap *found);

/* The same for a run that cannot make a copy, and so fails. */
wf_status overlap_refuse(memory_list donated, memory_list all);

#endif
