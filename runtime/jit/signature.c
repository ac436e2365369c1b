/* A call's signature: checking its arguments, placing it, and comparing it with another. */
#include "runtime/sharded/jit.h"
#include "support/hash.h"
#include "support/text.h"

#include <string.h>

enum { DIFFERENCES_SHOWN = 8 };

static wf_status refuse_argument(const wf_jit *jit, int index, const wf_array *array) {
    return array_refuse_argument(array, jit->context, jit->name,
                                 jit_argument_name(jit, index).text);
}

static wf_status refuse_placement(const signature *key, int first, int second) {
    return error_set(WF_ERROR_DEVICE,
                     "%s: %s is committed to %s, but %s to %s; move one with wf_array_put, or pin "
                     "the jit with wf_jit_set_device",
                     key->jit->name, jit_argument_name(key->jit, first).text,
                     key->in[first]->device->name, jit_argument_name(key->jit, second).text,
                     key->in[second]->device->name);
}

void signature_move(signature *key, wf_mesh *mesh) {
    key->mesh = mesh;
    key->device = mesh->local.count ? mesh->devices[mesh->local.at[0]] : mesh->context->host;
    key->brings = key->commits = true;
}

static wf_status place_by_arguments(signature *key) {
    int first = 0; /* of those that are committed */
    for (int i = 0; i < key->jit->function.input_count; i++) {
        const wf_array *array = key->in[i];
        if (!array->committed || array->device == key->device) continue;
        if (key->device) return refuse_placement(key, first, i);
        key->device = array->device;
        first = i;
    }
    key->commits = key->device != NULL;
    if (key->device) return WF_OK;
    key->device = context_default_device(key->jit->context);
    if (key->device->serves) key->device = key->device->serves;
    return WF_OK;
}

/* `found` is the mesh of an argument or of the text, or NULL. */
static wf_status place(signature *key, wf_mesh *found) {
    wf_device *pinned = atomic_load_explicit(&key->jit->pinned, memory_order_acquire);
    wf_mesh *own = atomic_load_explicit(&key->jit->mesh, memory_order_acquire);
    if (pinned) {
        key->device = pinned;
        key->commits = true;
    } else if (own) {
        signature_move(key, own);
    } else if (found) {
        signature_move(key, found);
        key->brings = false;
    } else {
        return place_by_arguments(key);
    }
    return WF_OK;
}

wf_status signature_make(signature *key, wf_jit *jit, wf_array *const *in, const void *statics,
                         size_t size, bool to_run) {
    if (!in && !to_run) in = jit->declared;
    if (jit->symbolic && in == jit->declared)
        return error_set(WF_ERROR_ARGUMENT, "%s has symbolic sizes, so it needs arguments",
                         jit->name);
    int count = jit->function.input_count;
    if (!in && count) return error_set(WF_ERROR_ARGUMENT, "%s: the arguments are NULL", jit->name);
    if (!statics && size)
        return error_set(WF_ERROR_ARGUMENT, "%s: the static argument is NULL", jit->name);
    *key = (signature){.jit = jit, .in = in, .statics = statics, .static_size = size};
    uint64_t hash = size ? hash_bytes(statics, size).low : 0;
    wf_mesh *found = jit->text_names_devices ? jit->text_mesh : NULL;
    for (int i = 0; i < count; i++) {
        const wf_array *array = in[i];
        if (!array || array_context(array) != jit->context ||
            (to_run && array->state != ARRAY_READY))
            return refuse_argument(jit, i, array);
        hash = hash_mix(hash, array->hash);
        if (array->shards && !found) found = array->shards->laid_out->mesh;
    }
    key->hash = hash;
    return place(key, found ? found : jit->text_mesh);
}

static bool same_type(const wf_array *a, const wf_array *b) {
    if (a->type.dtype != b->type.dtype || a->type.rank != b->type.rank) return false;
    for (int i = 0; i < a->type.rank; i++)
        if (a->dims[i] != b->dims[i]) return false;
    return true;
}

static const layout *layout_at(const signature *key, int index) {
    return key->mesh ? sharded_key_layout(key, index) : NULL;
}

static bool same_statics(const signature *a, const signature *b) {
    return a->static_size == b->static_size &&
           (!a->static_size || !memcmp(a->statics, b->statics, a->static_size));
}

bool signature_equal(const signature *a, const signature *b) {
    if (a->hash != b->hash || a->device != b->device || a->mesh != b->mesh || !same_statics(a, b))
        return false;
    if (a->purpose != b->purpose || !hash_equal(a->padded, b->padded)) return false;
    int count = a->jit->function.input_count;
    for (int i = 0; i < count; i++)
        if (!same_type(a->in[i], b->in[i]) || a->in[i]->is_offloaded != b->in[i]->is_offloaded)
            return false;
    if (!a->mesh) return true;
    for (int i = 0; i < count; i++)
        if (sharded_key_layout(a, i) != sharded_key_layout(b, i)) return false;
    return true;
}

static bool fits_declared(ir_type type, ir_type declared) {
    if (type.dtype != declared.dtype || type.rank != declared.rank) return false;
    for (int i = 0; i < type.rank; i++) {
        bool is_free = declared.dims[i] == SYMBOLIC_SIZE;
        if (is_free ? type.dims[i] == SYMBOLIC_SIZE : type.dims[i] != declared.dims[i])
            return false;
    }
    return true;
}

