/* A checkpoint's names, its grids of pieces, and the text of its manifest. */
#include "runtime/cluster/manifest.h"

#include "runtime/files/files.h"
#include "runtime/files/npy.h"
#include "support/integer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FIRST_WORD "weft-checkpoint "
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

enum { VERSION = 1, LONGEST_NAME = 128, CHECKSUM_DIGITS = 32 };

static int64_t pieces_along(const saved_array *array, int d) {
    return array->type.dims[d] ? ceil_divide(array->type.dims[d], array->piece_dims[d]) : 0;
}

int64_t saved_piece_count(const saved_array *array) {
    int64_t count = ir_elements(array->type) > 0;
    for (int d = 0; d < array->type.rank; d++) count *= pieces_along(array, d);
    return count;
}

box saved_piece_bounds(const saved_array *array, int64_t piece) {
    box bounds = {0};
    for (int d = array->type.rank - 1; d >= 0; piece /= pieces_along(array, d--)) {
        bounds.starts[d] = piece % pieces_along(array, d) * array->piece_dims[d];
        bounds.sizes[d] = min_i64(array->piece_dims[d], array->type.dims[d] - bounds.starts[d]);
    }
    return bounds;
}

const char *manifest_path(arena *memory, const char *folder) {
    return arena_format(memory, "%s/manifest", folder);
}

const char *saved_folder_path(arena *memory, const char *folder, int64_t number) {
    return arena_format(memory, "%s/save-%" PRId64, folder, number);
}

const char *saved_piece_name(arena *memory, const saved_array *array, int64_t piece) {
    return arena_format(memory, "%s.%d.%" PRId64 ".npy", array->group, array->index, piece);
}

int saved_piece_name_length(const char *name) {
    int length = 0;
    sscanf(name, "%*[" NAME_CHARACTERS "].%*[0-9].%*[0-9].npy%n", &length);
    return length;
}

text saved_piece_file(arena *memory, const saved_array *array, int64_t piece,
                      array_block *elements) {
    *elements = (array_block){.bounds = saved_piece_bounds(array, piece)};
    ir_type type = {array->type.dtype, array->type.rank, elements->bounds.sizes};
    text header = {.memory = memory};
    npy_write_header(&header, type);
    size_t size = header.size + (size_t)ir_bytes(type);
    char *data = memcpy(NEW_ARRAY(memory, char, size), header.data, header.size);
    block_set_dense(elements, NULL, data + header.size);
    return (text){memory, data, size, size};
}

group_list checkpoint_groups(arena *memory, const char *source, wf_array **const *lists) {
    group_list groups = groups_parse(memory, source, GROUPS_ANY_TOTAL);
    if (!groups.count) error_raise(WF_ERROR_ARGUMENT, "a checkpoint needs at least one group");
    EACH (i, groups) {
        const char *name = groups.at[i].name;
        if (name[strspn(name, NAME_CHARACTERS)] || strlen(name) > LONGEST_NAME)
            error_raise(WF_ERROR_ARGUMENT,
                        "a name in a checkpoint is at most %d ASCII characters, not \"%s\"",
                        LONGEST_NAME, name);
        if (!lists || (!lists[i] && groups.at[i].count))
            error_raise(WF_ERROR_ARGUMENT, "the list for \"%s\" is NULL", name);
    }
    return groups;
}

static void print_checksum(text *out, const char *word, hash128 checksum) {
    text_format(out, "%s %016" PRIx64 "%016" PRIx64 "\n", word, checksum.high, checksum.low);
}

heading manifest_heading(int64_t number) {
    heading lines;
    snprintf(lines.text, sizeof lines.text, FIRST_WORD "%d\nsave %" PRId64 "\n", VERSION, number);
    return lines;
}

int64_t manifest_save_number(const char *source) {
    heading expected = manifest_heading(0);
    size_t first_line = strcspn(expected.text, "\n") + 1;
    if (strncmp(source, expected.text, first_line)) return -1;
    char digits[20] = "";
    sscanf(source + first_line, "save %18[0-9]", digits);
    return strtoll(digits, NULL, 10);
}

typedef struct {
    const char *path;
    int file;
    text source;
} reading;

static void read_to_end(void *data) {
    reading *job = data;
    struct stat facts;
    if (fstat(job->file, &facts)) file_error("read", job->path), error_raise_last();
    text_append(&job->source, "", 0);
    if (!S_ISREG(facts.st_mode)) return;
    char block[4096];
    for (ssize_t size; (size = read(job->file, block, sizeof block));) {
        if (size < 0 && errno == EINTR) continue;
        if (size < 0) file_error("read", job->path), error_raise_last();
        text_append(&job->source, block, (size_t)size);
    }
}

text manifest_read(arena *memory, const char *path) {
    reading job = {path, open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC), {.memory = memory}};
    if (job.file < 0)
        file_error(errno == ENOENT ? "find the checkpoint" : "read", path), error_raise_last();
    wf_status status = error_try(read_to_end, &job);
    close(job.file);
    if (status) error_raise_last();
    return job.source;
}

