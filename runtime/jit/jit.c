/* Making a jit and setting it up. */
#include "runtime/jit/jit.h"

#include "ir/bytecode/bytecode.h"
#include "rt/float_mode.h"
#include "runtime/cpu/bind.h"
#include "runtime/sharded/jit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A change to a jit that may raise, and its inputs. */
typedef struct {
    wf_jit *jit;
    const char *first, *second;
    size_t size;
} jit_change;

static void make_lists(void *data) {
    wf_jit *jit = data;
    jit->donated = NEW_ARRAY(jit->memory, bool, jit->function.input_count);
    jit->constant = NEW_ARRAY(jit->memory, bool, jit->function.input_count);
}

wf_jit *jit_create(wf_context *context, wf_fn *function, int n_in, int n_out, void *user) {
    wf_jit *jit = allocate_zeroed(sizeof *jit);
    if (!jit) return NULL;
    jit->references = 1;
    jit->context = context;
    jit->cache.lock =
        &context->cache_locks[context->cache_locks_dealt++ % CONTEXT_CACHE_LOCKS].lock;
    jit->name = "jit";
    jit->function = (trace_function){
        .function = function, .user = user, .input_count = n_in, .output_count = n_out};
    jit->memory = arena_create();
    if (jit->memory && !error_try(make_lists, jit)) return jit;
    jit_destroy(jit);
    return NULL;
}

void jit_destroy(wf_jit *jit) {
    if (!jit) return;
    jit_await_background(jit);
    cache_clear(jit);
    arena_release(jit->memory);
    free(jit);
}

wf_jit *wf_jit_create(wf_context *context, wf_fn *fn, int n_in, int n_out, void *user) {
    if (!context) return FAIL_NULL(NULL_ERROR("context"));
    if (!fn) return FAIL_NULL(error_set(WF_ERROR_ARGUMENT, "wf_jit_create: the function is NULL"));
    if (n_in < 0 || n_out < 0 || n_in > IR_MAX_NODES || n_out > IR_MAX_NODES)
        return FAIL_NULL(error_set(
            WF_ERROR_ARGUMENT, "wf_jit_create: %d arguments and %d results; expected from 0 to %d",
            n_in, n_out, IR_MAX_NODES));
    wf_jit *jit = jit_create(context, fn, n_in, n_out, user);
    if (jit) context_retain(context);
    return jit;
}

/* The program is read again for each signature, so its source is kept. */
static void keep_symbolic(wf_jit *jit, ir_source source, ir_free_sizes sizes) {
    source.file = arena_format(jit->memory, "%s", source.file);
    source.text = arena_copy(jit->memory, source.text, source.size, 1);
    source.free_sizes = NULL;
    jit->symbolic = COPY_ARRAY(jit->memory, ir_source, &source, 1);
    EACH (i, sizes) {
        jit->declared[sizes.at[i].argument]->dims[sizes.at[i].axis] = SYMBOLIC_SIZE;
        PUSH(jit->memory, jit->free_sizes, sizes.at[i]);
        if (sizes.at[i].bound) PUSH(jit->memory, jit->bounds, sizes.at[i]);
    }
}

static void read_text(void *data) {
    const jit_change *change = data;
    wf_jit *jit = change->jit;
    ir_free_sizes sizes = {0};
    ir_source source = {change->first,        change->second,
                        change->size,         can_call_on_host,
                        .free_sizes = &sizes, .literals = NEW(jit->memory, const table *)};
    const ir_module *module = ir_read_any(jit->memory, &source);
    jit->module = module;
    jit->name = module->name ? module->name : "main";
    jit->function.input_count = module->main->parameters.count;
    jit->function.output_count = module->main->results.count;
    make_lists(jit);
    jit->declared = NEW_ARRAY(jit->memory, wf_array *, jit->function.input_count);
    EACH (i, module->main->parameters) {
        ir_type type = module->partitions ? module->arguments[i].global_type
                                          : module->main->parameters.at[i]->type;
        jit->declared[i] = array_signature(jit->memory, jit->context, type);
        jit->donated[i] = module->arguments[i].donated;
        jit->donates |= jit->donated[i];
    }
    if (sizes.count) keep_symbolic(jit, source, sizes);
    sharded_jit_read(jit);
}

