/* GSPMD's annotations, read as Shardy's: mhlo.sharding on ports and ops, and the custom calls
 * @Sharding, @SPMDFullToShardShape and @SPMDShardToFullShape. */
#ifndef WEFT_IR_TEXT_GSPMD_H
#define WEFT_IR_TEXT_GSPMD_H

#include "ir/text/syntax.h"

/* gspmd_regions.c. Runs once the module is parsed: makes a manual computation of each call that
 * stands between the two changes of shape, and gives the module a mesh for its annotations. */
void prepare_gspmd(syntax_module *source);

/* The attributes that give the shardings of a manual computation made so. NULL is replicated. */
struct gspmd_edges {
    const syntax_attributes **operands, **results;
    const syntax_attributes *inside; /* of some value in it, which says what is manual there */
};

/* gspmd.c. Reads an annotation, if there is one, for the choice of the mesh; and then chooses. */
void note_gspmd_sharding(syntax_module *source, const syntax_attributes *attributes);
void add_gspmd_mesh(syntax_module *source);

/* `manual` is the mesh of the manual computation around them, or NULL. What says nothing is NULL,
 * and so is the list if the op has no annotation. */
const ir_sharding *read_gspmd_port(syntax_module *source, const syntax_port *port,
                                   const ir_mesh *manual);
const ir_sharding **read_gspmd_results(syntax_module *source, const syntax_op *op,
                                       const ir_mesh *manual);

/* `mesh` is the one in force, which it must use if it `is_nested`. */
const ir_spmd *read_gspmd_manual(syntax_module *source, const syntax_op *op, const ir_mesh *mesh,
                                 bool is_nested);

#endif
