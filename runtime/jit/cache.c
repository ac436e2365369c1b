/* A jit's memory cache: a hash table that drops its least recently used executable when full.
 * An executable joins it before it is built, so threads that miss on one key compile once. */
#include "runtime/jit/executable.h"

static wf_executable **bucket_of(const signature *key) {
    return &key->jit->cache.buckets[(key->hash >> 32) % CACHE_BUCKETS];
}

/* The next three need the lock. */

static wf_executable *find_and_use(const signature *key) {
    wf_executable *found = *bucket_of(key);
    while (found && !signature_equal(&found->key, key)) found = found->next;
    if (!found) return NULL;
    found->users++;
    found->used_at = key->jit->cache.clock++;
    return found;
}

typedef struct {
    wf_executable *oldest, *latest; /* NULL if the cache is empty */
} use_order;

static use_order by_last_use(const executable_cache *cache) {
    use_order ends = {NULL, NULL};
    for (int i = 0; i < CACHE_BUCKETS; i++) {
        for (wf_executable *next = cache->buckets[i]; next; next = next->next) {
            if (!ends.oldest || next->used_at < ends.oldest->used_at) ends.oldest = next;
            if (!ends.latest || next->used_at > ends.latest->used_at) ends.latest = next;
        }
    }
    return ends;
}

/* Returns the executable if the cache held it, and then the cache's use is for the caller to end.
 */
static wf_executable *unlink_executable(wf_executable *executable) {
    wf_executable **link = bucket_of(&executable->key);
    while (*link && *link != executable) link = &(*link)->next;
    if (!*link) return NULL;
    *link = executable->next;
    executable->key.jit->cache.count--;
    return executable;
}

void cache_release(wf_executable *executable) {
    if (!executable) return;
    spin_lock *lock = executable->lock;
    lock_take(lock);
    int users = --executable->users;
    lock_drop(lock);
    if (!users) executable_destroy(executable);
}

static void evict(wf_executable *executable) {
    spin_lock *lock = executable->lock;
    lock_take(lock);
    wf_executable *unlinked = unlink_executable(executable);
    lock_drop(lock);
    cache_release(unlinked);
}

void cache_clear(wf_jit *jit) {
    for (int i = 0; i < CACHE_BUCKETS; i++)
        while (jit->cache.buckets[i]) evict(jit->cache.buckets[i]);
}

static wf_executable *look_up(const signature *key) {
    lock_take(key->jit->cache.lock);
    wf_executable *found = find_and_use(key);
    lock_drop(key->jit->cache.lock);
    return found;
}

static void log_miss(arena *memory, void *data) {
    const signature *const *keys = data, *before = keys[0], *now = keys[1];
    context_log(now->jit->context, LOG_COMPILE, "%s: %s", now->jit->name,
                before ? signature_difference(memory, before, now) : "the first signature");
}

/* Returns the added executable, unless another thread has added its like meanwhile. */
static wf_executable *add(wf_executable *added) {
    wf_jit *jit = added->key.jit;
    executable_cache *cache = &jit->cache;
    lock_take(cache->lock);
    wf_executable *rival = find_and_use(&added->key);
    if (rival) {
        lock_drop(cache->lock);
        return rival;
    }
    use_order ends = by_last_use(cache);
    wf_executable *latest = ends.latest, *oldest = NULL;
    if (latest) latest->users++;
    if (cache->count == CACHE_CAPACITY) oldest = unlink_executable(ends.oldest);
    added->users = 2; /* the cache and the caller */
    added->used_at = cache->clock++;
    added->next = *bucket_of(&added->key);
    *bucket_of(&added->key) = added;
    cache->count++;
    signature_purpose purpose = added->key.purpose;
    if (purpose == FOR_EXACT_SIZES || purpose == FOR_PADDED_SIZES) cache->misses++;
    lock_drop(cache->lock);
    bool is_for_a_call = purpose == FOR_EXACT_SIZES || purpose == FOR_BOUNDED_CALL;
    if (is_for_a_call && context_logs(jit->context, LOG_COMPILE))
        with_arena(log_miss, (const signature *[]){latest ? &latest->key : NULL, &added->key});
    if (oldest) context_log(jit->context, LOG_CACHE, "%s: dropped its stalest code", jit->name);
    cache_release(latest);
    cache_release(oldest);
    return added;
}

/* The thread that was building it stayed behind at a fork. */
static bool is_abandoned(const wf_executable *executable) {
    return executable->state != EXECUTABLE_READY && executable->generation != fork_generation();
}

wf_executable *cache_claim(const signature *key, bool *is_new) {
    *is_new = false;
    wf_executable *found = look_up(key);
    if (found && !is_abandoned(found)) return found;
    if (found) evict(found);
    cache_release(found);
    wf_executable *made = executable_create(key);
    if (!made) return NULL;
    found = add(made);
    *is_new = found == made;
    if (!*is_new) executable_destroy(made);
    return found;
}

void cache_publish(wf_executable *executable, wf_status status) {
    if (status) evict(executable);
    executable->state = status ? EXECUTABLE_FAILED : EXECUTABLE_READY;
    futex_wake_all(&executable->state);
}

static wf_status await_build(wf_executable *executable) {
    for (;;) {
        uint32_t state = executable->state;
        if (state == EXECUTABLE_READY || state == EXECUTABLE_FAILED) return WF_OK;
        if (state == EXECUTABLE_TRACING && pthread_equal(executable->tracer, pthread_self()))
            return error_set(WF_ERROR_TRACE, "%s calls itself while it is being traced",
                             executable->name);
        futex_wait(&executable->state, state);
    }
}

static wf_status trace_and_build(wf_executable *executable, void *uses_caches) {
    wf_status status = executable_trace(executable);
    if (status || executable->key.purpose == FOR_COMPARISON) return status;
    if (executable->key.purpose == FOR_BOUNDED_CALL) {
        status = executable_share_padded(executable);
        if (status || executable->padded) return status;
        executable->key.jit->cache.misses++;
    }
    return executable_build(executable, *(bool *)uses_caches);
}

/* If another thread's build fails, this one tries for itself, and so gets its own error. */
wf_executable *cache_acquire_with(const signature *key, executable_maker *build, void *data) {
    for (;;) {
        bool is_new;
        wf_executable *executable = cache_claim(key, &is_new);
        if (!executable || executable->state == EXECUTABLE_READY) return executable;
        wf_status status = is_new ? build(executable, data) : await_build(executable);
        if (is_new) cache_publish(executable, status);
        if (!status && executable->state == EXECUTABLE_READY) return executable;
        cache_release(executable);
        if (status) return NULL;
    }
}

wf_executable *cache_acquire(const signature *key) {
    wf_executable *found = look_up(key);
    if (found && found->state == EXECUTABLE_READY) return found;
    cache_release(found);
    return cache_acquire_with(key, trace_and_build, &(bool){true});
}

wf_executable *cache_replace(const signature *key) {
    wf_executable *old = look_up(key);
    if (old) evict(old);
    cache_release(old);
    return cache_acquire_with(key, trace_and_build, &(bool){false});
}
