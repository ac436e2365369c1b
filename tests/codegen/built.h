/* A program built as IR, whose arguments may have any type, run beside the interpreter. */
#ifndef WEFT_TESTS_CODEGEN_BUILT_H
#define WEFT_TESTS_CODEGEN_BUILT_H

#include "codegen/target.h"
#include "ir/builder.h"

/* Adds the parameters, and gives the one result. */
typedef ir_value *program_builder(ir_builder *b, const void *user);

typedef struct {
    program_builder *build;
    const void *user;
    const char *target;
    const char *stage, *sign;                    /* the dump of that stage must have this in it */
    void (*change)(codegen_target *);            /* or NULL */
    void (*spoil)(int argument, void *elements); /* or NULL */
    const char *absent;                          /* from that dump; or NULL */
} built;

/* Integer arguments take any bits. Floats are small whole numbers, so that sums are exact. A NaN
 * matches any other, and a zero one of either sign. */
void assert_built_right(built test);

#endif
