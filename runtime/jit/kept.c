/* Compiles an executable's recipes, and makes or finds what it keeps of its literals. */
#include "runtime/jit/kept.h"

#include "ir/passes.h"
#include "runtime/jit/executable.h"
#include "support/integer.h"

#include <stdlib.h>
#include <string.h>

/* In the context's list, under its mutex. Like a program's code, it is no part of the heap. */
typedef struct literal_block {
    hash128 key;
    int users;
    void *data;
    size_t bytes;
    struct literal_block *next;
} literal_block;

typedef struct {
    wf_executable *executable;
    wf_device *device;
    const pipeline *line;
    table loaded; /* recipes, by the hashes of their modules */
} kept_loader;

wf_status kept_make(wf_device *device, loaded_program *recipe, void *const *arguments,
                    ir_ints offsets, void *block, void **results) {
    wf_array *workspace = heap_take(device, recipe->workspace_bytes);
    if (!workspace) return wf_last_status();
    EACH (i, offsets) results[i] = address_plus(block, offsets.at[i]);
    wf_status status = device->backend->run(
        &(device_run){device, recipe, arguments, results, workspace->buffer.data});
    heap_give(workspace);
    return status;
}

static loaded_program *load_recipe(kept_loader *loader, const ir_module *module) {
    hash128 hash = ir_hash(module);
    void **known = table_slot(&loader->loaded, &hash, sizeof hash);
    if (*known) return *known;
    const program *compiled = pipeline_compile_recipe(loader->line, module);
    kept_values *kept = loader->executable->kept_values;
    PUSH(loader->executable->memory, kept->recipes, NULL);
    *known = loader->device->backend->load(loader->device, compiled, NULL);
    if (!*known) error_raise_last();
    return kept->recipes.at[kept->recipes.count - 1] = *known;
}

/* Gives the context's block with that key, or else adds `added`, which may be NULL. */
static literal_block *use_literal_block(wf_context *context, hash128 key, literal_block *added) {
    pthread_mutex_lock(&context->mutex);
    literal_block *found = context->literal_blocks;
    while (found && !hash_equal(found->key, key)) found = found->next;
    if (!found && added) {
        added->next = context->literal_blocks;
        found = context->literal_blocks = added;
    }
    if (found) found->users++;
    pthread_mutex_unlock(&context->mutex);
    return found;
}

static void release_literal_block(wf_device *device, literal_block *block) {
    wf_context *context = device->context;
    pthread_mutex_lock(&context->mutex);
    bool is_last = --block->users == 0;
    literal_block **link = &context->literal_blocks;
    while (*link && *link != block) link = &(*link)->next;
    if (is_last && *link) *link = block->next;
    pthread_mutex_unlock(&context->mutex);
    if (!is_last) return;
    if (block->data) device->backend->free(device, block->data, block->bytes);
    free(block);
}

static void fill_from_literals(kept_loader *loader, const kept_recipe *recipe, kept_block *block) {
    void *data = block->made->data;
    if (!recipe->module) {
        memcpy(data, recipe->literals.at[0]->data, recipe->literals.at[0]->data_size);
        return;
    }
    arena *memory = loader->line->memory;
    void **arguments = NEW_ARRAY(memory, void *, recipe->literals.count);
    EACH (i, recipe->literals) arguments[i] = (void *)recipe->literals.at[i]->data;
    if (kept_make(loader->device, load_recipe(loader, recipe->module), arguments, block->offsets,
                  data, NEW_ARRAY(memory, void *, block->offsets.count)))
        error_raise_last();
}

/* A block joins the context's list only once it is filled. */
static void find_or_make(kept_loader *loader, const kept_recipe *recipe, kept_block *block) {
    wf_device *device = loader->device;
    block->made = use_literal_block(device->context, block->slot, NULL);
    if (block->made) return;
    literal_block *own = block->made = allocate_zeroed(sizeof *own);
    if (!own) error_raise_last();
    *own = (literal_block){block->slot, .users = 1, .bytes = (size_t)block->bytes};
    own->data = device->backend->allocate(device, own->bytes);
    if (!own->data) error_raise_last();
    fill_from_literals(loader, recipe, block);
    block->made = use_literal_block(device->context, block->slot, own);
    release_literal_block(device, own);
}

