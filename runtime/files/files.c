/* Files and folders. */
#include "runtime/files/files.h"

#include "support/error.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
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

bool file_write_all(int file, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t written = write(file, (const char *)data + done, size - done);
        if (written < 0 && errno == EINTR) continue;
        if (written < 0) return false;
        done += (size_t)written;
    }
    return true;
}

/* Some file systems cannot flush a folder, and say so with EINVAL. */
wf_status file_flush(int file, const char *path) {
    return fsync(file) && errno != EINVAL ? file_error("flush", path) : WF_OK;
}

void file_copy_permissions(int file, const struct stat *old) {
    bool has_group =
        !fchown(file, old->st_uid, old->st_gid) || !fchown(file, (uid_t)-1, old->st_gid);
    mode_t mode = old->st_mode & ACCESSPERMS;
    if (!has_group)
        mode &= ~(mode_t)S_IRWXG | (mode & S_IRWXO) << 3; /* ours gets no more than anyone */
    fchmod(file, mode);
}
