/* Files and folders. */
#include "runtime/files/files.h"

#include "rt/lock.h"
#include "support/error.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

wf_status file_error(const char *verb, const char *path) {
    char words[128];
    return error_set(WF_ERROR_IO, "cannot %s %s: %s", verb, path,
                     strerror_r(errno, words, sizeof words));
}

wf_status folder_create(const char *path, mode_t mode) {
    char prefix[PATH_MAX];
    size_t size = strlen(path);
    if (size >= sizeof prefix) return errno = ENAMETOOLONG, file_error("make", path);
    for (size_t end = 1; end <= size; end++) {
        if (end < size && path[end] != '/') continue;
        memcpy(prefix, path, end);
        prefix[end] = 0;
        if (access(prefix, F_OK) && mkdir(prefix, mode) && errno != EEXIST)
            return file_error("make", prefix);
    }
    return WF_OK;
}

static bool write_all(int file, const char *data, size_t size) {
    while (size) {
        ssize_t written = write(file, data, size);
        if (written < 0 && errno == EINTR) continue;
        if (written < 0) return false;
        data += written;
        size -= (size_t)written;
    }
    return true;
}

wf_status file_write(const char *path, const void *data, size_t size, mode_t mode) {
    char temporary[PATH_MAX + 64];
    snprintf(temporary, sizeof temporary, "%s.%d-%" PRIx64 ".tmp", path, (int)gettid(),
             (uint64_t)clock_nanoseconds());
    int file = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (file < 0) return file_error("write", path);
    wf_status status = write_all(file, data, size) ? WF_OK : file_error("write", path);
    if (close(file) && !status) status = file_error("write", path);
    if (!status && rename(temporary, path)) status = file_error("write", path);
    if (status) unlink(temporary);
    return status;
}
