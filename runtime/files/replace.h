/* Replacing files whole; docs/command.md has what users may rely on. Nothing here raises. */
#ifndef WEFT_RUNTIME_FILES_REPLACE_H
#define WEFT_RUNTIME_FILES_REPLACE_H

#include "weft/base.h"

/* Keeps the file's mode and follows its links. A device or a pipe is written into. */
wf_status file_write(const char *path, const void *data, size_t size);

/* For a file that only this user may touch. Whatever has the name is replaced, a link too. */
wf_status file_write_private(const char *path, const void *data, size_t size);

/* Files that belong together, so that new ones never stand beside old ones. Starts as {0}. */
typedef struct {
    struct file_draft *drafts;
    int count;
} file_set;

/* As file_write, but the file keeps its old contents until the set is finished. */
wf_status file_set_add(file_set *set, const char *path, const void *data, size_t size);

/* Ends every set. Replaces all the files if `status` is WF_OK, and after any failure none. */
wf_status file_set_finish(file_set *set, wf_status status);

#endif
