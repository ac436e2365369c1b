/* Loading the weights onto a mesh, and stepping the network with its cache. */
#include "model.h"

#include "network.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* In tokens. A prompt is read a chunk at a time, and sizes are rounded up to the steps, so that few
 * shapes are ever compiled. */
enum { CHUNK = 128, CHUNK_STEP = 32, CAPACITY_STEP = 256 };
enum { MOST_LAYERS = 256, MOST_WEIGHTS = SHARED_ARRAYS + MOST_LAYERS * LAYER_ARRAYS };
enum { MOST_HEADS = 1024, MOST_TOKENS = 1 << 30 };

struct model {
    wf_context *context;
    const wf_weights *file;
    wf_mesh *mesh; /* NULL on one device */
    wf_jit *step;
    network net;
    int longest, arrays_read;
    int32_t position;
    const char *formats[MOST_WEIGHTS];
    wf_array *weights[MOST_WEIGHTS], *cache[2 * MOST_LAYERS];
};

static int weight_count(const model *llama) {
    return SHARED_ARRAYS + llama->net.layers * LAYER_ARRAYS;
}

/* A fallback of 0 makes the key required. */
static bool read_count(const wf_weights *file, const char *key, int fallback, int most,
                       int *count) {
    double number = number_or(file, key, fallback);
    if (!(number >= 1 && number <= most)) return complain("%s must be from 1 to %d", key, most);
    *count = (int)number;
    return true;
}

static bool read_sizes(model *llama) {
    const wf_weights *file = llama->file;
    network *net = &llama->net;
    const char *architecture = text_or(file, "general.architecture", "not given");
    if (strcmp(architecture, "llama") != 0)
        return complain("the architecture is %s; expected llama", architecture);
    int width = 0;
    return read_count(file, "llama.block_count", 0, MOST_LAYERS, &net->layers) &&
           read_count(file, "llama.context_length", 0, MOST_TOKENS, &llama->longest) &&
           read_count(file, "llama.embedding_length", 0, INT32_MAX, &width) &&
           read_count(file, "llama.attention.head_count", 0, MOST_HEADS, &net->heads) &&
           read_count(file, "llama.attention.head_count_kv", net->heads, net->heads,
                      &net->key_heads) &&
           read_count(file, "llama.attention.key_length", width / net->heads, width,
                      &net->head_depth);
}

static bool read_constants(const wf_weights *file, network *net) {
    const char *scaling = text_or(file, "llama.rope.scaling.type", "linear");
    bool is_scaled = strcmp(scaling, "none") != 0;
    if (is_scaled && strcmp(scaling, "linear") != 0)
        return complain("llama.rope.scaling.type is %s; expected none or linear", scaling);
    if (number_or(file, "llama.rope.dimension_count", net->head_depth) != net->head_depth)
        return complain("llama.rope.dimension_count must be a head's %d", net->head_depth);
    net->rotary_scale = is_scaled ? number_or(file, "llama.rope.scaling.factor", 1) : 1;
    net->rotary_base = number_or(file, "llama.rope.freq_base", 10000);
    net->epsilon = number_or(file, "llama.attention.layer_norm_rms_epsilon", -1);
    if (net->rotary_scale > 0 && net->rotary_base > 0 && net->epsilon >= 0) return true;
    return complain("the file needs a usable llama.attention.layer_norm_rms_epsilon, "
                    "llama.rope.freq_base and llama.rope.scaling.factor");
}

/* Takes over `whole`, which may be NULL after a failure. */
static bool place(const model *llama, wf_array **slot, wf_array *whole, const char *spec) {
    wf_array_release(*slot);
    *slot = llama->mesh ? wf_array_shard(whole, llama->mesh, spec) : wf_array_retain(whole);
    wf_array_release(whole);
    return *slot || weft_failed();
}

static bool load_weight(model *llama, int slot, const char *name, const char *spec) {
    llama->arrays_read++;
    llama->formats[slot] = wf_weights_format(llama->file, name);
    return place(llama, &llama->weights[slot], wf_weights_array(llama->file, name), spec);
}

