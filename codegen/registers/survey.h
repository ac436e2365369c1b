/* A scalar while is a nest of loops and branches that becomes one function, with its small values
 * in registers. Its survey says whether a loop can be one, and where each of its values then is. */
#ifndef WEFT_CODEGEN_REGISTERS_SURVEY_H
#define WEFT_CODEGEN_REGISTERS_SURVEY_H

#include "codegen/fuse/fusion.h"

typedef enum {
    HOME_NONE,      /* whoever reads it computes the elements that it wants */
    HOME_REGISTERS, /* all its elements are computed, in its turn */
    HOME_ARRAY,     /* a version of a state that is updated in memory */
} value_home;

typedef struct {
    value_home home;
    int array;        /* of a version: which state of the outermost loop it is */
    int generation;   /* of a version: later ones have higher numbers */
    bool is_indexed;  /* read at positions that may be known only at run time */
    bool is_absorbed; /* a product, which its user makes with a multiply-add */
} surveyed_value;

typedef struct {
    arena *memory;
    const fusion *fused;
    const ir_node *loop;
    table values;  /* a surveyed_value, by id */
    table inlined; /* bodies to unroll, and branches to compute whether taken or not */
    /* Instructions, roughly: with arrays in vectors, and with every element on its own. */
    int64_t cost, scalar_cost;
    int64_t largest;   /* elements of a value in registers, or of what is reduced to one */
    int single_floats; /* states of one element */
} loop_survey;

/* In instructions. LLVM takes some 25 microseconds for each, and more in a longer function. */
enum { MOST_LOOP_COST = 4000 };

/* NULL if the loop cannot be a scalar while. */
loop_survey *survey_loop(arena *memory, const fusion *fused, const ir_node *loop);

/* Of a value in the loop. One from outside has no home. */
surveyed_value surveyed(const loop_survey *survey, const ir_value *value);
bool is_inlined(const loop_survey *survey, const ir_region *region);

/* The version of an array that this one was made from. */
const ir_value *previous_version(const ir_value *version);

/* The operand of an addition, a subtraction or a sum that is a product for it to absorb, or -1. */
int absorbed_operand(const fusion *fused, const ir_node *node);

/* How many elements share a register and an instruction. */
int lanes_of_type(const codegen_target *target, wf_dtype dtype);
bool fits_registers(const codegen_target *target, const ir_value *value);

bool fits_scattering(const codegen_target *target, const ir_node *scatter);

/* The most elements of a reduction's operand, which need not fit in registers. */
int64_t most_reduced_elements(const codegen_target *target, wf_dtype dtype);

#endif
