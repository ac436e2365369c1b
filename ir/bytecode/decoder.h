/* Bytecode is read by spelling it as MLIR's generic text, which the text's reader then imports. So
 * nothing here knows what an op means. A constant's elements stay where they are, and the text
 * refers to them. All of it is in the container's arena. */
#ifndef WEFT_IR_BYTECODE_DECODER_H
#define WEFT_IR_BYTECODE_DECODER_H

#include "ir/bytecode/container.h"
#include "support/text.h"

/* How a function from jax.export is called, which is not how its module's main is. */
typedef struct {
    int platform;    /* main's first argument, or -1 if it takes no such index */
    int token_count; /* that main takes next, and gives first */
    /* For each of the function's arguments: NULL if main takes it, and otherwise its type. */
    LIST(const char *) dropped;
} export_signature;

typedef struct {
    container file;
    text out, aliases; /* the module, and its locations */
    size_t room;       /* bytes of text that may still be made, since shared entries multiply */
    int alias_count;
    int entry_depth;
    LIST(size_t) line_offsets;         /* of the op that each line of `out` spells */
    const export_signature *signature; /* NULL for bare bytecode */
} decoder;

/* The codes of the entries that are looked into, and not only spelled. */
enum { VHLO_ARRAY = 1, VHLO_INTEGER = 9, VHLO_STRING = 14, VHLO_TENSOR = 15, VHLO_TYPE = 17 };
enum { VHLO_FUNCTION_TYPE = 8, VHLO_TENSOR_TYPE = 20 };
enum { BUILTIN_DENSE = 18, BUILTIN_TENSOR_TYPE = 13 };

/* output.c. These raise when the room is spent. */
void spend_room(decoder *state, size_t bytes);
void put_span(decoder *state, text *out, span piece);
void put(decoder *state, text *out, const char *string);
void put_number(decoder *state, text *out, int64_t number);

/* numbers.c. These read their fields from `in`, where all but the first start with a type. */
void put_double(decoder *state, text *out, byte_range *in);
void put_typed_number(decoder *state, text *out, byte_range *in);
void put_array(decoder *state, text *out, byte_range *in);
void put_dense(decoder *state, text *out, byte_range *in);

/* Any attribute, but an integer as 1 and a vector as [1, 2]. */
void put_plain(decoder *state, text *out, entry *attribute);
void put_constant(decoder *state, text *out, entry *attribute); /* as a reference to its bytes */

/* entries.c. A spelling is followed by a zero byte. */
span spell_attribute(decoder *state, entry *attribute);
span spell_type(decoder *state, entry *type);
void put_symbols(decoder *state, text *out, entry *attribute); /* @"f", or a list of them */

/* Whether the entry has that code in that dialect. If so, `fields` is what follows the code. */
bool has_code(const entry *item, dialect_kind owner, uint64_t code, byte_range *fields);

/* VHLO writes every attribute of an op, and these stand for one that is left out. */
bool is_left_out(decoder *state, entry *attribute);

/* What follows the code of an array or a function's type; raises if the entry is anything else. */
byte_range open_array(const entry *attribute);
byte_range open_function_type(decoder *state, const entry *attribute);

/* locations.c. These write " loc(...)" after an op or an argument, if there is anything to say. */
void put_location(decoder *state, entry *location);
void put_argument_name(decoder *state, entry *location);

/* properties.c: the attributes that belong to an op, which are stored without names. */
typedef enum { ROLE_OP, ROLE_FUNCTION, ROLE_CAST, ROLE_CALL, ROLE_RETURN } op_role;

typedef struct {
    const char *name;       /* with its version */
    const char *properties; /* their names, in the stored order: see properties.c */
    const char *structure;  /* what opens the attribute that holds some of them as fields */
    op_role role;
} op_encoding;

const op_encoding *find_encoding(const op_name *name); /* NULL if the table lacks it */
void put_properties(decoder *state, const op_encoding *encoding, byte_range in);

/* ops.c: fills in `out`, `aliases` and `line_offsets`. */
void spell_module(decoder *state);

/* exported.c: the flatbuffer of jax.export. Opening one gives its bytecode. */
bool is_export(const void *data, size_t size);
byte_range open_export(arena *memory, byte_range bytes, export_signature *signature);

#endif
