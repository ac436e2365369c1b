/* Running a user's function, and what it can ask about its own call. */
#include "tracer/function.h"
#include "support/stack.h"

#include <stdatomic.h>
#include <string.h>

static atomic_uint_fast64_t last_scope_id;

/* The next scope whose groups the function can name. */
static const scope *next_visible(const scope *inner) {
    return inner->sees_outer_groups ? inner->outer : NULL;
}

static void inherit_inputs(group_list *groups, scope_side outer, int count, const wf_value *in) {
    EACH (i, outer.groups) {
        named_group group = outer.groups.at[i];
        const wf_value *values = outer.values + group.first;
        size_t size = (size_t)group.count * sizeof *values;
        int first = 0;
        while (size && first + group.count <= count && memcmp(in + first, values, size) != 0)
            first++;
        if (first + group.count <= count && !groups_find(*groups, group.name))
            PUSH(scratch(), *groups, (named_group){group.name, first, group.count});
    }
}

static void inherit_outputs(group_list *groups, scope_side outer, int count, const wf_value *out) {
    EACH (i, outer.groups) {
        named_group group = outer.groups.at[i];
        uintptr_t first = ((uintptr_t)(outer.values + group.first) - (uintptr_t)out) / sizeof *out;
        if (first + (uintptr_t)group.count <= (uintptr_t)count)
            PUSH(scratch(), *groups, (named_group){group.name, (int)first, group.count});
    }
}

callee callee_for(wf_fn *function, void *user, int n_in, const wf_value *in, int n_out,
                  const wf_value *out) {
    check_pointer(function, "the function");
    check_list(n_in, in, "arguments");
    check_list(n_out, out, "results");
    scope settings = *tracing->scope;
    settings.sees_outer_groups = false;
    settings.inputs = settings.outputs = (scope_side){0};
    for (const scope *outer = tracing->scope; outer; outer = next_visible(outer))
        inherit_inputs(&settings.inputs.groups, outer->inputs, n_in, in);
    inherit_outputs(&settings.outputs.groups, tracing->scope->outputs, n_out, out);
    return (callee){function, user, n_in, n_out, settings};
}

static void allocate_side(scope_side *side, int count) {
    side->count = count;
    side->values = NEW_ARRAY(scratch(), wf_value, count);
}

static scope *open_scope(const callee *target) {
    if (tracing->scope->depth > IR_MAX_DEPTH)
        error_raise(WF_ERROR_LIMIT, "functions are nested past the limit of %d", IR_MAX_DEPTH);
    scope *inner = COPY_ARRAY(scratch(), scope, &target->settings, 1);
    inner->outer = tracing->scope;
    inner->id = atomic_fetch_add(&last_scope_id, 1) + 1;
    inner->depth = inner->outer->depth + 1;
    inner->outer_locations = tracing->locations.count;
    allocate_side(&inner->inputs, target->n_in);
    allocate_side(&inner->outputs, target->n_out);
    int most = target->n_in > target->n_out ? target->n_in : target->n_out;
    if (most >= tracing->spare.count) allocate_side(&tracing->spare, most + 1);
    return tracing->scope = inner;
}

const char *position_name(group_list groups, const char *side, int position) {
    const char *name = groups_name_of(scratch(), groups, position);
    return arena_format(scratch(), name ? "%s %d (%s)" : "%s %d", side, position, name);
}

static void run_function(void *data) {
    const callee *target = data;
    target->function(tracing->scope->inputs.values, tracing->scope->outputs.values, target->user);
}

/* A language's runtime may object to a stack that it does not know, so the user's code leaves its
 * own only where it is nested deeply and is about to run out. */
static void run_function_with_stack(const callee *target) {
    enum { DEPTH_THAT_ANY_STACK_HOLDS = 16 }; /* a level takes about 2 KiB */
    if (tracing->scope->depth <= DEPTH_THAT_ANY_STACK_HOLDS)
        run_function((void *)target);
    else
        stack_call(STACK_FOR_ONE_LEVEL, run_function, (void *)target);
}

