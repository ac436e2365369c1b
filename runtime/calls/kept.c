/* Finds a call's kept values on its constant arguments, and makes those that are missing. */
#include "runtime/jit/kept.h"

#include "runtime/calls/call.h"
#include "runtime/objects/derived.h"

typedef struct {
    wf_array *owner; /* the largest of the recipe's arguments */
    derived_key key;
    int64_t source_bytes;
} block_home;

static block_home home_of(const kept_block *block, wf_array *const *in) {
    block_home home = {in[block->arguments.at[0]], {block->slot}};
    EACH (i, block->arguments) {
        wf_array *array = in[block->arguments.at[i]];
        if (ir_bytes(array->type) > ir_bytes(home.owner->type)) home.owner = array;
        home.source_bytes += ir_bytes(array->type);
        uint64_t chain[] = {home.key.sources.low, home.key.sources.high, (uintptr_t)array->home,
                            array->serial};
        home.key.sources = hash_bytes(chain, sizeof chain);
    }
    return home;
}

static wf_status fill_block(const kept_block *block, const device_run *run, void *data) {
    call_room room;
    int count = block->arguments.count;
    void **lists = room_take(&room, run->device->context->host,
                             (count + block->offsets.count) * (int64_t)sizeof(void *));
    if (!lists) return wf_last_status();
    EACH (i, block->arguments) lists[i] = run->arguments[block->arguments.at[i]];
    wf_status status =
        kept_make(run->device, block->recipe, lists, block->offsets, data, lists + count);
    room_give(&room);
    return status;
}

/* Threads that miss at once each make the block, and the last one's stays. */
static wf_array *hold_block(const kept_block *block, wf_array *const *in, const device_run *run) {
    block_home home = home_of(block, in);
    wf_array *array = derived_find(home.owner, home.key);
    if (array) return array;
    array = array_create(run->device, ir_tensor(WF_U8, IR_INTS(block->bytes)));
    if (array && !fill_block(block, run, array->buffer.data) &&
        !derived_add(home.owner, home.key, array, home.source_bytes))
        return array;
    wf_array_release(array);
    return NULL;
}

wf_status kept_hold(const wf_executable *executable, wf_array *const *in, device_run *run) {
    const kept_values *kept = executable->kept_values;
    void **addresses = address_plus(run->workspace, kept->addresses_at);
    wf_array **held = address_plus(run->workspace, kept->held_at);
    int count = 0;
    for (; count < executable->argument_count; count++) addresses[count] = run->arguments[count];
    run->arguments = addresses;
    EACH (b, kept->blocks) {
        const kept_block *block = &kept->blocks.at[b];
        held[b] = block->recipe ? hold_block(block, in, run) : NULL;
        if (block->recipe && !held[b]) {
            arrays_release(held, b);
            return wf_last_status();
        }
        void *data = held[b] ? held[b]->buffer.data : block->data;
        EACH (i, block->offsets) addresses[count++] = address_plus(data, block->offsets.at[i]);
    }
    return WF_OK;
}

void kept_let_go(const wf_executable *executable, const device_run *run) {
    const kept_values *kept = executable->kept_values;
    arrays_release(address_plus(run->workspace, kept->held_at), kept->blocks.count);
}
