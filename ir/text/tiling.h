/* GSPMD's shardings, which name no mesh: they lay the devices out in an array, whose dimensions are
 * those of the value and then any subgroups. */
#ifndef WEFT_IR_TEXT_TILING_H
#define WEFT_IR_TEXT_TILING_H

#include "ir/text/scanner.h"

typedef enum {
    TILING_REPLICATED,
    TILING_MANUAL,
    TILING_UNREDUCED, /* these three are also the kinds of subgroups */
    TILING_MAXIMAL,   /* all on one device */
    TILING_UNKNOWN,
    TILING_TILED,
} tiling_kind;

typedef struct {
    tiling_kind kind;
    int64_t device; /* of a maximal one */
    /* Of a tiled one. */
    int64_t devices;
    ir_ints sizes, subgroups; /* the kinds of its last dimensions */
    const int64_t *order;     /* the devices, row-major */
    const int64_t *places;    /* its inverse */
} tiling;

typedef LIST(const tiling *) tiling_list;

/* "{devices=[2,1,4]<=[4,2]T(1,0) last_tile_dim_replicate}", with its quotes; or a tuple's, flat. */
tiling_list read_tilings(scanner *in);

/* The mesh, with its devices in order, whose axes describe as many of these as one can. */
const ir_mesh *mesh_of_tilings(scanner *in, tiling_list tilings, int64_t devices);

/* A mesh that describes this one, whatever the order of its devices. */
const ir_mesh *mesh_of_tiling(scanner *in, const tiling *tiled);

/* The axes along each of its dimensions, or NULL if the mesh's do not give its layout. */
const ir_axes *tiling_axes(scanner *in, const tiling *tiled, const ir_mesh *mesh);

#endif
