/* What a jit does differently on a mesh, up to the point of compiling. */
#ifndef WEFT_RUNTIME_SHARDED_JIT_H
#define WEFT_RUNTIME_SHARDED_JIT_H

#include "runtime/jit/jit.h"
#include "runtime/sharded/array.h"

/* jit.c */

/* Gives a jit that has just been read from a sharded text its default mesh, if there are enough
 * devices. Raises. */
void sharded_jit_read(wf_jit *jit);

/* That neither is NULL, and that they share a context. */
wf_status jit_check_mesh(const wf_jit *jit, const wf_mesh *mesh, const char *function);

/* annotate.c */

/* The layout of an argument as far as it selects the executable: NULL if the argument is not
 * sharded or the jit says how it must be. The signature has a mesh. */
const layout *sharded_key_layout(const signature *key, int index);

/* Gives the source module's ports the shardings that the jit and the arguments ask for. Raises. */
void sharded_annotate(ir_module *module, const signature *key);

/* hints.c */

/* The source module as it is to be run or exported: without its GSPMD attributes, if they are its
 * only shardings and the signature has no mesh for them. Raises. */
ir_module *sharded_or_alone(ir_module *module, const signature *key);

#endif
