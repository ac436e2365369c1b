/* The disk cache is one folder of files named by their keys. A file appears whole and never
 * changes, so processes need no lock. Its time of change is when it was last used. */
#include "runtime/jit/disk_cache.h"

#include "ir/passes.h"
#include "program/image.h"
#include "runtime/files/files.h"
#include "runtime/files/replace.h"
#include "support/integer.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { KEY_DIGITS = 32, TRIMS_A_FILL = 64, LONGEST_WRITE_SECONDS = 3600 };

static const char ending[] = ".weft";

typedef struct {
    _Alignas(PROGRAM_ALIGNMENT) hash128 checksum; /* of the rest of the file */
    hash128 key;
} entry_header;

/* Appends the GNU build id among a segment's notes. */
static void append_build_id(text *out, const char *notes, size_t size) {
    for (const char *end = notes + size; notes + sizeof(ElfW(Nhdr)) <= end;) {
        const ElfW(Nhdr) *note = (const void *)notes;
        const char *contents = notes + sizeof *note + round_up(note->n_namesz, 4);
        if (note->n_type == NT_GNU_BUILD_ID) text_append(out, contents, note->n_descsz);
        notes = contents + round_up(note->n_descsz, 4);
    }
}

/* Stops at the library or program that holds this code. */
static int find_own_object(struct dl_phdr_info *object, size_t size, void *found) {
    (void)size;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t offset = (uintptr_t)ending - object->dlpi_addr - segment->p_vaddr;
        if (segment->p_type != PT_LOAD || offset >= segment->p_memsz) continue;
        *(struct dl_phdr_info *)found = *object;
        return 1;
    }
    return 0;
}

static text own_build_id(arena *memory) {
    text id = {.memory = memory};
    struct dl_phdr_info own = {0};
    dl_iterate_phdr(find_own_object, &own);
    for (int i = 0; i < own.dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &own.dlpi_phdr[i];
        if (segment->p_type == PT_NOTE && segment->p_align == 4)
            append_build_id(&id, (const char *)(own.dlpi_addr + segment->p_vaddr),
                            segment->p_memsz);
    }
    return id;
}

disk_entry disk_cache_entry(const pipeline *line, const ir_module *module) {
    const wf_context *context = line->key->jit->context;
    disk_entry entry = {.line = line};
    if (!context->settings.cache) return entry;
    text key = own_build_id(line->memory);
    if (!key.size) {
        context_log(context, LOG_CACHE, "not in use: Weft was linked without --build-id");
        return entry;
    }
    unsigned llvm[3];
    codegen_llvm_version(&llvm[0], &llvm[1], &llvm[2]);
    const ir_module *canonical = ir_canonicalize(module);
    hash128 contents = ir_hash(canonical);
    ir_supersede(canonical, module);
    text_append(&key, llvm, sizeof llvm);
    hash128 target = target_hash(&line->options.target);
    text_append(&key, &target, sizeof target);
    if (target_has(&line->options.target, HAS_OWN_MEMORY) && line->options.host) {
        hash128 host = target_hash(line->options.host);
        text_append(&key, &host, sizeof host);
    }
    if (module->partitions > 1) text_append(&key, &line->options.overlap, sizeof(overlap_options));
    text_append(&key, &contents, sizeof contents);
    entry.key = hash_bytes(key.data, key.size);
    entry.path = arena_format(line->memory, "%s/%016" PRIx64 "%016" PRIx64 "%s",
                              context->settings.cache, entry.key.high, entry.key.low, ending);
    return entry;
}

static void log_entry(const disk_entry *entry, const char *news) {
    const wf_jit *jit = entry->line->key->jit;
    context_log(jit->context, LOG_CACHE, "%s: %s: %s", jit->name, news, entry->path);
}

static hash128 checksum_of(const void *contents, size_t size) {
    return hash_bytes((const char *)contents + sizeof(hash128), size - sizeof(hash128));
}

/* An entry is code that we will run, so only its owner may have written it. */
static bool is_private(const struct stat *facts) {
    return S_ISREG(facts->st_mode) && facts->st_uid == geteuid() &&
           !(facts->st_mode & (S_IWGRP | S_IWOTH));
}

