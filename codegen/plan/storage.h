/* The memory that stored values live in, and its layout in a workspace. */
#ifndef WEFT_CODEGEN_PLAN_STORAGE_H
#define WEFT_CODEGEN_PLAN_STORAGE_H

#include "codegen/fuse/fusion.h"
#include "program/program.h"

/* One buffer, which may hold several values in turn. */
typedef struct storage {
    program_buffer buffer;
    int first, last;             /* the times of its first and last use; a launch takes one tick */
    const ir_value *first_value; /* what is first written to it */
    bool is_writable;
    bool on_host;            /* of a target that has a memory of its own */
    bool is_claimed;         /* something else has already been placed in it */
    struct storage *merged;  /* the storage that took its place */
    struct storage *partner; /* towards the first of those that it swaps addresses with */
    bool is_swapped;
    int number; /* among the program's buffers */
} storage;

typedef LIST(storage *) storage_list;

storage *storage_find(storage *s);
void storage_merge(storage *from, storage *into);
void storage_pair(storage *a, storage *b);

/* Gives each a position from `start` on, so that those in use at one time do not overlap, and
 * returns where they end. */
int64_t storage_lay_out(arena *memory, storage_list list, int64_t start);

#endif
