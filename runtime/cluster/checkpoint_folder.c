/* Version 1 has no mark of ownership but its manifest, so a killed save is known by its shape:
 * its number is one that a save could have had, and each file has a name and a beginning that a
 * save writes. A save takes the first free number above the live one, and leftovers go from the
 * highest down, so those above the live save always follow it without a gap. */
#include "runtime/cluster/checkpoint_folder.h"

#include "rt/lock.h"
#include "runtime/files/files.h"
#include "runtime/files/npy.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { POLL_MICROSECONDS = 1000 };

typedef LIST(int64_t) number_list;

typedef struct {
    char text[32];
} save_name;

static save_name name_save(int64_t number) {
    save_name name;
    snprintf(name.text, sizeof name.text, "save-%" PRId64, number);
    return name;
}

/* The number in the name "save-N", or 0. */
static int64_t save_number(const char *name) {
    if (strncmp(name, "save-", strlen("save-"))) return 0;
    int64_t number = strtoll(name + strlen("save-"), NULL, 10);
    return number > 0 && !strcmp(name, name_save(number).text) ? number : 0;
}

static _Noreturn void refuse(const checkpoint_folder *folder, const char *name) {
    error_raise(WF_ERROR_IO,
                "cannot save into %s: %s/%s is not known to be part of a Weft checkpoint there; "
                "move it, or choose another folder",
                folder->path, folder->path, name);
}

typedef struct {
    checkpoint_folder *folder;
    const char *path;
    text source;
} survey;

static void list_pieces(void *data) {
    const survey *job = data;
    checkpoint_folder *folder = job->folder;
    manifest contents =
        manifest_parse(folder->memory, job->path, job->source.data, job->source.size);
    EACH (i, contents.arrays)
        EACH (piece, contents.arrays.at[i].checksums) {
            const char *name = saved_piece_name(folder->memory, &contents.arrays.at[i], piece);
            *table_slot(&folder->pieces, name, strlen(name)) = folder;
        }
}

/* A damaged manifest of our version may be replaced. A link may be another checkpoint's. */
static void survey_manifest(checkpoint_folder *folder) {
    survey job = {folder, manifest_path(folder->memory, folder->path)};
    struct stat facts;
    if (lstat(job.path, &facts)) {
        if (errno != ENOENT) file_error("read", job.path), error_raise_last();
        return;
    }
    if (!S_ISREG(facts.st_mode)) refuse(folder, "manifest");
    job.source = manifest_read(folder->memory, job.path);
    saved_error earlier;
    error_save(&earlier);
    wf_status status = error_try(list_pieces, &job);
    if (status && status != WF_ERROR_PARSE)
        error_raise(status, "cannot save into %s: %s", folder->path, wf_last_error());
    error_restore(&earlier);
    folder->damaged = status != WF_OK;
    folder->live = manifest_save_number(job.source.data);
    if (folder->live < 0) refuse(folder, "manifest");
}

