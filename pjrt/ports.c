/* An executable's arguments and results in PJRT's terms: each device's block, and XLA's sharding.
 */
#include "pjrt/executable.h"

#include <stdlib.h>

/* Numbers in XLA's OpSharding. */
enum { SHARDING_TYPE = 1, SHARDING_TILES = 3, SHARDING_DEVICES = 4, SHARDING_LAST_TYPES = 8 };
enum { SHARDING_REPLICATED = 0, SHARDING_TILED = 3, SHARDING_UNREDUCED = 6 };

typedef struct {
    int64_t starts[WF_MAX_RANK], sizes[WF_MAX_RANK];
} block;

/* A placeholder's layout on the executable's devices. */
typedef struct {
    const pjrt_executable *executable;
    const wf_array *whole;
    int rank;
    block first;                /* every block has its size */
    int64_t tiles[WF_MAX_RANK]; /* how many ways each dimension is cut */
    int64_t tile_count;
    int64_t term_count; /* of each tile: 1 unless it is unreduced */
} tiling;

static block block_at(const wf_array *whole, int position) {
    block found = {0};
    wf_mesh_block(wf_array_mesh(whole), wf_array_spec(whole), wf_array_rank(whole),
                  wf_array_dims(whole), position, found.starts, found.sizes);
    return found;
}

/* The block of a vector, with an element for each device, that the unreduced axes cut. */
static block term_at(const wf_array *whole, int position) {
    const wf_mesh *mesh = wf_array_mesh(whole);
    block found = {0};
    wf_mesh_block(mesh, wf_array_unreduced(whole), WF_DIMS(wf_mesh_size(mesh)), position,
                  found.starts, found.sizes);
    return found;
}

/* A short block is the last along its dimension, as is the last position's along every one. */
static pjrt_error *check_even(const wf_array *whole, const block *first) {
    block last = block_at(whole, wf_mesh_size(wf_array_mesh(whole)) - 1);
    for (int d = 0; d < wf_array_rank(whole); d++)
        if (last.sizes[d] != first->sizes[d])
            return error_create(CODE_UNIMPLEMENTED,
                                "the sharding \"%s\" of an argument or a result cuts a dimension "
                                "of %lld unevenly; give it one that does not",
                                wf_array_spec(whole), (long long)wf_array_dims(whole)[d]);
    return NULL;
}

static pjrt_error *find_tiling(const pjrt_executable *executable, const wf_array *whole,
                               tiling *cut) {
    *cut = (tiling){executable, whole, wf_array_rank(whole), .tile_count = 1, .term_count = 1};
    const int64_t *dims = wf_array_dims(whole);
    const wf_mesh *mesh = wf_array_mesh(whole);
    if (!mesh) {
        for (int d = 0; d < cut->rank; d++) cut->first.sizes[d] = dims[d];
        return NULL;
    }
    cut->first = block_at(whole, 0);
    cut->term_count = wf_mesh_size(mesh) / term_at(whole, 0).sizes[0];
    for (int d = 0; d < cut->rank; d++) {
        cut->tiles[d] = dims[d] ? dims[d] / cut->first.sizes[d] : 1;
        cut->tile_count *= cut->tiles[d];
    }
    return check_even(whole, &cut->first);
}

/* Where a partition comes in XLA's list: by tile in row-major order, then by copy, then by term.
 * `listed` counts, for each tile and term, the copies that have been met so far. */
static int64_t place_in_list(const tiling *cut, size_t partition, int64_t *listed) {
    const wf_mesh *mesh = wf_array_mesh(cut->whole);
    int position = (int)partition; /* where it most often is */
    while (wf_mesh_device(mesh, position) != cut->executable->devices[partition]->device)
        position = (position + 1) % wf_mesh_size(mesh);
    block held = block_at(cut->whole, position), terms = term_at(cut->whole, position);
    int64_t tile = 0, term = terms.starts[0] / terms.sizes[0];
    for (int d = 0; d < cut->rank; d++)
        if (cut->tiles[d] > 1) tile = tile * cut->tiles[d] + held.starts[d] / cut->first.sizes[d];
    int64_t copy = listed[tile * cut->term_count + term]++;
    return tile * (wf_mesh_size(mesh) / cut->tile_count) + copy * cut->term_count + term;
}

static void write_devices(proto_writer *out, const tiling *cut) {
    size_t count = cut->executable->device_count;
    int64_t *list = calloc(2 * count, sizeof *list);
    out->has_failed |= !list;
    if (!list) return;
    for (size_t partition = 0; partition < count; partition++)
        list[place_in_list(cut, partition, list + count)] = (int64_t)partition;
    for (size_t i = 0; i < count; i++) proto_put_number(out, SHARDING_DEVICES, (uint64_t)list[i]);
    free(list);
}

/* A dimension of the list of devices that is none of the array's. */
static void write_subgroup(proto_writer *out, int64_t size, uint64_t type) {
    if (size == 1) return;
    proto_put_number(out, SHARDING_TILES, (uint64_t)size);
    proto_put_number(out, SHARDING_LAST_TYPES, type);
}

