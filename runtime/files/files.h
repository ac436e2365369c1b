/* Files and folders. Failures are WF_ERROR_IO, with the path and the system's words. */
#ifndef WEFT_RUNTIME_FILES_FILES_H
#define WEFT_RUNTIME_FILES_FILES_H

#include "weft/base.h"

#include <stdbool.h>
#include <sys/stat.h>

/* "cannot VERB PATH: ...", from errno. */
wf_status file_error(const char *verb, const char *path);

/* With any missing parents. One that exists is fine. */
wf_status folder_create(const char *path, mode_t mode);

/* False with errno set on failure. */
bool file_write_all(int file, const void *data, size_t size);

/* Puts an open file or folder on the disk. */
wf_status file_flush(int file, const char *path);

/* The owner, group and mode of `old`, as far as this user and the file system can give them. */
void file_copy_permissions(int file, const struct stat *old);

#endif
