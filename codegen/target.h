/* What code is generated for: data, and a few functions. The rest of the code generator asks a
 * target for a capability, a cost or a kernel, and never which target it is. */
#ifndef WEFT_CODEGEN_TARGET_H
#define WEFT_CODEGEN_TARGET_H

#include "codegen/costs.h"
#include "program/isa.h"
#include "support/hash.h"
#include "weft/base.h"

#include <stdbool.h>

typedef enum {
    /* The kernel IR's optional ops. */
    HAS_FMA = 1 << 0,
    HAS_ROUNDING = 1 << 1,       /* K_FLOOR, K_CEIL and K_ROUND_EVEN */
    HAS_F16_CONVERSION = 1 << 2, /* K_CONVERT between f16 and f32 */
    HAS_SCALE = 1 << 3,
    HAS_RSQRT_14 = 1 << 4,
    HAS_NAN_MAXIMUM = 1 << 29,     /* of f32, in one instruction */
    HAS_BF16_CONVERSION = 1 << 24, /* K_TO_BF16 */
    HAS_ASYNC_COPIES = 1 << 25,    /* from global to shared memory */
    HAS_FREE_BORDERS = 1 << 26,    /* a contraction reads zero padding as quickly as elements */
    HAS_BLAS = 1 << 27,            /* a library is there to take plain products */
    HAS_PAIRED_FMA = 1 << 28,      /* K_FMA on an even number of lanes of f16 or bf16 */
    /* What is cheap. */
    HAS_SIMD = 1 << 5,            /* a vector's lanes share a register, and an instruction's time */
    HAS_FULL_SHUFFLES = 1 << 6,   /* any lanes of two registers, in one instruction */
    HAS_TERNARY_LOGIC = 1 << 7,   /* any bitwise function of three registers, likewise */
    HAS_LANE_DIVISION = 1 << 8,   /* integers divide as quickly in a vector as alone */
    HAS_WORD_MASKS = 1 << 9,      /* masked accesses of elements of 4 and 8 bytes */
    HAS_MASK_REGISTERS = 1 << 10, /* masked accesses of any element, at no cost */
    /* How code is called. */
    HAS_ALIGNED_BUFFERS = 1 << 11, /* each starts at a multiple of vector_bytes */
    HAS_MANY_OBJECTS = 1 << 12,    /* a program's functions may be spread over several */
    HAS_BYTE_SHUFFLES = 1 << 13,   /* full shuffles of bytes too */
    HAS_OWN_MEMORY = 1 << 30,      /* apart from the host's, which its kernels reach more slowly */
} target_capability;

/* Adds the product of [m, k] and [k, n] factors of type `in` to [m, n] sums of type `out`. Each sum
 * of i16 is kept as two, which share a word, and must not overflow. */
typedef struct {
    wf_dtype in, out;
    int m, n, k;
    int packing; /* how many neighbours along k share the room of one sum in a register */
    int kept_mantissa_bits; /* to which it cuts its factors, as tf32 does to 10; 0 if it does not */
    int mixes_signs;        /* 1 if the first factor is unsigned and only the second is `in`; or
                               EITHER_SIGN */
} matrix_instruction;

enum { EITHER_SIGN = 2 }; /* for each factor */

enum { MOST_MATRIX_INSTRUCTIONS = 12 };

typedef struct kernel_op kernel_op;             /* in kernel_op.h */
typedef struct target_schedule target_schedule; /* in schedule.h */
typedef struct llvm_isa llvm_isa;               /* in llvm/isa.h */

typedef struct codegen_target {
    /* Plain data with no padding, which target_hash covers. */
    program_isa isa;       /* the architecture's own feature bits, which a program keeps */
    char name[16];         /* LLVM's, of the least processor that runs the code */
    char tuned_for[39];    /* LLVM's name for the processor whose timings it should assume */
    bool sanitize;         /* generated code checks its accesses with AddressSanitizer */
    uint64_t capabilities; /* of target_capability */
    int vector_bytes;      /* of a register, or of a thread's widest access */
    int vector_registers;  /* how many there are */
    target_costs costs;
    /* The best first, up to one whose m is 0. */
    matrix_instruction matrix_instructions[MOST_MATRIX_INSTRUCTIONS];

    /* Code. In one build of the library it follows from the data above. */
    const target_schedule *schedule;
    const kernel_op *const *kernel_ops; /* up to a NULL */
    const llvm_isa *llvm;
    const char *assembly_ending; /* of a file's name */
    /* NULL, or adds the instructions of a CPU's matrix unit, if the system allows its use. Asking
     * changes the whole process, so it is left until a program has products that could gain. */
    void (*add_matrix_unit)(struct codegen_target *target);
} codegen_target;

static inline bool target_has(const codegen_target *target, target_capability capability) {
    return target->capabilities & capability;
}

/* The best one for those types, or NULL. `may_cut` admits those that cut their factors short. */
const matrix_instruction *target_matrix_instruction(const codegen_target *target, wf_dtype in,
                                                    wf_dtype out, bool may_cut);
/* The best one that multiplies elements of those two types exactly, in less room than its sums
 * take; or NULL. */
const matrix_instruction *target_narrow_instruction(const codegen_target *target, wf_dtype left,
                                                    wf_dtype right, wf_dtype out);
/* The same among those of several rows. */
const matrix_instruction *target_unit_instruction(const codegen_target *target, wf_dtype left,
                                                  wf_dtype right, wf_dtype out);
void target_add_matrix_instruction(codegen_target *target, matrix_instruction instruction);

/* Of all in the target that can change generated code, for cache keys. */
hash128 target_hash(const codegen_target *target);

bool target_runs_here(const codegen_target *target);

#endif