wf_jit *wf_jit_from_text(wf_context *context, const char *source, size_t size, const char *file) {
    if (!context) return FAIL_NULL(NULL_ERROR("context"));
    if (!source) return FAIL_NULL(NULL_ERROR("text"));
    wf_jit *jit = jit_create(context, NULL, 0, 0, NULL);
    if (!jit) return NULL;
    unsigned mode = float_mode_enter();
    wf_status status =
        error_try(read_text, &(jit_change){jit, file ? file : "<text>", source, size});
    float_mode_leave(mode);
    if (status) {
        jit_destroy(jit);
        return NULL;
    }
    context_retain(context);
    return jit;
}

void wf_jit_release(wf_jit *jit) {
    if (!jit || atomic_fetch_sub(&jit->references, 1) > 1) return;
    wf_context *context = jit->context;
    jit_destroy(jit);
    wf_context_release(context);
}

wf_status jit_check_unused(const wf_jit *jit, const char *function) {
    if (!jit) return error_null(function, "jit");
    if (!jit->in_use) return WF_OK;
    return error_set(WF_ERROR_ARGUMENT, "%s must come before the first use of %s", function,
                     jit->name);
}

static void set_name(void *data) {
    const jit_change *change = data;
    change->jit->name = arena_format(change->jit->memory, "%s", change->first);
}

wf_status wf_jit_set_name(wf_jit *jit, const char *name) {
    if (jit_check_unused(jit, __func__)) return wf_last_status();
    if (!name || !*name) return error_set(WF_ERROR_ARGUMENT, "a jit's name cannot be empty");
    return error_try(set_name, &(jit_change){.jit = jit, .first = name});
}

static void set_groups(void *data) {
    const jit_change *change = data;
    trace_function *function = &change->jit->function;
    group_list inputs = groups_parse(change->jit->memory, change->first, function->input_count);
    function->output_groups =
        groups_parse(change->jit->memory, change->second, function->output_count);
    function->input_groups = inputs;
}

wf_status wf_jit_set_groups(wf_jit *jit, const char *arguments, const char *results) {
    if (jit_check_unused(jit, __func__)) return wf_last_status();
    return error_try(set_groups, &(jit_change){.jit = jit, .first = arguments, .second = results});
}

/* The selected arguments, which must not be in `others`: the donated ones, or the constant. */
static ir_ints select_apart(arena *memory, const jit_change *change, const bool *others) {
    const wf_jit *jit = change->jit;
    ir_ints chosen =
        groups_select(memory, jit->function.input_groups, jit->function.input_count, change->first);
    EACH (i, chosen)
        if (others[chosen.at[i]])
            error_raise(WF_ERROR_ARGUMENT, "%s: %s cannot be both constant and donated", jit->name,
                        jit_argument_name(jit, (int)chosen.at[i]).text);
    return chosen;
}

static void donate(arena *memory, void *data) {
    const jit_change *change = data;
    wf_jit *jit = change->jit;
    ir_ints chosen = select_apart(memory, change, jit->constant);
    EACH (i, chosen) jit->donates = jit->donated[chosen.at[i]] = true;
}

wf_status wf_jit_donate(wf_jit *jit, const char *arguments) {
    if (jit_check_unused(jit, __func__)) return wf_last_status();
    if (!arguments) return error_set(WF_ERROR_ARGUMENT, "wf_jit_donate: the selection is NULL");
    return with_arena(donate, &(jit_change){.jit = jit, .first = arguments});
}

static void set_constant(arena *memory, void *data) {
    const jit_change *change = data;
    ir_ints chosen = select_apart(memory, change, change->jit->donated);
    EACH (i, chosen) change->jit->constant[chosen.at[i]] = true;
}

wf_status wf_jit_set_constant(wf_jit *jit, const char *arguments) {
    if (jit_check_unused(jit, __func__)) return wf_last_status();
    if (!arguments) return NULL_ERROR("selection");
    return with_arena(set_constant, &(jit_change){.jit = jit, .first = arguments});
}

