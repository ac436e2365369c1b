/* How each op's attributes are written. The reader and the printer share the one table. */
#ifndef WEFT_IR_TEXT_SPELLING_H
#define WEFT_IR_TEXT_SPELLING_H

#include "ir/text/syntax.h"

typedef enum {
    FORM_NUMBER,   /* 1 : i64 */
    FORM_INT32,    /* 1 : i32; in the pretty form, a part of e5m10 */
    FORM_FLAG,     /* true */
    FORM_PROMISE,  /* true; false is as if it were left out */
    FORM_ENUM,     /* #stablehlo<fft_type FFT> */
    FORM_ARRAY,    /* array<i64: 1, 2> */
    FORM_FLAGS,    /* array<i1: true, false> */
    FORM_RANGES,   /* an array; in the pretty form, a part of [start:limit:stride, ...] */
    FORM_PAIRED,   /* [0, 1]; in the pretty form, a side of [0, 1] x [1, 2] */
    FORM_PADDING,  /* a column of dense<[[low, high], ...]> */
    FORM_LAYOUT,   /* a part of [b, 0, f]x[0, i, o]->[b, 0, f] */
    FORM_ALGORITHM /* whether #stablehlo.dot_algorithm<...> asks for one tf32 product */
} attribute_form;

/* What an attribute that is left out means. A list has an item for each dimension of a window. */
typedef enum { ABSENT_ERROR, ABSENT_EMPTY, ABSENT_ZERO, ABSENT_ONE, ABSENT_LAST } attribute_default;

typedef struct {
    const char *name;
    const char *pretty; /* "" if it is a value alone; NULL if the op has only the generic form */
    attribute_form form;
    attribute_default absent;
    int part;                 /* of a value that several attributes share */
    const char *const *words; /* an enum's name, then its cases, then NULL */
} attribute_spelling;

typedef struct {
    attribute_spelling at[CONVOLUTION_ATTRS]; /* by the positions in ops.h */
    const char *structure;                    /* the generic form holds the first few inside this */
    int fields;
} op_spelling;

/* By ir_op or import_kind. An imported op has as many attributes as have names here. */
extern const op_spelling op_spellings[IMPORT_KIND_LIMIT];

/* The op's attributes by position, with the defaults written out, in the scratch arena. */
ir_ints *read_attributes(scanner *in, const syntax_op *op);

/* In the scratch arena; NULL if the dot names none. */
const dot_algorithm *read_dot_algorithm(scanner *in, const syntax_op *op);

/* A number, a flag, or lists of them in any spelling, flattened. */
ir_ints read_integers(scanner *in);
const ir_ints *read_one_integer(scanner *in); /* as the only attribute of a request */

/* Raises on an attribute that nothing has read, unless it cannot change a result. */
void refuse_unread_attributes(scanner *in, const syntax_op *op);

/* These follow the operands; in the generic form, each item starts with ", ". */
bool has_pretty_attributes(const ir_node *node);
void print_pretty_attributes(text *out, const ir_node *node);
void print_generic_attributes(text *out, const ir_node *node);

void print_integers(text *out, ir_ints list);                 /* 1, 2, 3 */
void print_string(text *out, const char *bytes, size_t size); /* quoted and escaped */
const char *symbol_name(arena *memory, const char *name);     /* @name, quoted if need be */

/* dense<[[...], ...]> : tensor<..xi64>, in rows of `width`. */
void print_matrix(text *out, ir_ints items, int64_t width);

#endif