/* A model with no output matrix uses its embedding. */
static bool load_output(model *llama) {
    if (wf_weights_format(llama->file, "output.weight"))
        return load_weight(llama, OUTPUT, "output.weight", "model");
    llama->weights[OUTPUT] = wf_array_retain(llama->weights[EMBEDDING]);
    llama->formats[OUTPUT] = llama->formats[EMBEDDING];
    return true;
}

/* From Llama 3.1 on, each frequency of the rotation has a divisor. */
static bool load_rotary_divisors(model *llama) {
    if (wf_weights_format(llama->file, "rope_freqs.weight"))
        return load_weight(llama, ROTARY_DIVISORS, "rope_freqs.weight", "");
    llama->formats[ROTARY_DIVISORS] = "F32";
    wf_array *one = wf_array_from_host(llama->context, WF_F32, 0, NULL, &(float){1});
    return place(llama, &llama->weights[ROTARY_DIVISORS], one, "");
}

static bool load_layer(model *llama, int number) {
    static const struct {
        const char *name, *spec;
    } arrays[LAYER_ARRAYS] = {
        [ATTENTION_NORM] = {"attn_norm", ""},
        [QUERY] = {"attn_q", "model"},
        [KEY] = {"attn_k", "model"},
        [VALUE] = {"attn_v", "model"},
        [ATTENTION_OUT] = {"attn_output", "_,model"},
        [MLP_NORM] = {"ffn_norm", ""},
        [GATE] = {"ffn_gate", "model"},
        [UP] = {"ffn_up", "model"},
        [DOWN] = {"ffn_down", "_,model"},
    };
    for (int i = 0; i < LAYER_ARRAYS; i++) {
        char name[64];
        snprintf(name, sizeof name, "blk.%d.%s.weight", number, arrays[i].name);
        if (!load_weight(llama, SHARED_ARRAYS + number * LAYER_ARRAYS + i, name, arrays[i].spec))
            return false;
    }
    return true;
}

static bool load_weights(model *llama) {
    if (!load_weight(llama, EMBEDDING, "token_embd.weight", "model") ||
        !load_weight(llama, FINAL_NORM, "output_norm.weight", "") || !load_output(llama) ||
        !load_rotary_divisors(llama))
        return false;
    for (int i = 0; i < llama->net.layers; i++)
        if (!load_layer(llama, i)) return false;
    if (wf_array_rank(llama->weights[EMBEDDING]) < 2 || model_vocabulary(llama) < 1)
        return complain("token_embd.weight is not a matrix");
    if (wf_weights_name(llama->file, llama->arrays_read))
        return complain("the file has arrays beyond a plain Llama's %d, such as biases",
                        llama->arrays_read);
    return true;
}

static bool create_step(model *llama, int devices) {
    int weights = weight_count(llama), cache = 2 * llama->net.layers;
    char arguments[128], results[32], axes[32];
    snprintf(arguments, sizeof arguments, "weights=%d,cache=%d,tokens,position,length", weights,
             cache);
    snprintf(results, sizeof results, "cache=%d,next", cache);
    llama->step =
        wf_jit_create(llama->context, network_step, weights + cache + 3, cache + 1, &llama->net);
    if (wf_jit_set_groups(llama->step, arguments, results) || wf_jit_donate(llama->step, "cache"))
        return weft_failed();
    if (devices == 1) return true;
    snprintf(axes, sizeof axes, "model=%d", devices);
    llama->mesh = wf_mesh_get(llama->context, axes, 0, NULL);
    if (wf_jit_set_mesh(llama->step, llama->mesh) ||
        wf_jit_set_shardings(llama->step, NULL, "cache=model"))
        return weft_failed();
    return true;
}

model *model_load(wf_context *context, const wf_weights *file, int devices, bool is_exact) {
    model *llama = allocate(1, sizeof *llama);
    llama->context = context;
    llama->file = file;
    llama->net = (network){.is_exact = is_exact, .formats = llama->formats};
    if (read_sizes(llama) && read_constants(file, &llama->net) && create_step(llama, devices) &&
        load_weights(llama))
        return llama;
    model_release(llama);
    return NULL;
}