typedef struct {
    wf_jit *jit;
    const char *arguments;
    int axis;
    int64_t bound;
} bound_change;

/* The text's, for a size that it must have. */
static int name_of_size(const wf_jit *jit, int argument, int axis) {
    int from_start = axis < 0 ? axis + jit->declared[argument]->type.rank : axis;
    EACH (i, jit->free_sizes) {
        ir_free_size size = jit->free_sizes.at[i];
        if (size.argument == argument && size.axis == from_start) return size.name;
    }
    error_raise(WF_ERROR_ARGUMENT, "%s: %s has no symbolic size along axis %d", jit->name,
                jit_argument_name(jit, argument).text, axis);
}

static void set_bound(arena *memory, void *data) {
    const bound_change *change = data;
    wf_jit *jit = change->jit;
    ir_ints chosen = groups_select(memory, jit->function.input_groups, jit->function.input_count,
                                   change->arguments);
    int *names = NEW_ARRAY(memory, int, chosen.count);
    for (int i = 0; jit->module && i < chosen.count; i++)
        names[i] = name_of_size(jit, (int)chosen.at[i], change->axis);
    EACH (i, chosen)
        PUSH(jit->memory, jit->bounds,
             (ir_free_size){(int)chosen.at[i], change->axis, change->bound, names[i]});
}

wf_status wf_jit_set_bound(wf_jit *jit, const char *arguments, int axis, int64_t bound) {
    if (jit_check_unused(jit, __func__)) return wf_last_status();
    if (!arguments) return NULL_ERROR("selection");
    if (bound < 1 || bound > INT32_MAX)
        return error_set(WF_ERROR_ARGUMENT, "wf_jit_set_bound: %lld is not from 1 to %d",
                         (long long)bound, INT32_MAX);
    return with_arena(set_bound, &(bound_change){jit, arguments, axis, bound});
}

wf_status wf_jit_set_device(wf_jit *jit, wf_device *device) {
    if (!jit) return NULL_ERROR("jit");
    if (!device) return NULL_ERROR("device");
    if (device_check(device, jit->context)) return wf_last_status();
    jit->pinned = device;
    return WF_OK;
}

wf_status wf_jit_unpin(wf_jit *jit) {
    if (!jit) return NULL_ERROR("jit");
    jit->mesh = NULL; /* first, or a call on another thread could find a mesh from before the pin */
    jit->pinned = NULL;
    return WF_OK;
}

int wf_jit_argument_count(const wf_jit *jit) {
    if (!jit) return FAIL_NEGATIVE(NULL_ERROR("jit"));
    return jit->function.input_count;
}

int wf_jit_result_count(const wf_jit *jit) {
    if (!jit) return FAIL_NEGATIVE(NULL_ERROR("jit"));
    return jit->function.output_count;
}

wf_array *wf_jit_argument(const wf_jit *jit, int index) {
    if (!jit) return FAIL_NULL(NULL_ERROR("jit"));
    if (!jit->module)
        return FAIL_NULL(error_set(
            WF_ERROR_ARGUMENT, "%s is traced, so it takes its types from each call", jit->name));
    return arrays_at(jit->declared, jit->function.input_count, index, "argument");
}

int64_t wf_jit_compile_count(const wf_jit *jit) {
    if (!jit) return FAIL_NEGATIVE(NULL_ERROR("jit"));
    return jit->cache.misses;
}

argument_text argument_name(group_list groups, int index) {
    argument_text name;
    snprintf(name.text, sizeof name.text, "argument %d", index);
    EACH (i, groups) {
        named_group group = groups.at[i];
        if (index < group.first || index >= group.first + group.count) continue;
        if (group.count == 1)
            snprintf(name.text, sizeof name.text, "argument %d (%.80s)", index, group.name);
        else
            snprintf(name.text, sizeof name.text, "argument %d (%.80s[%d])", index, group.name,
                     index - group.first);
    }
    return name;
}

argument_text jit_argument_name(const wf_jit *jit, int index) {
    return argument_name(jit->function.input_groups, index);
}