/* Positions tell apart the uses of one array with several others. */
static hash128 slot_of(const kept_loader *loader, const kept_recipe *recipe) {
    text key = {.memory = loader->line->memory};
    text_append(&key, &loader->device->ordinal, sizeof loader->device->ordinal);
    hash128 part = recipe->module ? ir_hash(recipe->module) : (hash128){0};
    text_append(&key, &part, sizeof part);
    if (recipe->arguments.count > 1)
        text_append(&key, recipe->arguments.at,
                    (size_t)recipe->arguments.count * sizeof *recipe->arguments.at);
    EACH (i, recipe->literals) {
        part = hash_bytes(recipe->literals.at[i]->data, recipe->literals.at[i]->data_size);
        text_append(&key, &part, sizeof part);
    }
    return hash_bytes(key.data, key.size);
}

static kept_block lay_out_block(const kept_loader *loader, const kept_recipe *recipe) {
    arena *memory = loader->executable->memory;
    ir_values values =
        recipe->module ? recipe->module->main->results : recipe->literals.at[0]->results;
    int64_t *offsets = NEW_ARRAY(memory, int64_t, values.count), bytes = 0;
    EACH (i, values) {
        offsets[i] = bytes;
        bytes += round_up(max_i64(ir_bytes(values.at[i]->type), 1), PROGRAM_ALIGNMENT);
    }
    int count = recipe->arguments.count;
    return (kept_block){
        slot_of(loader, recipe),
        .arguments = {count, COPY_ARRAY(memory, int64_t, recipe->arguments.at, count)},
        .offsets = {values.count, offsets}, .bytes = bytes};
}

static void add_block(kept_loader *loader, const kept_recipe *recipe) {
    kept_values *kept = loader->executable->kept_values;
    PUSH(loader->executable->memory, kept->blocks, lay_out_block(loader, recipe));
    kept_block *block = &kept->blocks.at[kept->blocks.count - 1];
    kept->value_count += block->offsets.count;
    if (recipe->arguments.count) {
        block->recipe = load_recipe(loader, recipe->module);
        return;
    }
    find_or_make(loader, recipe, block);
    block->data = block->made->data;
}

void kept_load(wf_executable *executable, const pipeline *line) {
    if (!line->recipes.count) return;
    kept_values *kept = executable->kept_values = NEW(executable->memory, kept_values);
    kept_loader loader = {executable, executable->key.device, line, {.memory = line->memory}};
    int64_t bytes = 0;
    EACH (i, line->recipes) {
        add_block(&loader, &line->recipes.at[i]);
        bytes += kept->blocks.at[i].bytes;
    }
    int64_t *workspace_bytes = &executable->loaded->workspace_bytes, pointer = sizeof(void *);
    kept->addresses_at = round_up(*workspace_bytes, PROGRAM_ALIGNMENT);
    kept->held_at = kept->addresses_at + pointer * (executable->argument_count + kept->value_count);
    *workspace_bytes = round_up(kept->held_at + pointer * kept->blocks.count, PROGRAM_ALIGNMENT);
    context_log(executable->context, LOG_COMPILE, "%s: keeps %d values of %lld bytes between calls",
                executable->name, kept->value_count, (long long)bytes);
}

void kept_unload(wf_executable *executable) {
    const kept_values *kept = executable->kept_values;
    wf_device *device = executable->key.device;
    EACH (i, kept->recipes)
        if (kept->recipes.at[i]) device->backend->unload(device, kept->recipes.at[i]);
    EACH (i, kept->blocks)
        if (kept->blocks.at[i].made) release_literal_block(device, kept->blocks.at[i].made);
}
