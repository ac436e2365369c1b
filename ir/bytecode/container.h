/* MLIR's bytecode as a container: its numbers, its sections and the tables that ops refer to.
 * Every read is checked against its section's end, and every count against the bytes left. */
#ifndef WEFT_IR_BYTECODE_CONTAINER_H
#define WEFT_IR_BYTECODE_CONTAINER_H

#include "ir/text/scanner.h"
#include "support/integer.h"

#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789.$"

/* Bytes still to be read. */
typedef struct {
    const unsigned char *at, *end;
    const unsigned char *origin; /* of the whole file, from which errors count */
} byte_range;

typedef enum {
    DIALECT_BUILTIN,
    DIALECT_VHLO,
    DIALECT_SDY,
    DIALECT_STABLEHLO,
    DIALECT_OTHER
} dialect_kind;

typedef struct {
    span name;
    dialect_kind kind;
} dialect;

typedef struct {
    const dialect *dialect;
    span name; /* without the dialect's */
} op_name;

/* An attribute or a type. It is decoded when it is first wanted. */
typedef struct {
    const dialect *dialect;
    byte_range bytes;
    bool is_encoded; /* else the bytes are its text */
    span spelling;   /* once it is known */
    bool is_visited; /* as a location */
    int alias;       /* of a visited location, from 1; 0 if it names no file */
} entry;

typedef struct {
    entry *at;
    int count;
} entry_table;

typedef struct {
    arena *memory;
    LIST(span) strings;
    LIST(op_name) op_names;
    LIST(byte_range) properties;
    entry_table attributes, types;
    byte_range ops;
    /* The producer's version of StableHLO, as "1.2.3", and whether that is past STABLEHLO_MINOR. */
    const char *version;
    bool is_newer;
} container;

bool is_bytecode(const void *data, size_t size);
void open_container(container *file, byte_range bytes);

static inline size_t bytes_left(const byte_range *in) {
    return (size_t)(in->end - in->at);
}

static inline size_t byte_offset(const byte_range *in) {
    return (size_t)(in->at - in->origin);
}

_Noreturn void fail_damaged(const byte_range *in, const char *format, ...) PRINTF_LIKE(2, 3);

unsigned take_byte(byte_range *in);
byte_range take_bytes(byte_range *in, uint64_t size);
byte_range take_blob(byte_range *in); /* its size comes first */
uint64_t take_number(byte_range *in);
int64_t take_signed(byte_range *in);
uint64_t take_flagged(byte_range *in, bool *flag); /* the lowest bit is the flag */
byte_range take_section(byte_range *in, unsigned *id);

/* How many items follow, each of a byte or more. */
int check_count(const byte_range *in, uint64_t count);
int take_count(byte_range *in);

/* `what` names the table, which has `count` items. */
int check_index(const byte_range *in, uint64_t index, int count, const char *what);
span take_string(const container *file, byte_range *in);
entry *take_attribute(const container *file, byte_range *in);
entry *take_optional_attribute(const container *file, byte_range *in); /* may be NULL */
entry *take_type(const container *file, byte_range *in);

#endif
