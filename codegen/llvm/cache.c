/* Programs take copies of objects, so nothing refers to the cache, and each program stays whole.
 * Objects are kept in two generations. When the younger is full the older is dropped, and with it
 * whatever no program has taken since it was the younger. */
#include "codegen/llvm/cache.h"

#include "support/integer.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* A program takes an object if it wants a part of one in so many. That bounds its idle code. */
enum { LEAST_WANTED_PART = 32, MOST_IDLE_MACHINES = 16 };

typedef struct {
    hash128 target, kernel;
    int64_t is_quick;
} kernel_key;

typedef struct kept_object kept_object;

typedef struct {
    kernel_key key;
    const char *name;
    kept_object *object;
} kept_kernel;

struct kept_object {
    program_bytes code;
    LIST(kept_kernel) kernels;
};

typedef struct {
    table kernels; /* of kept_kernel, in an arena of its own that holds all the generation */
    int64_t bytes;
} generation;

typedef struct {
    hash128 target;
    bool is_quick;
    LLVMTargetMachineRef machine;
} idle_machine;

struct codegen_cache {
    pthread_mutex_t lock;
    int64_t most_bytes;
    generation younger, older;
    idle_machine idle[MOST_IDLE_MACHINES];
    int idle_count;
};

codegen_cache *codegen_cache_create(int64_t most_bytes) {
    codegen_cache *cache = calloc(1, sizeof *cache);
    if (!cache) {
        error_set(WF_ERROR_MEMORY, "out of memory");
        return NULL;
    }
    pthread_mutex_init(&cache->lock, NULL);
    cache->most_bytes = most_bytes;
    return cache;
}