static bool read_all(const disk_entry *entry, const struct stat *expected, char *contents) {
    int file = open(entry->path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (file < 0) return false;
    struct stat facts;
    off_t done = 0;
    bool good = !fstat(file, &facts) && is_private(&facts) && facts.st_size == expected->st_size;
    while (good && done < facts.st_size) {
        ssize_t got = read(file, contents + done, (size_t)(facts.st_size - done));
        good = got > 0 || (got < 0 && errno == EINTR);
        done += max_i64(got, 0);
    }
    if (good) futimens(file, NULL);
    close(file);
    return good;
}

static char *allocate_aligned(arena *memory, size_t size) {
    char *start = arena_allocate(memory, size + PROGRAM_ALIGNMENT, 1);
    return start + -(uintptr_t)start % PROGRAM_ALIGNMENT;
}

static bool read_entry(const disk_entry *entry, const struct stat *facts, arena *memory,
                       program *compiled) {
    size_t size = (size_t)facts->st_size;
    char *contents = allocate_aligned(memory, size);
    const entry_header *header = (const void *)contents;
    bool is_whole = size > sizeof *header && read_all(entry, facts, contents) &&
                    hash_equal(header->key, entry->key) &&
                    hash_equal(header->checksum, checksum_of(contents, size));
    image_summary summary;
    if (!is_whole || image_summarize(header + 1, &summary)) return false;
    image_decode(header + 1, &summary, allocate_aligned(memory, (size_t)summary.decoded_bytes),
                 compiled);
    return true;
}

program *disk_cache_read(const disk_entry *entry, arena *keep) {
    struct stat facts;
    if (!entry->path) return NULL;
    if (lstat(entry->path, &facts)) return log_entry(entry, "miss"), NULL;
    if (!is_private(&facts)) return log_entry(entry, "miss, as others could write to it"), NULL;
    arena *memory = arena_child(keep);
    program *compiled = NEW(memory, program);
    if (facts.st_size <= entry->line->key->jit->context->settings.cache_limit &&
        read_entry(entry, &facts, memory, compiled))
        return log_entry(entry, "hit"), compiled;
    arena_release(memory);
    return log_entry(entry, "miss, as it is damaged"), NULL;
}

typedef struct {
    const char *name;
    int64_t bytes, used_at;
} stored_file;

static int latest_first(const void *a, const void *b) {
    int64_t first = ((const stored_file *)a)->used_at, second = ((const stored_file *)b)->used_at;
    return (first < second) - (first > second);
}

/* An entry, or the temporary file of one. The folder may hold the user's files too. */
static bool is_ours(const char *name) {
    return strspn(name, "0123456789abcdef") == KEY_DIGITS &&
           !strncmp(name + KEY_DIGITS, ending, sizeof ending - 1);
}

/* A killed write of an entry that nobody compiles again is met only here. */
static bool is_abandoned(const char *name, const struct stat *facts) {
    bool is_temporary = !strcmp(strrchr(name, '.'), ".tmp");
    return is_temporary && time(NULL) - facts->st_mtime > LONGEST_WRITE_SECONDS;
}

typedef struct {
    DIR *folder;
    int64_t limit;
} trim_job;

static void drop_stalest(arena *memory, void *data) {
    const trim_job *job = data;
    LIST(stored_file) files = {0};
    struct stat facts;
    for (const struct dirent *next; (next = readdir(job->folder));) {
        const char *name = next->d_name;
        if (!is_ours(name) || fstatat(dirfd(job->folder), name, &facts, AT_SYMLINK_NOFOLLOW))
            continue;
        if (is_abandoned(name, &facts))
            unlinkat(dirfd(job->folder), name, 0);
        else
            PUSH(memory, files,
                 (stored_file){arena_format(memory, "%s", name), facts.st_size,
                               facts.st_mtim.tv_sec * 1000000 + facts.st_mtim.tv_nsec / 1000});
    }
    if (files.count) qsort(files.at, (size_t)files.count, sizeof *files.at, latest_first);
    int64_t total = 0;
    EACH (i, files)
        if ((total += files.at[i].bytes) > job->limit)
            unlinkat(dirfd(job->folder), files.at[i].name, 0);
}

/* Listing a large folder costs more than a small compile. So a write trims with a chance that grows
 * with its size, taken from its key, and the folder passes its limit by about a 64th. */
static void trim_now_and_then(const settings *chosen, hash128 key, size_t written) {
    uint64_t period = (uint64_t)chosen->cache_limit / TRIMS_A_FILL + 1;
    if (key.low % period >= written) return;
    trim_job job = {opendir(chosen->cache), chosen->cache_limit};
    if (!job.folder) return;
    with_arena(drop_stalest, &job);
    closedir(job.folder);
}

void disk_cache_write(const disk_entry *entry, const program *compiled) {
    if (!entry->path) return;
    const wf_jit *jit = entry->line->key->jit;
    const settings *chosen = &jit->context->settings;
    text contents = {.memory = entry->line->memory};
    entry_header header;
    memset(&header, 0, sizeof header);
    header.key = entry->key;
    text_append(&contents, &header, sizeof header);
    image_append(&contents, compiled);
    if ((int64_t)contents.size > chosen->cache_limit) {
        log_entry(entry, "too large to keep");
        return;
    }
    hash128 checksum = checksum_of(contents.data, contents.size);
    memcpy(contents.data, &checksum, sizeof checksum);
    saved_error earlier;
    error_save(&earlier);
    if (folder_create(chosen->cache, 0700) ||
        file_write_private(entry->path, contents.data, contents.size)) {
        context_log(jit->context, LOG_CACHE, "%s: %s", jit->name, wf_last_error());
    } else {
        log_entry(entry, "stored");
        trim_now_and_then(chosen, entry->key, contents.size);
    }
    error_restore(&earlier);
}
