/* The list of what a checkpoint holds; docs/checkpoints.md has the format. All of this raises. */
#ifndef WEFT_RUNTIME_CLUSTER_MANIFEST_H
#define WEFT_RUNTIME_CLUSTER_MANIFEST_H

#include "runtime/sharded/transfer.h"
#include "tracer/groups.h"

/* An array is cut into a grid of pieces, which are numbered in row-major order. */
typedef struct {
    const char *group;
    int index; /* in its group */
    ir_type type;
    const int64_t *piece_dims; /* the last piece along a dimension may be shorter */
    LIST(hash128) checksums;   /* of each piece's file */
} saved_array;

typedef struct {
    int64_t number; /* of the save, whose pieces are in a folder of their own */
    LIST(saved_array) arrays;
    hash128 checksum; /* of the text that was read */
} manifest;

int64_t saved_piece_count(const saved_array *array);
box saved_piece_bounds(const saved_array *array, int64_t piece);

const char *manifest_path(arena *memory, const char *folder);
const char *saved_folder_path(arena *memory, const char *folder, int64_t number);
const char *saved_piece_name(arena *memory, const saved_array *array, int64_t piece);

/* The length of the piece's name that `name` starts with, or 0. */
int saved_piece_name_length(const char *name);

/* A piece's file with its header written, for `*elements` to be filled in. */
text saved_piece_file(arena *memory, const saved_array *array, int64_t piece,
                      array_block *elements);

typedef struct {
    char text[64];
} heading;

/* The first two lines of that save's manifest. */
heading manifest_heading(int64_t number);

/* What those lines say, even if the rest is damaged: 0 if the second is, and -1 if the first is. */
int64_t manifest_save_number(const char *source);

/* The text of one file, even if it is replaced meanwhile. Empty for what is not a plain file. */
text manifest_read(arena *memory, const char *path);

text manifest_print(arena *memory, const manifest *contents);
manifest manifest_parse(arena *memory, const char *path, const char *source, size_t size);

/* The groups of a save or a load, however many arrays they add up to; each must have a list. */
group_list checkpoint_groups(arena *memory, const char *source, wf_array **const *lists);

#endif
