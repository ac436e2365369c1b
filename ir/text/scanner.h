/* MLIR's tokens and types, read straight from the source. Everything skips spaces and comments
 * first. An error is raised without a location: ir_read adds where the cursor stopped. */
#ifndef WEFT_IR_TEXT_SCANNER_H
#define WEFT_IR_TEXT_SCANNER_H

#include "ir/text/text.h"
#include "support/hash.h"

#include <string.h>

/* Part of the source. */
typedef struct {
    const char *at;
    int size;
} span;

/* The arguments for "%.*s", cut to a length that suits a message. */
#define SHOWN(piece) ((piece).size < 100 ? (piece).size : 100), (piece).at

static inline bool span_is(span piece, const char *word) {
    return piece.size && (size_t)piece.size == strlen(word) &&
           !memcmp(piece.at, word, strlen(word));
}

/* Something well formed that Weft does not run. Reading goes on past it, to list them all. */
typedef struct {
    const char *message; /* "what it is; the remedy" */
    const char *position;
    ir_location python_line; /* if known */
} refusal;

typedef struct {
    arena *memory;  /* the module's */
    arena *scratch; /* released when reading ends */
    const char *file, *start, *cursor, *end;
    const char *counted, *line_start; /* how far lines have been counted, and the last one found */
    int line;
    table types;    /* by their spelling */
    table symbolic; /* the bits of symbolic_axes, by the address of a type's dims */
    LIST(refusal) refusals;
    const ir_stored_bytes *binary; /* may be NULL */
    table constants;               /* by their place in it */
    const table *literals;         /* NULL, or those that an earlier reading decoded */
} scanner;

/* With a binary, the location is its file alone, and the offset is that of the op in it. */
ir_location scan_location(scanner *in, const char *position);
size_t scan_binary_offset(scanner *in, const char *position);

_Noreturn void scan_fail(scanner *in, const char *position, wf_status status, const char *format,
                         ...) PRINTF_LIKE(4, 5);
/* Notes a refusal, and returns. The caller goes on with a stand-in for what was refused. */
void scan_refuse(scanner *in, const char *position, const char *format, ...) PRINTF_LIKE(3, 4);
void scan_note_refusal(scanner *in, refusal noted);

_Noreturn void scan_fail_expecting(scanner *in, const char *what);

/* The next character, or 0 at the end, and where it is. */
char scan_peek(scanner *in);
const char *scan_position(scanner *in);

/* A token that ends in a letter or a digit matches only a whole word. */
bool scan_accept(scanner *in, const char *token);
void scan_expect(scanner *in, const char *token);

/* Steps through a list with commas whose opening bracket has been read:
 *     for (int i = 0; scan_more(in, i, "]"); i++) read_item(in); */
bool scan_more(scanner *in, int items_read, const char *closing);

bool scan_at_word(scanner *in);
bool scan_at_number(scanner *in);
span scan_word(scanner *in);
span scan_name(scanner *in, char sigil); /* %x, @x, @"x", #x or ^x, without the sigil */
span scan_quoted(scanner *in);           /* what is between the quotes, escapes and all */
span scan_word_or_quoted(scanner *in);
span scan_string(scanner *in, arena *memory); /* unescaped, and followed by a zero byte */
int64_t scan_integer(scanner *in);
uint64_t scan_magnitude(scanner *in); /* decimal or hexadecimal, with no sign */
/* -1 for any other character. It has no branch, which random digits would mispredict. */
static inline int hex_digit_value(char digit) {
    unsigned decimal = (unsigned)(digit - '0'), letter = (unsigned)((digit | 0x20) - 'a');
    return (decimal < 10) * (int)(decimal + 1) + (letter < 6) * (int)(letter + 11) - 1;
}

/* Skip a bracket and all up to its partner, and any attribute's value up to its type. */
void scan_skip_brackets(scanner *in);
void scan_skip_value(scanner *in);

/* A token is an empty bool array, as it is to JAX. The type's address tells the two apart. */
extern const ir_type token_type;

typedef struct {
    ir_type type; /* what scan_type gives for it */
    LIST(const ir_type *) items;
    int leaf_count; /* of the tensors and tokens in it, at any depth */
} tuple_type;

const tuple_type *as_tuple(const ir_type *type); /* NULL for any other type */

/* Refuses all but tokens, tuples and ranked tensors of our element types. The result lasts as long
 * as the module's arena. */
const ir_type *scan_type(scanner *in);

/* A bit for each size that was written as "?". The type itself has 1 there. */
unsigned symbolic_axes(const scanner *in, ir_type type);

#endif
