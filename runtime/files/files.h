/* Files and folders. Failures are WF_ERROR_IO, with the path and the system's words. */
#ifndef WEFT_RUNTIME_FILES_FILES_H
#define WEFT_RUNTIME_FILES_FILES_H

#include "weft/base.h"

#include <sys/types.h>

/* "cannot VERB PATH: ...", from errno. */
wf_status file_error(const char *verb, const char *path);

/* With any missing parents. One that exists is fine. */
wf_status folder_create(const char *path, mode_t mode);

/* Through a temporary file beside it, so that a reader sees the whole or nothing. */
wf_status file_write(const char *path, const void *data, size_t size, mode_t mode);

#endif
