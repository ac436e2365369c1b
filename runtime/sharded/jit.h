/* What a jit does differently on a mesh: its signature, its ports, its executables and its calls.
 */
#ifndef WEFT_RUNTIME_SHARDED_JIT_H
#define WEFT_RUNTIME_SHARDED_JIT_H

#include "runtime/jit/jit.h"
#include "runtime/sharded/array.h"

/* jit.c */

/* Gives a jit that has just been read from a sharded text its default mesh, if there are enough
 * devices. Raises. */
void sharded_jit_read(wf_jit *jit);

/* Waits for any compile in the background. */
void sharded_jit_settle(wf_jit *jit);

/* The layout of an argument as far as it selects the executable: NULL if the argument is not
 * sharded or the jit says how it must be. The signature has a mesh. */
const layout *sharded_key_layout(const signature *key, int index);

/* Gives the source module's ports the shardings that the jit and the arguments ask for. Raises. */
void sharded_annotate(ir_module *module, const signature *key);

/* plan.c */

typedef struct {
    wf_array **wholes; /* placeholders, with each array's whole type and its layout */
    const int *
        *slots; /* for each array, and each of the call's local devices: which shard it has */
} sharded_ports;

/* How a partitioned executable meets the devices. Partition p is position p of `mesh`. */
typedef struct sharded_plan {
    wf_mesh *mesh;
    sharded_ports arguments, results;
    loaded_program **loaded; /* for each local device, and then NULL */
    hash128 subject;         /* of the program and the mesh, if that spans processes */
    const char *what;        /* "call step(f32[8,4], ...)" */
} sharded_plan;

/* For a partitioned module, in place of loading on the signature's device. Raises. */
void sharded_load(wf_executable *executable);
void sharded_unload(wf_executable *executable);

/* call.c */

/* As executable_call. The timings are those of the first local device. */
wf_status sharded_call(const wf_executable *executable, const signature *key, wf_array **out,
                       step_timing *timings);

/* Tells other processes that wait to make a call on `mesh`, which may be NULL, that this one has
 * failed with the thread's last error, and returns its status. */
wf_status sharded_refuse_call(const wf_mesh *mesh);

/* The array itself if it lies where the executable wants that argument, or else a copy that does.
 * Either way it is a new reference. */
wf_array *sharded_place(const wf_executable *executable, int index, wf_array *array);

#endif
