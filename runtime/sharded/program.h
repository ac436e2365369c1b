/* A partitioned executable on its devices: loading it there, and calling it. */
#ifndef WEFT_RUNTIME_SHARDED_PROGRAM_H
#define WEFT_RUNTIME_SHARDED_PROGRAM_H

#include "runtime/jit/executable.h"
#include "runtime/sharded/array.h"

/* A slot is a device's place among those of a mesh that are in this process. */
typedef struct {
    wf_array **wholes; /* placeholders, with each array's whole type and its layout */
    /* For each array, and each slot of the program's mesh: that device's slot in the array's. */
    const int **slots;
} sharded_ports;

/* Partition p is position p of `mesh`. */
typedef struct sharded_program {
    wf_mesh *mesh;
    sharded_ports arguments, results;
    bool has_unreduced_port;
    loaded_program **loaded; /* for each slot, and then NULL */
    hash128 subject;         /* of the program and the mesh, if that spans processes */
    const char *what;        /* "call step(f32[8,4], ...)" */
} sharded_program;

/* load.c */

/* For a partitioned module, in place of loading on the signature's device. Raises. */
void sharded_load(wf_executable *executable);
void sharded_unload(wf_executable *executable);

/* call.c */

/* As executable_call. The timings are those of the first local device. */
wf_status sharded_call(const wf_executable *executable, wf_array *const *in, wf_array **out,
                       step_timing *timings);

/* The same on each device's own arrays, which have been checked. The lists are by position. */
wf_status sharded_call_shards(const wf_executable *executable, wf_array *const *const *in,
                              wf_array **const *out);

/* Tells other processes that wait to make a call on `mesh`, which may be NULL, that this one has
 * failed with the thread's last error, and returns its status. */
wf_status sharded_refuse_call(const wf_mesh *mesh);

/* The array itself if it lies where the executable wants that argument, or else a copy that does.
 * Either way it is a new reference. */
wf_array *sharded_place(const wf_executable *executable, int index, wf_array *array);

#endif
