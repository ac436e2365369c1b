/* Replacing files so that a reader, a failure or a kill meets the whole of one or nothing.
 *
 * Contents go into a draft beside the file. A draft has no name while it is written, so a kill
 * leaves nothing. It is called FILE.weft-N.tmp just before it is renamed, or from the start where
 * the file system has no nameless files. Its writer holds a lock on it, so the next writer of FILE
 * knows one that was abandoned, without listing the folder. */
#include "runtime/files/replace.h"

#include "runtime/files/files.h"
#include "support/error.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MOST_LINKS = 40,       /* in a chain, as in Linux */
    MOST_OPEN_DRAFTS = 64, /* in a set; a process may have as few as 1,024 descriptors */
    UNNAMED = -1,
};

typedef struct file_draft {
    struct file_draft *next;
    int file;             /* -1 once closed */
    int slot;             /* the N in its name, or UNNAMED */
    struct stat identity; /* of the draft */
    bool old_is_aside, in_place;
    char target[];
} draft;

typedef struct {
    char text[PATH_MAX + 32];
} file_name;

static file_name draft_name(const char *target, int slot) {
    file_name name;
    snprintf(name.text, sizeof name.text, "%s.weft-%d.tmp", target, slot);
    return name;
}

static file_name aside_name(const char *target) {
    file_name name;
    snprintf(name.text, sizeof name.text, "%s.weft-old.tmp", target);
    return name;
}

static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

static bool is_named(const struct stat *identity, const char *name) {
    struct stat facts;
    return !lstat(name, &facts) && facts.st_dev == identity->st_dev &&
           facts.st_ino == identity->st_ino;
}

static void remove_abandoned_drafts(const char *target) {
    struct stat facts;
    for (int slot = 0; !lstat(draft_name(target, slot).text, &facts); slot++) {
        if (!S_ISREG(facts.st_mode)) continue;
        file_name name = draft_name(target, slot);
        int file = open(name.text, O_WRONLY | O_NOFOLLOW | O_CLOEXEC); /* as NFS wants for a lock */
        if (file < 0) continue;
        if (!flock(file, LOCK_EX | LOCK_NB) && !fstat(file, &facts) && is_named(&facts, name.text))
            unlink(name.text);
        close(file);
    }
}

/* A nameless file can be given a name only through /proc. */
static bool open_nameless(draft *next, mode_t mode) {
    if (access("/proc/self/fd", F_OK)) return false;
    file_name folder;
    snprintf(folder.text, sizeof folder.text, "%.*s.", folder_length(next->target), next->target);
    next->file = open(folder.text, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    if (next->file < 0) return false;
    flock(next->file, LOCK_EX);
    fstat(next->file, &next->identity);
    return true;
}

static bool open_named(draft *next, mode_t mode) {
    for (int slot = 0;; slot++) {
        file_name name = draft_name(next->target, slot);
        next->file = open(name.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (next->file < 0 && errno == EEXIST) continue;
        if (next->file < 0) return false;
        flock(next->file, LOCK_EX);
        if (!fstat(next->file, &next->identity) && is_named(&next->identity, name.text)) {
            next->slot = slot;
            return true;
        }
        close(next->file); /* it looked abandoned to another writer before we had the lock */
    }
}

static bool link_as(const draft *next, const char *name) {
    char descriptor[32];
    snprintf(descriptor, sizeof descriptor, "/proc/self/fd/%d", next->file);
    return !linkat(AT_FDCWD, descriptor, AT_FDCWD, name, AT_SYMLINK_FOLLOW);
}

static bool give_name(draft *next) {
    for (int slot = 0; next->slot == UNNAMED; slot++) {
        if (link_as(next, draft_name(next->target, slot).text))
            next->slot = slot;
        else if (errno != EEXIST)
            return false;
    }
    return true;
}

/* NFS reports a failed write when a descriptor is closed. Closing a copy keeps the lock. */
static bool finish_writing(int file) {
    int copy = fcntl(file, F_DUPFD_CLOEXEC, 0);
    return copy >= 0 && !close(copy);
}

/* `old` is the file whose owner and mode it takes, or NULL. */
static wf_status add_draft(file_set *set, const char *target, const void *data, size_t size,
                           mode_t mode, const struct stat *old) {
    size_t length = strlen(target);
    draft *next = calloc(1, sizeof *next + length + 1);
    if (!next) return error_set(WF_ERROR_MEMORY, "out of memory while writing %s", target);
    next->file = -1;
    next->slot = UNNAMED;
    memcpy(next->target, target, length + 1);
    next->next = set->drafts;
    set->drafts = next;
    set->count++;

    remove_abandoned_drafts(target);
    if (!open_nameless(next, mode) && !open_named(next, mode)) return file_error("write", target);
    if (old) file_copy_permissions(next->file, old);
    if (!file_write_all(next->file, data, size) || !finish_writing(next->file))
        return file_error("write", target);
    if (set->count <= MOST_OPEN_DRAFTS) return WF_OK;
    if (!give_name(next)) return file_error("write", target);
    close(next->file);
    next->file = -1;
    return WF_OK;
}

/* A pipe with no reader must give an error, and not end the host with SIGPIPE. */
static wf_status write_stream(const char *path, const void *data, size_t size) {
    int file = open(path, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);
    if (file < 0) return file_error("write", path);
    sigset_t broken_pipe, blocked;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, &blocked);
    wf_status status = file_write_all(file, data, size) ? WF_OK : file_error("write", path);
    if (status) sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &blocked, NULL);
    if (close(file) && !status) status = file_error("write", path);
    return status;
}

