/* A CPU's matrix unit, such as AMX, whose registers each hold a square of words. */
#ifndef WEFT_CODEGEN_CPU_PRODUCTS_UNIT_H
#define WEFT_CODEGEN_CPU_PRODUCTS_UNIT_H

#include "codegen/target.h"

enum { UNIT_SIDE = 2 }; /* the most squares of sums each way, which with factors take 8 registers */

/* The number of a K_COMMAND, and its operands. A register is a constant u8. */
typedef enum {
    UNIT_OPEN,
    UNIT_CLOSE,
    UNIT_ZERO, /* register */
    UNIT_LOAD, /* register, buffer, bytes from one row to the next */
    UNIT_STORE,
    UNIT_MULTIPLY_BF16, /* the registers of the sums, and of the left and the right factors */
    UNIT_MULTIPLY_I8_I8,
    UNIT_MULTIPLY_I8_U8,
    UNIT_MULTIPLY_U8_I8,
    UNIT_MULTIPLY_U8_U8,
} unit_command;

static inline bool is_of_unit(const matrix_instruction *instruction) {
    return instruction->m > 1;
}

/* Along the depth. */
static inline int words_at_once(const matrix_instruction *instruction) {
    return instruction->k / instruction->packing;
}

/* For the loads and multiplications of a whole product. */
double unit_cycles(const matrix_instruction *instruction, int64_t m, int64_t n, int64_t depth);

#endif
