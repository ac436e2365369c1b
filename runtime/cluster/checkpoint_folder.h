/* The folder that a checkpoint is saved into: what in it is ours, and removing only that. */
#ifndef WEFT_RUNTIME_CLUSTER_CHECKPOINT_FOLDER_H
#define WEFT_RUNTIME_CLUSTER_CHECKPOINT_FOLDER_H

#include "runtime/cluster/manifest.h"

#include <dirent.h>

/* Starts as {memory, path}. */
typedef struct {
    arena *memory;
    const char *path;
    DIR *listing;  /* locked against other saves */
    int64_t live;  /* the number of the save that the manifest names, or 0 */
    bool damaged;  /* the manifest is ours, but cannot say which files are */
    table pieces;  /* the names of the live save's files */
    int64_t begun; /* the number of the new save, or 0 */
} checkpoint_folder;

/* Removes what killed saves left, and makes a folder for the new one. Before it changes anything
 * it raises, naming the file, if a save would have to remove or replace what is not ours. A load
 * that holds an earlier save is waited for, up to `patience` seconds. */
void checkpoint_folder_begin(checkpoint_folder *folder, double patience);

/* These do not raise, and do nothing before a `begin`. What cannot be removed stays. */
void checkpoint_folder_remove_old(const checkpoint_folder *folder);
void checkpoint_folder_remove_new(const checkpoint_folder *folder);
void checkpoint_folder_close(checkpoint_folder *folder);

#endif
