/* What the three parts of the PTX reader share: tokens.c, operands.c and directives.c. */
#ifndef STANDIN_PTX_READER_H
#define STANDIN_PTX_READER_H

#include "ptx/instruction.h"

#include <setjmp.h>

/* A word, a directive, a number, a string or one punctuation mark. Empty at the end. */
typedef struct {
    const char *start;
    size_t length;
} token;

/* The arguments of "%.*s". */
#define SHOW(t) (int)(t).length, (t).start

/* A register, a numbered range of them, or a variable. */
typedef struct {
    token name;
    const ptx_type *type; /* NULL for a variable */
    uint32_t slot, range;
    ptx_space space;
    uint64_t address;
    size_t bytes, alignment; /* dynamic shared memory has no bytes */
    size_t placed_in; /* shared memory has an address in each kernel: the last one's number */
} symbol;

typedef struct {
    token name;
    size_t instruction;
} label;

typedef struct {
    const char *rest;
    token next;
    int line;
    jmp_buf on_failure;
    CUresult failure;
    char *log;
    size_t log_size;

    ptx_target target;
    int capability, version; /* the text's own */
    ptx_module *module;
    ptx_kernel *kernel;
    ARRAY(symbol) symbols; /* a stack, with the innermost scope on top */
    ARRAY(label) labels, branches;
    ARRAY(uint32_t) dynamic_addresses; /* slots that lack the start of dynamic shared memory */
    size_t dynamic_alignment;
    bool has_prototype;
    uint32_t recent_constants[256]; /* slots, by a hash of their values */
} reader;

_Noreturn void reader_fail(reader *r, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
token reader_take(reader *r);
bool token_is(token t, const char *text);
bool reader_accept(reader *r, const char *text);
void reader_expect(reader *r, const char *text);
token reader_name(reader *r);
/* A literal, with its sign, as the bits of `type`. */
uint64_t reader_literal(reader *r, const ptx_type *type);
uint64_t reader_integer(reader *r);

/* Reads what follows the opcode, up to the semicolon, and adds the instruction to the kernel. */
void read_instruction(reader *r, token opcode, ptx_instruction instruction);
uint32_t read_predicate(reader *r);

/* calls.c: what follows ".extern .func", and the name in a call. */
void read_prototype(reader *r);
void read_callee(reader *r);

/* Reserves room at the end of a space that holds `*used` bytes, and gives the offset. */
static inline size_t place_variable(size_t *used, const symbol *variable) {
    size_t offset = (*used + variable->alignment - 1) / variable->alignment * variable->alignment;
    *used = offset + variable->bytes;
    return offset;
}

#endif