text manifest_print(arena *memory, const manifest *contents) {
    text out = {.memory = memory};
    text_format(&out, "%s", manifest_heading(contents->number).text);
    EACH (i, contents->arrays) {
        const saved_array *array = &contents->arrays.at[i];
        ir_type piece = {array->type.dtype, array->type.rank, array->piece_dims};
        text_format(&out, "array %s %d %s %s\n", array->group, array->index,
                    ir_type_name(array->type).text, strchr(ir_type_name(piece).text, '['));
        EACH (k, array->checksums) print_checksum(&out, "piece", array->checksums.at[k]);
    }
    print_checksum(&out, "end", hash_bytes(out.data, out.size));
    return out;
}

typedef struct {
    arena *memory;
    const char *path, *next; /* the text ends with a zero byte */
} reader;

static _Noreturn void refuse(const reader *in, const char *why) {
    error_raise(WF_ERROR_PARSE, "%s is damaged: %s", in->path, why);
}

static bool accept_text(reader *in, const char *word) {
    if (strncmp(in->next, word, strlen(word))) return false;
    in->next += strlen(word);
    return true;
}

static void expect_text(reader *in, const char *word) {
    if (!accept_text(in, word)) refuse(in, "a line is malformed");
}

static const char *read_word(reader *in, const char *characters, size_t least, size_t most) {
    size_t length = strspn(in->next, characters);
    if (length < least || length > most) refuse(in, "a name or a number is malformed");
    in->next += length;
    return arena_format(in->memory, "%.*s", (int)length, in->next - length);
}

static int64_t read_number(reader *in, size_t most_digits) {
    return strtoll(read_word(in, "0123456789", 1, most_digits), NULL, 10);
}

static hash128 read_checksum(reader *in) {
    char *digits = (char *)read_word(in, "0123456789abcdef", CHECKSUM_DIGITS, CHECKSUM_DIGITS);
    uint64_t low = strtoull(digits + CHECKSUM_DIGITS / 2, NULL, 16);
    digits[CHECKSUM_DIGITS / 2] = 0;
    expect_text(in, "\n");
    return (hash128){low, strtoull(digits, NULL, 16)};
}

static ir_ints read_shape(reader *in) {
    LIST(int64_t) dims = {0};
    expect_text(in, "[");
    while (!accept_text(in, "]")) {
        if (dims.count) expect_text(in, ",");
        PUSH(in->memory, dims, read_number(in, 18));
    }
    return (ir_ints){dims.count, dims.at};
}

static ir_type read_type(reader *in) {
    const char *name = read_word(in, NAME_CHARACTERS, 1, 8);
    int dtype = 0;
    while (dtype < DTYPE_COUNT && strcmp(dtypes[dtype].name, name)) dtype++;
    ir_type type = ir_tensor((wf_dtype)dtype, read_shape(in));
    if (ir_type_check(type)) refuse(in, wf_last_error());
    return type;
}

static saved_array read_array(reader *in) {
    saved_array array = {.group = read_word(in, NAME_CHARACTERS, 1, LONGEST_NAME)};
    expect_text(in, " ");
    array.index = (int)read_number(in, 9);
    expect_text(in, " ");
    array.type = read_type(in);
    expect_text(in, " ");
    ir_ints piece = read_shape(in);
    expect_text(in, "\n");
    if (piece.count != array.type.rank) refuse(in, "an array and its pieces differ in rank");
    EACH (d, piece)
        if (!piece.at[d] && array.type.dims[d]) refuse(in, "an array's pieces are empty");
    array.piece_dims = piece.at;
    while (accept_text(in, "piece ")) PUSH(in->memory, array.checksums, read_checksum(in));
    if (array.checksums.count != saved_piece_count(&array))
        refuse(in, "an array has the wrong number of pieces");
    return array;
}

manifest manifest_parse(arena *memory, const char *path, const char *source, size_t size) {
    reader in = {memory, path, source};
    if (!accept_text(&in, FIRST_WORD)) refuse(&in, "it does not start as a manifest does");
    int64_t version = read_number(&in, 9);
    if (version != VERSION)
        error_raise(WF_ERROR_UNSUPPORTED,
                    "%s is of version %" PRId64 ", and this Weft reads version %d", path, version,
                    VERSION);
    manifest contents = {0};
    expect_text(&in, "\nsave ");
    contents.number = read_number(&in, 18);
    expect_text(&in, "\n");
    while (accept_text(&in, "array ")) PUSH(memory, contents.arrays, read_array(&in));
    contents.checksum = hash_bytes(source, (size_t)(in.next - source));
    if (!accept_text(&in, "end ")) refuse(&in, "it has no last line");
    if (!hash_equal(read_checksum(&in), contents.checksum) || in.next != source + size)
        refuse(&in, "its checksum is wrong");
    return contents;
}
