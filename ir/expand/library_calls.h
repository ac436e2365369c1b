/* The custom calls by which JAX asks LAPACK, a GPU's libraries or a TPU for linear algebra. An
 * importer hands over what the call says, whatever syntax it was in, and gets the IR's own ops. */
#ifndef WEFT_IR_EXPAND_LIBRARY_CALLS_H
#define WEFT_IR_EXPAND_LIBRARY_CALLS_H

#include "ir/builder.h"

typedef struct {
    const char *name;
    int64_t number; /* a flag is 0 or 1, and a letter is its code */
} call_setting;

typedef struct {
    const char *target;
    const char *configuration;   /* its backend_config, if that is a string; else empty */
    LIST(call_setting) settings; /* the numbers in it, if it is a dictionary */
    const ir_ints *operand_orders, *result_orders; /* as in an ir_call */
} foreign_call;

bool is_library_target(const char *target);

/* The request has the call's operands, and its results' types as the program states them. Whoever
 * imports it compares the results with those. */
ir_values import_library_call(ir_builder *builder, const foreign_call *call,
                              const ir_request *request);

/* The two families: linalg/calls.c and spectral_calls.c. */
bool is_factor_target(const char *target);
ir_values import_factor_call(ir_builder *b, const foreign_call *call, const ir_request *request);
bool is_spectral_target(const char *target);
ir_values import_spectral_call(ir_builder *builder, const foreign_call *call,
                               const ir_request *request);

/* For those. All but the first raise if the setting is absent. */
const call_setting *find_call_setting(const foreign_call *call, const char *name);
int64_t call_number(const foreign_call *call, const char *name);
/* The position in `letters` of a setting that is one of them. */
int call_letter(const foreign_call *call, const char *name, const char *letters);
/* A GPU's libraries have a flag where LAPACK has one of two letters, false and then true. */
bool call_choice(const foreign_call *call, const char *flag, const char *name, const char *letters);

#endif
