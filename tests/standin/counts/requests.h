/* What one access of a warp costs. */
#ifndef STANDIN_COUNTS_REQUESTS_H
#define STANDIN_COUNTS_REQUESTS_H

#include "counts/counts.h"
#include "ptx/ptx.h"

typedef struct {
    uint32_t lanes; /* that take part */
    uint64_t addresses[PTX_WARP];
    int bytes[PTX_WARP];
} request;

typedef enum {
    SHARED_READ,   /* neighbours that read the same vector share it */
    SHARED_PLAIN,  /* a store, or the rows of ldmatrix */
    SHARED_ATOMIC, /* lanes take turns even at one address */
} shared_manner;

void count_shared(const request *r, shared_manner manner, kernel_counts *counts);

/* Gives its distinct sectors, by number, and how many they are. */
int count_global(const request *r, kernel_counts *counts, uint64_t sectors[PTX_WARP]);

#endif
