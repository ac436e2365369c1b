/* How an exported program with bounded sizes is called. It was compiled for padded arrays, and
 * takes *extra* arguments after the user's. Their values were worked out for each *case*: a value
 * for every size, from 1 to its bound. Cases are in row-major order.
 *
 * A program's `sizing` is the numbers named below, and then:
 *
 *     each size's bound
 *     for each padded array: its port, an element's bytes, its rank, its dimensions, and for each
 *         of those the extra that holds its true size, or -1
 *     for each case and each extra: where its value lies in `size_values`, or REFUSED_CASE
 *
 * Ports count the user's arguments, then the extras, and then the results. */
#ifndef WEFT_PROGRAM_SIZING_H
#define WEFT_PROGRAM_SIZING_H

#include <stdint.h>

enum {
    SIZING_SIZES,
    SIZING_ARGUMENTS, /* the user's */
    SIZING_EXTRAS,
    SIZING_RESULTS,
    SIZING_PADDED_ARRAYS,
    /* Of the workspace: a pointer for each port, and then each padded array, all aligned. */
    SIZING_STAGING_BYTES,
    SIZING_BOUNDS, /* where they start */
};

enum { PADDED_PORT, PADDED_ELEMENT_BYTES, PADDED_RANK, PADDED_DIMS };
enum { REFUSED_CASE = -1 };

#endif