/* The links in /proc, where /dev/stdout leads, stand for open descriptors and not for names. */
static bool is_descriptor(const struct stat *link) {
    struct stat own;
    return !lstat("/proc/self", &own) && own.st_dev == link->st_dev;
}

/* Leaves in `path` where its chain of links ends, which need not exist. */
static bool follow_links(char path[PATH_MAX]) {
    for (int links = 0; links <= MOST_LINKS; links++) {
        struct stat facts;
        if (lstat(path, &facts)) return errno == ENOENT;
        if (!S_ISLNK(facts.st_mode) || is_descriptor(&facts)) return true;
        char destination[PATH_MAX];
        ssize_t length = readlink(path, destination, sizeof destination);
        if (length <= 0) return false;
        int kept = *destination == '/' ? 0 : folder_length(path);
        if (kept + length >= PATH_MAX) return errno = ENAMETOOLONG, false;
        memcpy(path + kept, destination, (size_t)length);
        path[kept + length] = 0;
    }
    return errno = ELOOP, false;
}

wf_status file_set_add(file_set *set, const char *path, const void *data, size_t size) {
    /* The system may forbid following a link, as it does a stranger's in /tmp. */
    struct stat old;
    if (stat(path, &old) && errno != ENOENT) return file_error("write", path);
    char target[PATH_MAX];
    snprintf(target, sizeof target, "%s", path);
    if (!follow_links(target)) return file_error("write", path);
    if (lstat(target, &old)) return add_draft(set, target, data, size, 0666, NULL);
    if (!S_ISREG(old.st_mode)) return write_stream(path, data, size);
    if (faccessat(AT_FDCWD, target, W_OK, AT_EACCESS) && errno == EACCES)
        return file_error("write", path);
    return add_draft(set, target, data, size, old.st_mode & ACCESSPERMS, &old);
}

static bool put_in_place(draft *next) {
    if (next->slot == UNNAMED && link_as(next, next->target)) return true;
    if (!give_name(next)) return false;
    file_name name = draft_name(next->target, next->slot);
    /* A closed draft has no lock, so another writer of the same file may have removed it. */
    if (!is_named(&next->identity, name.text)) return errno = EBUSY, false;
    if (rename(name.text, next->target)) return false;
    next->slot = UNNAMED;
    return true;
}

/* No call renames several files at once, so all the old go before the first new one comes. */
static wf_status publish(const file_set *set) {
    for (draft *each = set->drafts; each && set->count > 1; each = each->next) {
        each->old_is_aside = !rename(each->target, aside_name(each->target).text);
        if (!each->old_is_aside && errno != ENOENT) return file_error("replace", each->target);
    }
    for (draft *each = set->drafts; each; each = each->next) {
        each->in_place = put_in_place(each);
        if (!each->in_place) return file_error("write", each->target);
    }
    return WF_OK;
}

static void take_back(const file_set *set) {
    for (const draft *each = set->drafts; each; each = each->next)
        if (each->in_place) unlink(each->target);
    for (const draft *each = set->drafts; each; each = each->next)
        if (each->old_is_aside) rename(aside_name(each->target).text, each->target);
}

static void release_draft(draft *done) {
    file_name name = draft_name(done->target, done->slot);
    if (done->slot != UNNAMED && is_named(&done->identity, name.text)) unlink(name.text);
    if (done->file >= 0) close(done->file);
    free(done);
}

wf_status file_set_finish(file_set *set, wf_status status) {
    if (!status) status = publish(set);
    if (status) take_back(set);
    while (set->drafts) {
        draft *done = set->drafts;
        set->drafts = done->next;
        if (!status) unlink(aside_name(done->target).text); /* ours, or that of a killed writer */
        release_draft(done);
    }
    set->count = 0;
    return status;
}

wf_status file_write(const char *path, const void *data, size_t size) {
    file_set set = {0};
    return file_set_finish(&set, file_set_add(&set, path, data, size));
}

wf_status file_write_private(const char *path, const void *data, size_t size) {
    file_set set = {0};
    return file_set_finish(&set, add_draft(&set, path, data, size, 0600, NULL));
}
