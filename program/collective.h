/* How a collective lies in a program's `numbers`.
 *
 * The members of a group trade pieces. A buffer is one piece, or else one for each member, cut
 * along some dimension; in memory that is a run of piece 0, a run of piece 1, ..., and then the
 * next run of each. So the length of a run is all that need be known of shapes. */
#ifndef WEFT_PROGRAM_COLLECTIVE_H
#define WEFT_PROGRAM_COLLECTIVE_H

#include "program/program.h"

/* Each comment gives the pieces in the input, and in the output. */
typedef enum {
    COLLECTIVE_ALL_REDUCE,     /* one, one */
    COLLECTIVE_ALL_GATHER,     /* one, many */
    COLLECTIVE_REDUCE_SCATTER, /* many, one */
    COLLECTIVE_ALL_TO_ALL,     /* many, many */
    COLLECTIVE_PERMUTE,        /* one, one; a member with no source gets zeros */
} collective_kind;

typedef enum {
    REDUCTION_ADD,
    REDUCTION_MULTIPLY,
    REDUCTION_MAXIMUM,
    REDUCTION_MINIMUM,
    REDUCTION_AND,
    REDUCTION_OR,
    REDUCTION_XOR,
    REDUCTION_COUNT
} collective_reduction;

/* Counts are of elements. A run divides `piece`, and equals it in a buffer of one piece. */
typedef struct {
    int64_t dtype, piece, input_run, output_run;
} collective_array;

/* The numbers are this, the arrays, each partition's place in the groups, the groups as rows of
 * partitions, and for a permute each member's source and then each member's target. The row of a
 * smaller group, which only an all-reduce has, ends with -1. */
typedef struct {
    int64_t kind, reduction, array_count, partitions, group_size;
} collective_header;

/* A collective as one partition sees it. Members are numbered from 0 within the group. */
typedef struct {
    collective_kind kind;
    collective_reduction reduction;
    int array_count; /* more than one only in an all-reduce */
    const collective_array *arrays;
    int size, self;
    const int64_t *members; /* their partitions */
    int source, target;     /* of a permute: members, or -1 */
} collective;

static inline bool collective_reduces(const collective *op) {
    return op->kind == COLLECTIVE_ALL_REDUCE || op->kind == COLLECTIVE_REDUCE_SCATTER;
}

static inline bool collective_receives_from(const collective *op, int member) {
    return op->kind != COLLECTIVE_PERMUTE || member == op->source;
}

static inline bool collective_sends_to(const collective *op, int member) {
    return op->kind != COLLECTIVE_PERMUTE || member == op->target;
}

static inline collective collective_decode(const int64_t *numbers, int64_t partition) {
    const collective_header *header = (const collective_header *)numbers;
    const collective_array *arrays = (const collective_array *)(header + 1);
    const int64_t *places = (const int64_t *)(arrays + header->array_count);
    const int64_t *groups = places + header->partitions, *sources = groups + header->partitions;
    int64_t self = places[partition] % header->group_size;
    const int64_t *members = groups + places[partition] - self;
    int size = (int)header->group_size;
    while (members[size - 1] < 0) size--;
    bool permute = header->kind == COLLECTIVE_PERMUTE;
    return (collective){
        .kind = (collective_kind)header->kind,
        .reduction = (collective_reduction)header->reduction,
        .array_count = (int)header->array_count,
        .arrays = arrays,
        .size = size,
        .self = (int)self,
        .members = members,
        .source = permute ? (int)sources[self] : -1,
        .target = permute ? (int)sources[header->group_size + self] : -1,
    };
}

#endif