traced *call_function(const callee *target, const traced *arguments) {
    scope *inner = open_scope(target);
    EACH (i, inner->inputs) inner->inputs.values[i] = wrap_weak(arguments[i]);

    const char *op = tracing->op;
    tracing->op = NULL;
    run_function_with_stack(target);
    tracing->op = op;
    tracing->locations.count = inner->outer_locations;
    if (tracing->status) error_raise_last();

    traced *results = NEW_ARRAY(scratch(), traced, target->n_out);
    EACH (i, inner->outputs) {
        if (is_no_value(inner->outputs.values[i]))
            error_raise(WF_ERROR_TRACE, "the function left %s unset",
                        position_name(inner->outputs.groups, "result", i));
        results[i] = unwrap_weak(inner->outputs.values[i]);
    }
    inner->closed = true;
    tracing->scope = inner->outer;
    return results;
}

ir_values call_settled(const callee *target, ir_values arguments) {
    traced *strong = NEW_ARRAY(scratch(), traced, arguments.count);
    EACH (i, arguments) strong[i].value = arguments.at[i];
    const traced *results = call_function(target, strong);
    value_list list = {0};
    for (int i = 0; i < target->n_out; i++) values_push(&list, settled(results[i]));
    return VALUES_OF(list);
}

ir_value *parameter_from(const ir_value *source, ir_type type) {
    ir_value *parameter = ir_parameter(builder(), type);
    flow_add(&tracing->varying, parameter, varying_marks(source));
    return parameter;
}

ir_region *trace_region(const callee *target, ir_values arguments) {
    ir_begin_region(builder());
    value_list parameters = {0};
    EACH (i, arguments)
        values_push(&parameters, parameter_from(arguments.at[i], arguments.at[i]->type));
    return ir_end_region(builder(), call_settled(target, VALUES_OF(parameters)));
}

void check_same_type(const ir_value *value, ir_type expected, const char *what) {
    if (!ir_type_equal(value->type, expected))
        error_raise(WF_ERROR_TYPE, "%s is %s, but must be %s", what, TYPE_TEXT(value),
                    ir_type_name(expected).text);
}

/* The queries below also answer once the trace has failed, as the user's code indexes with them. */

static bool narrow_to_group(scope_side *side, const char *name) {
    const named_group *group = name ? groups_find(side->groups, name) : NULL;
    if (group) *side = (scope_side){group->count, side->values + group->first, {0}};
    return group || !name;
}

static bool find_inputs(const char *name, scope_side *found) {
    for (const scope *at = tracing ? tracing->scope : NULL; at; at = next_visible(at)) {
        *found = at->inputs;
        if (narrow_to_group(found, name)) return true;
    }
    *found = tracing ? tracing->spare : (scope_side){0};
    return false;
}

static bool find_outputs(const char *name, scope_side *found) {
    *found = tracing ? tracing->scope->outputs : (scope_side){0};
    if (!tracing) return false;
    if (narrow_to_group(found, name)) return true;
    *found = tracing->spare;
    return false;
}

_Noreturn static void unknown_group(const char *name, group_list groups) {
    groups_select(scratch(), groups, 0, name);
    error_raise(WF_ERROR_ARGUMENT, "no group is named \"%s\"", name);
}

const wf_value *wf_inputs(const char *group) {
    scope_side side;
    bool found = find_inputs(group, &side);
    BEGIN_OP(side.values);
    if (!found) unknown_group(group, tracing->scope->inputs.groups);
    return side.values;
}

wf_value *wf_outputs(const char *group) {
    scope_side side;
    bool found = find_outputs(group, &side);
    BEGIN_OP(side.values);
    if (!found) unknown_group(group, tracing->scope->outputs.groups);
    return side.values;
}

int wf_group_size(const char *group) {
    scope_side side;
    bool found = find_inputs(group, &side) || find_outputs(group, &side);
    BEGIN_OP(found ? side.count : 0);
    if (!found) unknown_group(group, tracing->scope->inputs.groups);
    return side.count;
}

typedef struct {
    size_t size;
    const void *data;
} byte_block;

static void allocate_block(void *data) {
    byte_block *block = data;
    block->data = arena_allocate(scratch(), block->size, 1);
}

static const void *static_or_zeros(size_t size) {
    if (!tracing) return NULL;
    if (tracing->scope->static_size == size) return tracing->scope->static_data;
    byte_block block = {size, NULL};
    error_try(allocate_block, &block);
    return block.data;
}

const void *wf_static_argument(size_t size) {
    BEGIN_OP(static_or_zeros(size));
    if (size != tracing->scope->static_size)
        error_raise(WF_ERROR_ARGUMENT, "the call's static argument has %zu bytes, not %zu",
                    tracing->scope->static_size, size);
    return tracing->scope->static_data;
}