/* True also of a file that was cut short by a kill. */
static bool begins_like(DIR *save, const char *name, const char *expected) {
    char found[64];
    int file = openat(dirfd(save), name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (file < 0) return false;
    ssize_t size = read(file, found, strlen(expected));
    close(file);
    return size >= 0 && !memcmp(found, expected, (size_t)size);
}

/* What follows a name: nothing, or what Weft 0.1 gave a file while it wrote it. */
static bool is_ending(const char *rest) {
    int length = 0;
    sscanf(rest, ".%*[0-9]-%*[0-9a-f].tmp%n", &length);
    return !rest[length];
}

static bool is_ours(const checkpoint_folder *folder, int64_t number, DIR *save, const char *name) {
    struct stat facts;
    if (fstatat(dirfd(save), name, &facts, AT_SYMLINK_NOFOLLOW) || !S_ISREG(facts.st_mode))
        return false;
    if (number == folder->live && !folder->damaged)
        return table_find(&folder->pieces, name, strlen(name));
    int length = saved_piece_name_length(name);
    if (length) return is_ending(name + length) && begins_like(save, name, NPY_MAGIC);
    return !strncmp(name, "manifest", strlen("manifest")) && is_ending(name + strlen("manifest")) &&
           begins_like(save, name, manifest_heading(number).text);
}

/* NULL for a file or a link of that name, which a save leaves alone. */
static DIR *open_save(const checkpoint_folder *folder, int64_t number) {
    int file = openat(dirfd(folder->listing), name_save(number).text,
                      O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *save = file < 0 ? NULL : fdopendir(file);
    if (!save && file >= 0) close(file);
    return save;
}

/* Hidden files, such as NFS and file browsers leave, are neither removed nor held against it. */
static void check_save(const checkpoint_folder *folder, int64_t number, bool could_be_ours) {
    DIR *save = open_save(folder, number);
    if (!save) return;
    char stranger[sizeof(save_name) + NAME_MAX + 1] = "";
    for (const struct dirent *entry; !*stranger && (entry = readdir(save));) {
        const char *name = entry->d_name;
        if (*name == '.' || (could_be_ours && is_ours(folder, number, save, name))) continue;
        snprintf(stranger, sizeof stranger, "%s/%s", name_save(number).text, name);
    }
    closedir(save);
    if (*stranger) refuse(folder, stranger);
}

/* A load that keeps being overtaken holds a shared lock on the save that it reads. */
static bool is_held(DIR *save) {
    return flock(dirfd(save), LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
}

static void remove_save(const checkpoint_folder *folder, int64_t number, DIR *save) {
    for (const struct dirent *entry; (entry = readdir(save));)
        if (is_ours(folder, number, save, entry->d_name)) unlinkat(dirfd(save), entry->d_name, 0);
    unlinkat(dirfd(folder->listing), name_save(number).text, AT_REMOVEDIR);
}

static void remove_unless_held(const checkpoint_folder *folder, int64_t number) {
    DIR *save = open_save(folder, number);
    if (!save) return;
    if (!is_held(save)) remove_save(folder, number, save);
    closedir(save);
}

static void remove_leftovers(const checkpoint_folder *folder, number_list saves, double patience) {
    int64_t start = clock_nanoseconds();
    for (int i = saves.count - 1; i >= 0; i--) {
        DIR *save = saves.at[i] == folder->live ? NULL : open_save(folder, saves.at[i]);
        if (!save) continue;
        while (is_held(save) && (double)(clock_nanoseconds() - start) < 1e9 * patience)
            usleep(POLL_MICROSECONDS);
        remove_save(folder, saves.at[i], save);
        closedir(save);
    }
}

static int ascending(const void *a, const void *b) {
    int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    return (first > second) - (first < second);
}

/* The saves that are ours, in order. */
static number_list survey_saves(const checkpoint_folder *folder) {
    number_list all = {0}, ours = {0};
    for (const struct dirent *entry; (entry = readdir(folder->listing));)
        if (save_number(entry->d_name)) PUSH(folder->memory, all, save_number(entry->d_name));
    if (all.count) qsort(all.at, (size_t)all.count, sizeof *all.at, ascending);
    int64_t highest = folder->live;
    EACH (i, all) {
        if (all.at[i] == highest + 1) highest++;
        bool could_be_ours = all.at[i] <= highest || folder->damaged;
        check_save(folder, all.at[i], could_be_ours);
        if (could_be_ours) PUSH(folder->memory, ours, all.at[i]);
    }
    return ours;
}

void checkpoint_folder_begin(checkpoint_folder *folder, double patience) {
    const char *path = folder->path;
    if (folder_create(path, 0777)) error_raise_last();
    if (!(folder->listing = opendir(path))) file_error("open", path), error_raise_last();
    int descriptor = dirfd(folder->listing);
    if (flock(descriptor, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
        error_raise(WF_ERROR_IO, "another save into %s is under way", path);
    folder->pieces = (table){.memory = folder->memory};
    survey_manifest(folder);
    number_list saves = survey_saves(folder);
    /* After a kill the manifest may not be on the disk yet, and the one that is needs its save. */
    if (file_flush(descriptor, path)) error_raise_last();
    remove_leftovers(folder, saves, patience);
    int64_t number = folder->live + 1;
    for (; mkdirat(descriptor, name_save(number).text, 0777); number++)
        if (errno != EEXIST) file_error("save into", path), error_raise_last();
    folder->begun = number;
}

void checkpoint_folder_remove_old(const checkpoint_folder *folder) {
    if (folder->live) remove_unless_held(folder, folder->live);
}

void checkpoint_folder_remove_new(const checkpoint_folder *folder) {
    if (folder->begun) remove_unless_held(folder, folder->begun);
}

void checkpoint_folder_close(checkpoint_folder *folder) {
    if (!folder->listing) return;
    flock(dirfd(folder->listing), LOCK_UN); /* a child forked meanwhile shares the lock */
    closedir(folder->listing);
    folder->listing = NULL;
}
