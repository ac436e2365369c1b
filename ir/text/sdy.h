/* Meshes and shardings in Shardy's syntax, and the groups that collectives join. */
#ifndef WEFT_IR_TEXT_SDY_H
#define WEFT_IR_TEXT_SDY_H

#include "ir/text/syntax.h"

/* <["x"=2, "y"=4], device_ids=[...]> */
const ir_mesh *read_mesh(scanner *in, span name);

/* Notes that an op or a port names the mesh, and returns it. */
const ir_mesh *use_mesh(syntax_module *source, const ir_mesh *mesh);

/* What to give read_sharding. A token's sharding is written with no dimension, and has one here. */
enum { TOKEN_RANK = -1 };

static inline int sharded_rank(const ir_type *type) {
    return type == &token_type ? TOKEN_RANK : type->rank;
}

/* <@mesh, [{"x"}, {?}]>, for an array of that rank. NULL on a mesh without axes, which is how JAX
 * says nothing. */
const ir_sharding *read_sharding(syntax_module *source, int rank);

/* [<...>, ...], with one for each of the op's results. */
const ir_sharding **read_result_shardings(syntax_module *source, const syntax_op *op);

/* One with no operand and no result names no mesh, and takes `mesh`, which may be NULL. */
const ir_spmd *read_manual_computation(syntax_module *source, const syntax_op *op,
                                       const ir_mesh *mesh);

/* What a propagation barrier lets through, as Shardy numbers and spells it. */
enum { ALLOWS_NONE, ALLOWS_FORWARD, ALLOWS_BACKWARD };
static const char *const propagation_directions[] = {"NONE", "FORWARD", "BACKWARD"};

/* That of a constraint. NULL if there is no mesh, and so nothing to propagate. */
const ir_spmd *read_propagation_barrier(syntax_module *source, const syntax_op *op);

/* A collective's replica_groups, as rows of `size` partitions. */
ir_ints read_group_rows(syntax_module *source, const ir_mesh *mesh, int64_t *size);
void check_group_span(const ir_spmd *spmd, int64_t devices);

/* Fills in a permute's spmd and pairs, from pairs of partitions. */
void permute_between(scanner *in, const ir_mesh *mesh, ir_ints pairs, ir_request *request);

/* Fills in the request's spmd, and a permute's pairs. `mesh` is the one in force, or NULL. */
void read_collective(syntax_module *source, const syntax_op *op, const ir_mesh *mesh,
                     ir_request *request);

/* The meshes that have been printed, each under a name of its own. Starts as {.memory = arena}. */
typedef struct {
    arena *memory;
    LIST(const ir_mesh *) meshes;
    LIST(const char *) names;
} mesh_names;

const char *name_mesh(mesh_names *names, const ir_mesh *mesh); /* with its @ */
void print_meshes(text *out, const mesh_names *names);
void print_axes(text *out, const ir_mesh *mesh, ir_axes axes); /* "x", "y":(1)2 */
void print_sharding(text *out, mesh_names *names, const ir_sharding *sharding);
void print_shardings(text *out, mesh_names *names, const ir_sharding *const *shardings, int count);

/* Each item starts with ", ". */
void print_collective_attributes(text *out, const ir_node *node, int channel);

#endif
