/* Factorisations and solves of matrices that fit in shared memory. A team of threads takes each
 * matrix of the batch, a column at a time: one thread for a tiny matrix, and up to a block.
 *
 * On a GPU the operands and results of weft.panels are whole [batch, rows, columns] arrays, each as
 * its one or two parts. */
#ifndef WEFT_CODEGEN_GPU_FACTORS_FACTORS_H
#define WEFT_CODEGEN_GPU_FACTORS_FACTORS_H

#include "codegen/gpu/factors/teams.h"
#include "codegen/kernel/number.h"

/* With each, its operands and its results. The first result is the last operand, worked on. */
typedef enum {
    FACTOR_CHOLESKY, /* a -> factor */
    FACTOR_LU,       /* a -> factors, pivots, permutation */
    FACTOR_QR,       /* a -> factors, scales */
    FACTOR_SOLVE,    /* triangle, sides -> x */
    FACTOR_REFLECT,  /* vectors, scales, x -> x */
} factor_job;

/* The node's attribute. */
typedef struct {
    int64_t job, parts;
    int64_t is_transposed, has_unit_diagonal; /* of a solve's triangle */
    int64_t is_backward;                      /* the last row, or the last reflector, comes first */
} factor_plan;

/* A team's array in shared memory. Its parts lie one after the other. */
typedef struct {
    k_value *start; /* the team's own */
    wf_dtype dtype;
    int parts;
    int64_t rows, columns, pitch;
} team_matrix;

typedef struct {
    kernel *k;
    factor_plan plan;
    int64_t size;               /* in threads, a power of two */
    k_value *member;            /* an i64 */
    team_matrix subject, given; /* what is worked on; and the triangle, or the vectors */
    team_matrix scales, pivots, permutation; /* columns */
} factor_team;

number team_load(team_matrix m, k_value *row, k_value *column);
void team_store(team_matrix m, k_value *row, k_value *column, number x);

/* A barrier for the team, and for the others of its warp. */
void team_barrier(const factor_team *t);

/* Does the job on the arrays in shared memory. */
void emit_factoring(const factor_team *t);

stage_emitter gpu_emit_factors;

#endif
