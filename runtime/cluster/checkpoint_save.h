/* A save, in the parts that wf_checkpoint_save and wf_checkpoint_start put together. */
#ifndef WEFT_RUNTIME_CLUSTER_CHECKPOINT_SAVE_H
#define WEFT_RUNTIME_CLUSTER_CHECKPOINT_SAVE_H

#include "weft/checkpoint.h"

#include <stdbool.h>

typedef struct saving saving;

/* With the other processes: checks the arrays, and makes a folder for the pieces. If `copies`, this
 * process's pieces are copied to the host, and the arrays are not used again. NULL with the error
 * set on failure. */
saving *saving_begin(wf_context *context, const char *folder, const char *groups,
                     wf_array **const *arrays, bool copies);

/* Writes this process's pieces. After copies it uses neither devices nor the link to others. */
wf_status saving_write(saving *job);

/* With the other processes: commits the save if `written` is WF_OK for all. It frees the job. */
wf_status saving_end(saving *job, wf_status written);

/* Frees it, and removes what rank 0 has not committed, with no word to the others. */
void saving_drop(saving *job);

#endif