static void release_arrays(wf_array **arrays, int count) {
    for (int i = 0; i < count; i++) wf_array_release(arrays[i]);
}

void model_release(model *llama) {
    if (!llama) return;
    release_arrays(llama->weights, weight_count(llama));
    release_arrays(llama->cache, 2 * llama->net.layers);
    wf_jit_release(llama->step);
    free(llama);
}

static int64_t rounded_up(int64_t number, int64_t step) {
    return (number + step - 1) / step * step;
}

bool model_start(model *llama, int64_t total) {
    if (total > llama->longest)
        return complain("%lld tokens are more than the model's %d", (long long)total,
                        llama->longest);
    const network *net = &llama->net;
    int64_t shape[] = {net->key_heads, rounded_up(total, CAPACITY_STEP), net->head_depth};
    wf_device *device = wf_device_default(llama->context);
    for (int i = 0; i < 2 * net->layers; i++)
        if (!place(llama, &llama->cache[i], wf_array_create(device, WF_F16, 3, shape, NULL),
                   "model"))
            return false;
    llama->position = 0;
    return true;
}

static int64_t padded_size(int length) {
    return length == 1 ? 1 : rounded_up(length, CHUNK_STEP);
}

static bool compile_chunk(const model *llama, int length) {
    wf_array *in[MOST_WEIGHTS + 2 * MOST_LAYERS + 3], **next = in;
    for (int i = 0; i < weight_count(llama); i++) *next++ = llama->weights[i];
    for (int i = 0; i < 2 * llama->net.layers; i++) *next++ = llama->cache[i];
    next[0] = wf_array_placeholder(llama->context, WF_I32, WF_DIMS(padded_size(length)));
    for (int i = 1; i < 3; i++) next[i] = wf_array_placeholder(llama->context, WF_I32, 0, NULL);
    wf_executable *code = wf_jit_compile(llama->step, in, NULL, 0);
    bool fine = code || weft_failed();
    wf_executable_release(code);
    release_arrays(next, 3);
    return fine;
}

bool model_compile(const model *llama, int count) {
    if (count >= CHUNK && !compile_chunk(llama, CHUNK)) return false;
    return count % CHUNK == 0 || compile_chunk(llama, count % CHUNK);
}

/* Later tokens overwrite what padding puts in the cache. Padding always fits, as a prompt starts at
 * position 0 and the capacity is whole chunks. */
static bool read_chunk(model *llama, const int32_t *tokens, int32_t length, int32_t *next) {
    int32_t padded[CHUNK] = {0};
    memcpy(padded, tokens, (size_t)length * sizeof *tokens);
    int64_t size = padded_size(length);
    wf_array *given[] = {wf_array_from_host(llama->context, WF_I32, WF_DIMS(size), padded),
                         wf_array_from_host(llama->context, WF_I32, 0, NULL, &llama->position),
                         wf_array_from_host(llama->context, WF_I32, 0, NULL, &length), NULL};
    wf_array **groups[] = {llama->weights, llama->cache, &given[0], &given[1], &given[2]};
    bool fine = !wf_jit_update(llama->step, groups, &given[3]) &&
                !wf_array_to_host(given[3], next, sizeof *next);
    release_arrays(given, 4);
    llama->position += length;
    return fine || weft_failed();
}

bool model_read(model *llama, const int32_t *tokens, int count, int32_t *next) {
    for (int i = 0; i < count; i++)
        if (tokens[i] >= model_vocabulary(llama))
            return complain("the model has no token %d", tokens[i]);
    for (int done = 0; done < count; done += CHUNK) {
        int length = count - done < CHUNK ? count - done : CHUNK;
        if (!read_chunk(llama, tokens + done, length, next)) return false;
    }
    return true;
}

int model_vocabulary(const model *llama) {
    return (int)wf_array_dims(llama->weights[EMBEDDING])[0];
}

int model_longest(const model *llama) {
    return llama->longest;
}

int64_t model_compile_count(const model *llama) {
    return wf_jit_compile_count(llama->step);
}
