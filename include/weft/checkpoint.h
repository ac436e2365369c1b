/* Arrays in a folder, to be loaded on any mesh by any number of processes.
 *
 * `groups` names them as in wf_jit_set_groups, "params=40,step", and `arrays` has a list for each
 * group, as in wf_jit_update. In a cluster every process makes these calls, and all see the folder.
 */
#ifndef WEFT_CHECKPOINT_H
#define WEFT_CHECKPOINT_H

#include "weft/mesh.h"

/* Replaces the checkpoint in `folder`, which is made if need be. Each process writes its own
 * blocks. A failure or a crash leaves the checkpoint that was there. If a `manifest` or a `save-N`
 * there is not Weft's it fails with WF_ERROR_IO, or WF_ERROR_UNSUPPORTED for another version, names
 * the file and changes nothing. */
WF_API wf_status wf_checkpoint_save(wf_context *context, const char *folder, const char *groups,
                                    wf_array **const *arrays);

typedef struct wf_saving wf_saving;

/* The same save, written by a thread while the caller goes on. It returns once this process's
 * blocks are copied to host memory, so the arrays may then be donated or released. NULL on failure.
 * Every save that has started must be finished, before the next into that folder. */
WF_API wf_saving *wf_checkpoint_start(wf_context *context, const char *folder, const char *groups,
                                      wf_array **const *arrays);

/* 1 if no process is still writing, so that finishing is quick; 0 if one is; -1 on failure. */
WF_API int wf_checkpoint_is_written(const wf_saving *save);

/* Waits for the save, frees it, and returns what wf_checkpoint_save would have. In a cluster, this
 * is when it replaces the old checkpoint; it fails if the job has regrouped since the start. */
WF_API wf_status wf_checkpoint_finish(wf_saving *save);

/* Fills the lists with new references, or with NULL after a failure; groups that are not named are
 * not read. `specs` is as in wf_jit_set_shardings, and an array with none is replicated. If it and
 * `mesh` are both NULL the arrays are whole, on the default device. No checkpoint is WF_ERROR_IO,
 * and a damaged one is WF_ERROR_PARSE, with the file's name. During a save it gives the old
 * checkpoint or the new, the same on every process. */
WF_API wf_status wf_checkpoint_load(wf_context *context, const char *folder, const char *groups,
                                    wf_array **const *arrays, wf_mesh *mesh, const char *specs);

/* 0 if there is no checkpoint in `folder`, 1 if there is one, even one that will not load, and -1
 * with the error set if that cannot be told. Every process gets the same answer. Only 0 makes it
 * safe to start afresh. */
WF_API int wf_checkpoint_exists(wf_context *context, const char *folder);

#endif