int signature_bounded_axis(const signature *key, ir_free_size bound) {
    int rank = key->in[bound.argument]->type.rank;
    int axis = bound.axis < 0 ? bound.axis + rank : bound.axis;
    return axis >= 0 && axis < rank ? axis : -1;
}

wf_array **signature_resized_arguments(arena *memory, const signature *key,
                                       const int64_t *lengths) {
    const wf_jit *jit = key->jit;
    wf_array **in = COPY_ARRAY(memory, wf_array *, key->in, jit->function.input_count);
    for (int a = 0; a < jit->function.input_count; a++) {
        ir_dims dims = ir_dims_of(ir_shape(in[a]->type));
        EACH (i, jit->bounds)
            if (jit->bounds.at[i].argument == a)
                dims.at[signature_bounded_axis(key, jit->bounds.at[i])] = lengths[i];
        if (ir_ints_find(ir_dims_view(&dims), SYMBOLIC_SIZE) >= 0)
            error_raise(WF_ERROR_ARGUMENT,
                        "%s: %s has a symbolic size with no bound; give it one, or give arguments",
                        jit->name, jit_argument_name(jit, a).text);
        if (ir_ints_equal(ir_dims_view(&dims), ir_shape(in[a]->type))) continue;
        ir_type type = ir_tensor(in[a]->type.dtype, ir_dims_view(&dims));
        if (ir_type_check(type)) error_raise_last();
        in[a] = array_signature(memory, jit->context, type);
    }
    return in;
}

static wf_status check_bound(const signature *key, ir_free_size bound) {
    ir_type type = key->in[bound.argument]->type;
    int axis = signature_bounded_axis(key, bound);
    if (axis >= 0 && type.dims[axis] <= bound.bound) return WF_OK;
    return error_set(WF_ERROR_TYPE, "%s: %s is %s, but must have an axis %d of at most %lld",
                     key->jit->name, jit_argument_name(key->jit, bound.argument).text,
                     ir_type_name(type).text, bound.axis, (long long)bound.bound);
}

wf_status signature_check_declared(const signature *key) {
    const wf_jit *jit = key->jit;
    for (int i = 0; jit->module && i < jit->function.input_count; i++)
        if (!fits_declared(key->in[i]->type, jit->declared[i]->type))
            return error_set(WF_ERROR_TYPE, "%s: %s is %s, but the program expects %s", jit->name,
                             jit_argument_name(jit, i).text, ir_type_name(key->in[i]->type).text,
                             ir_type_name(jit->declared[i]->type).text);
    EACH (i, jit->bounds)
        if (check_bound(key, jit->bounds.at[i])) return wf_last_status();
    return WF_OK;
}

signature signature_copy(arena *memory, const signature *key) {
    int count = key->jit->function.input_count;
    wf_array **in = NEW_ARRAY(memory, wf_array *, count);
    for (int i = 0; i < count; i++) {
        const layout *laid_out = layout_at(key, i);
        in[i] = laid_out ? sharded_signature(memory, laid_out, key->in[i]->type)
                         : array_signature(memory, key->jit->context, key->in[i]->type);
        in[i]->is_offloaded = key->in[i]->is_offloaded;
    }
    signature copy = *key;
    copy.in = in;
    copy.statics = key->static_size ? arena_copy(memory, key->statics, key->static_size, 1) : NULL;
    return copy;
}

const char *signature_difference(arena *memory, const signature *before, const signature *now) {
    text out = {.memory = memory};
    int differences = 0;
    for (int i = 0; i < now->jit->function.input_count; i++)
        if (!same_type(before->in[i], now->in[i]) && differences++ < DIFFERENCES_SHOWN)
            text_format(&out, "; %s was %s, is %s", jit_argument_name(now->jit, i).text,
                        ir_type_name(before->in[i]->type).text,
                        ir_type_name(now->in[i]->type).text);
    for (int i = 0; before->mesh == now->mesh && i < now->jit->function.input_count; i++) {
        const layout *was = layout_at(before, i), *is = layout_at(now, i);
        if (was != is && differences++ < DIFFERENCES_SHOWN)
            text_format(&out, "; the spec of %s was %s, is %s", jit_argument_name(now->jit, i).text,
                        was ? was->spec : "none", is ? is->spec : "none");
    }
    for (int i = 0; i < now->jit->function.input_count; i++)
        if (before->in[i]->is_offloaded != now->in[i]->is_offloaded &&
            differences++ < DIFFERENCES_SHOWN)
            text_format(&out, "; %s is in another memory", jit_argument_name(now->jit, i).text);
    if (differences > DIFFERENCES_SHOWN)
        text_format(&out, "; %d more arguments changed", differences - DIFFERENCES_SHOWN);
    if (!same_statics(before, now)) text_format(&out, "; the static argument changed");
    if (before->mesh != now->mesh)
        text_format(&out, "; the mesh was %s, is %s", before->mesh ? before->mesh->axes : "none",
                    now->mesh ? now->mesh->axes : "none");
    else if (before->device != now->device)
        text_format(&out, "; the device was %s, is %s", before->device->name, now->device->name);
    return out.size ? out.data + 2 : "nothing changed";
}