static void write_sharding(proto_writer *out, const tiling *cut) {
    int64_t copies = (int64_t)cut->executable->device_count / cut->tile_count / cut->term_count;
    if (cut->tile_count == 1 && (copies == 1 || cut->term_count == 1)) {
        proto_put_number(out, SHARDING_TYPE,
                         cut->term_count == 1 ? SHARDING_REPLICATED : SHARDING_UNREDUCED);
        return;
    }
    proto_put_number(out, SHARDING_TYPE, SHARDING_TILED);
    for (int d = 0; d < cut->rank; d++)
        proto_put_number(out, SHARDING_TILES, (uint64_t)cut->tiles[d]);
    write_subgroup(out, copies, SHARDING_REPLICATED);
    write_subgroup(out, cut->term_count, SHARDING_UNREDUCED);
    write_devices(out, cut);
}

static bool make_lists(port_list *ports, size_t count) {
    size_t room = count + 1; /* so that no list is NULL */
    ports->types = calloc(room, sizeof(pjrt_type));
    ports->ranks = calloc(room, sizeof(size_t));
    ports->dims = calloc(room * WF_MAX_RANK, sizeof(int64_t));
    ports->layouts = (pjrt_row_major **)calloc(room, sizeof(pjrt_row_major *));
    ports->shardings = (char **)calloc(room, sizeof(char *));
    ports->sharding_sizes = calloc(room, sizeof(size_t));
    return ports->types && ports->ranks && ports->dims && ports->layouts && ports->shardings &&
           ports->sharding_sizes;
}

void ports_release(port_list *ports) {
    for (size_t i = 0; i < ports->count; i++) free(ports->shardings[i]);
    free(ports->types);
    free(ports->ranks);
    free(ports->dims);
    free((void *)ports->layouts);
    free((void *)ports->shardings);
    free(ports->sharding_sizes);
}

static pjrt_error *describe(const pjrt_executable *executable, port_list *ports, int count,
                            wf_array *(*placeholder_at)(const wf_executable *, int)) {
    if (!make_lists(ports, (size_t)count)) return error_out_of_memory();
    int64_t *next_dim = ports->dims;
    for (int i = 0; i < count; i++) {
        const wf_array *whole = placeholder_at(executable->compiled, i);
        tiling cut;
        pjrt_error *error = find_tiling(executable, whole, &cut);
        if (error) return error;
        ports->types[i] = type_to_pjrt(wf_array_dtype(whole));
        ports->ranks[i] = (size_t)cut.rank;
        for (int d = 0; d < cut.rank; d++) *next_dim++ = cut.first.sizes[d];
        ports->layouts[i] = layout_of_rank(cut.rank);
        ports->bytes += (int64_t)wf_array_bytes(whole) / cut.tile_count;
        proto_writer sharding = {0};
        write_sharding(&sharding, &cut);
        ports->shardings[i] = sharding.at;
        ports->sharding_sizes[i] = sharding.size;
        ports->count++;
        if (sharding.has_failed) return error_out_of_memory();
    }
    return NULL;
}

pjrt_error *ports_describe(pjrt_executable *executable) {
    const wf_executable *compiled = executable->compiled;
    int count = wf_executable_argument_count(compiled);
    executable->donates = calloc((size_t)count + 1, sizeof(bool));
    if (!executable->donates) return error_out_of_memory();
    for (int i = 0; i < count; i++) executable->donates[i] = wf_executable_donates(compiled, i);
    pjrt_error *error = describe(executable, &executable->arguments, count, wf_executable_argument);
    if (error) return error;
    return describe(executable, &executable->results, wf_executable_result_count(compiled),
                    wf_executable_result);
}

pjrt_error *pjrt_Shardings_PJRT_Executable_ParameterShardings(
    Shardings_PJRT_Executable_ParameterShardings_args *args) {
    const port_list *ports = &args->executable->arguments;
    args->num_parameters = ports->count;
    args->shardings = (const char *const *)ports->shardings;
    args->sharding_sizes = ports->sharding_sizes;
    return NULL;
}

pjrt_error *pjrt_Shardings_PJRT_Executable_OutputShardings(
    Shardings_PJRT_Executable_OutputShardings_args *args) {
    const port_list *ports = &args->executable->results;
    args->num_outputs = ports->count;
    /* jaxlib refuses an empty list, and takes NULL for one. */
    args->shardings = ports->count ? (const char *const *)ports->shardings : NULL;
    args->sharding_sizes = ports->sharding_sizes;
    return NULL;
}

pjrt_error *pjrt_Executable_NumOutputs(Executable_NumOutputs_args *args) {
    args->num_outputs = args->executable->results.count;
    return NULL;
}

pjrt_error *pjrt_Executable_OutputElementTypes(Executable_OutputElementTypes_args *args) {
    args->output_types = args->executable->results.types;
    args->num_output_types = args->executable->results.count;
    return NULL;
}

pjrt_error *pjrt_Executable_OutputDimensions(Executable_OutputDimensions_args *args) {
    args->num_outputs = args->executable->results.count;
    args->dims = args->executable->results.dims;
    args->dim_sizes = args->executable->results.ranks;
    return NULL;
}