void codegen_cache_release(codegen_cache *cache) {
    if (!cache) return;
    for (int i = 0; i < cache->idle_count; i++) LLVMDisposeTargetMachine(cache->idle[i].machine);
    arena_release(cache->younger.kernels.memory);
    arena_release(cache->older.kernels.memory);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

static void under_lock(codegen_cache *cache, void (*body)(void *data), void *data) {
    pthread_mutex_lock(&cache->lock);
    wf_status status = error_try(body, data);
    pthread_mutex_unlock(&cache->lock);
    if (status) error_raise_last();
}

/* A kernel enters the table only when all that it refers to is there. */
static void keep(generation *in, const kept_object *object) {
    enum { BYTES_A_KERNEL = 256 }; /* its name and its share of the table */
    if (!in->kernels.memory) in->kernels.memory = arena_create();
    arena *memory = in->kernels.memory;
    if (!memory) error_raise_last();
    in->bytes += object->code.count + (int64_t)object->kernels.count * BYTES_A_KERNEL;
    kept_object *copy = COPY_ARRAY(memory, kept_object, object, 1);
    copy->code.at = COPY_ARRAY(memory, char, object->code.at, object->code.count);
    copy->kernels.at = COPY_ARRAY(memory, kept_kernel, object->kernels.at, object->kernels.count);
    EACH (i, copy->kernels) {
        copy->kernels.at[i].name = arena_format(memory, "%s", copy->kernels.at[i].name);
        copy->kernels.at[i].object = copy;
    }
    EACH (i, copy->kernels)
        *table_slot(&in->kernels, &copy->kernels.at[i].key, sizeof(kernel_key)) =
            &copy->kernels.at[i];
}

static void age_if_full(codegen_cache *cache) {
    if (cache->younger.bytes < cache->most_bytes / 2) return;
    arena_release(cache->older.kernels.memory);
    cache->older = cache->younger;
    cache->younger = (generation){0};
}

typedef struct {
    codegen_cache *cache;
    kept_object object;
} addition;

static void add(void *data) {
    addition *added = data;
    keep(&added->cache->younger, &added->object);
    age_if_full(added->cache);
}

void llvm_keep_object(codegen_cache *cache, arena *memory, const llvm_unit *unit,
                      program_bytes code) {
    if (code.count > cache->most_bytes / 2) return;
    addition added = {cache, {.code = code}};
    hash128 target = target_hash(unit->target);
    EACH (i, unit->kernels) {
        const named_kernel *next = &unit->kernels.at[i];
        PUSH(memory, added.object.kernels,
             (kept_kernel){.key = {target, next->hash, unit->is_quick}, .name = next->name});
    }
    under_lock(cache, add, &added);
}

typedef struct {
    codegen_cache *cache;
    arena *memory;
    hash128 target;
    kernel_list kernels;
    object_list *objects;
} search;

/* What a search wants of one object. */
typedef struct {
    int kernel_count;
    bool is_taken;
    int position; /* in the search's objects, once it is taken */
} demand;

static demand *demand_for(table *demands, const kept_object *object) {
    uintptr_t address = (uintptr_t)object;
    void **slot = table_slot(demands, &address, sizeof address);
    if (!*slot) *slot = NEW(demands->memory, demand);
    return *slot;
}

static void take_from(generation *from, const search *s) {
    table demands = {.memory = s->memory};
    const kept_kernel **found = NEW_ARRAY(s->memory, const kept_kernel *, s->kernels.count);
    EACH (i, s->kernels) {
        const named_kernel *wanted = &s->kernels.at[i];
        kernel_key key = {s->target, wanted->hash, wanted->is_brief};
        if (!wanted->is_cached) found[i] = table_find(&from->kernels, &key, sizeof key);
        if (found[i]) demand_for(&demands, found[i]->object)->kernel_count++;
    }
    EACH (i, s->kernels) {
        if (!found[i]) continue;
        const kept_object *object = found[i]->object;
        demand *wanted = demand_for(&demands, object);
        if (wanted->kernel_count * LEAST_WANTED_PART < object->kernels.count) continue;
        if (!wanted->is_taken) {
            wanted->is_taken = true;
            wanted->position = s->objects->count;
            program_bytes code = object->code;
            code.at = COPY_ARRAY(s->memory, char, code.at, code.count);
            PUSH(s->memory, *s->objects, code);
            if (from == &s->cache->older) keep(&s->cache->younger, object);
        }
        s->kernels.at[i].is_cached = true;
        s->kernels.at[i].object = wanted->position;
        s->kernels.at[i].name = arena_format(s->memory, "%s", found[i]->name);
    }
}

static void take(void *data) {
    const search *s = data;
    take_from(&s->cache->younger, s);
    take_from(&s->cache->older, s);
    age_if_full(s->cache);
}

void llvm_find_kernels(codegen_cache *cache, arena *memory, const codegen_target *target,
                       kernel_list kernels, object_list *objects) {
    under_lock(cache, take, &(search){cache, memory, target_hash(target), kernels, objects});
}

LLVMTargetMachineRef llvm_take_machine(codegen_cache *cache, const llvm_unit *unit) {
    hash128 target = target_hash(unit->target);
    LLVMTargetMachineRef taken = NULL;
    pthread_mutex_lock(&cache->lock);
    for (int i = cache->idle_count - 1; i >= 0 && !taken; i--) {
        idle_machine *next = &cache->idle[i];
        if (!hash_equal(next->target, target) || next->is_quick != unit->is_quick) continue;
        taken = next->machine;
        *next = cache->idle[--cache->idle_count];
    }
    pthread_mutex_unlock(&cache->lock);
    return taken;
}

void llvm_give_machine(codegen_cache *cache, const llvm_unit *unit, LLVMTargetMachineRef machine) {
    idle_machine given = {target_hash(unit->target), unit->is_quick, machine};
    pthread_mutex_lock(&cache->lock);
    bool has_room = cache->idle_count < MOST_IDLE_MACHINES;
    if (has_room) cache->idle[cache->idle_count++] = given;
    pthread_mutex_unlock(&cache->lock);
    if (!has_room) LLVMDisposeTargetMachine(machine);
}
