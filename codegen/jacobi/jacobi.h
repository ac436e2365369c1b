/* eigh and the SVD of small matrices, by Jacobi's rotations. Every matrix goes through the same
 * steps, so a vector's lanes, or a block's teams of threads, each take one of a batch.
 *
 * weft.jacobi takes the parts of [batch, rows, columns], with no fewer rows than columns. It gives
 * what eigh or svd does, with each complex result as its two parts. */
#ifndef WEFT_CODEGEN_JACOBI_JACOBI_H
#define WEFT_CODEGEN_JACOBI_JACOBI_H

#include "codegen/kernel_op.h"

/* The sizes of a node of eigh, svd or weft.jacobi. */
typedef struct {
    bool is_singular; /* an SVD */
    ir_vectors vectors;
    wf_dtype dtype; /* of a part */
    int parts;
    int64_t batch, rows, columns;
    bool has_odd_pitch; /* in the work area, so that a row lies across all banks */
} jacobi_problem;

jacobi_problem jacobi_problem_of(const ir_node *node);

/* Of the work area, for each matrix. */
int64_t jacobi_work_bytes(jacobi_problem problem);

/* Whether the kernel can solve it at all. A target takes those of them that it is quick at. */
bool jacobi_can_solve(jacobi_problem problem);

/* Every target takes these, so that they never need LAPACK. */
enum { JACOBI_TINY_SIDE = 12 };

static inline bool jacobi_is_tiny(jacobi_problem problem) {
    return problem.rows <= JACOBI_TINY_SIDE;
}

/* A target's entry for IR_EIGH or IR_SVD. */
ir_rule jacobi_restate;
demand jacobi_wants(const ir_node *node, int position);

#define JACOBI_ENTRY(replaced, target_accepts, target_emit) \
    {.op = IR_JACOBI,                                       \
     .instead_of = (replaced),                              \
     .accepts = (target_accepts),                           \
     .restate = jacobi_restate,                             \
     .wants = jacobi_wants,                                 \
     .emit = (target_emit)}

/* Threads that share out a matrix's rows. Teams that take the same jumps stand for lanes. */
typedef struct {
    int64_t size;
    k_value *member;                                        /* an i64 */
    k_value *(*combine)(k_op op, k_value *x, int64_t size); /* over the team, for all of it */
    k_value *(*any)(k_value *condition);                    /* over all those teams */
    void (*meet)(kernel *k);
} jacobi_team;

/* Solves one matrix in each lane. `matrix` is their index in the batch, and those outside the
 * evaluator's lane_mask are left out. Number i of lane l is kept at work[i * lanes + l]. `team`
 * is NULL where one thread does it all. */
void emit_jacobi(evaluator *e, jacobi_problem problem, affine matrix, int lanes, k_value *work,
                 const jacobi_team *team);

#endif
