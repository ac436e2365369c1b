/* Runs regions and control flow. Each node runs on every device before the next one starts, so a
 * collective finds its peers' operands ready. A value keeps one buffer over all trips of a loop. */
#include "ir/interpreter/machine.h"

#include "ir/call.h"
#include "support/integer.h"
#include "support/print_format.h"
#include "support/stack.h"

#include <limits.h>

/* A buffer larger than this is freed after its last use. */
enum { LARGE_BYTES = 1 << 16, FEW_OPERANDS = 3 };

typedef struct slot {
    char *data;
    int64_t device_stride; /* in bytes */
    arena *owner;          /* of a large buffer */
    const ir_node *last_user;
    /* In the slot of a node's first result: a list, through `next`, of what dies with the node. */
    struct slot *dying, *next;
} slot;

static slot *slot_of(const machine *state, const ir_value *value) {
    return &state->slots[value->id - state->first_id];
}

tensor value_on(const machine *state, const ir_value *value, int64_t device) {
    if (ir_is(value, IR_CONSTANT)) return (tensor){value->type, (char *)value->node->data};
    const slot *place = slot_of(state, value);
    return (tensor){value->type, place->data + device * place->device_stride};
}

static void define_value(machine *state, const ir_value *value) {
    slot *place = slot_of(state, value);
    if (place->data) return;
    int64_t bytes = ir_bytes(value->type);
    if (bytes > LARGE_BYTES) place->owner = arena_child(state->memory);
    place->data = arena_allocate(place->owner ? place->owner : state->memory,
                                 (size_t)state->device_count, (size_t)bytes);
    place->device_stride = state->device_count > 1 ? bytes : 0;
}

void define_values(machine *state, ir_values values) {
    EACH (i, values) define_value(state, values.at[i]);
}

/* `enclosing` holds, for each depth, the node whose regions are being walked. A region's results
 * have no last user. */
static void find_last_users(machine *state, const ir_region *region, const ir_node **enclosing) {
    EACH (n, region->nodes) {
        const ir_node *node = enclosing[region->depth] = region->nodes.at[n];
        EACH (i, node->operands) {
            const ir_value *used = node->operands.at[i];
            slot_of(state, used)->last_user = enclosing[used->region->depth];
        }
        for (int r = 0; r < node->region_count; r++)
            find_last_users(state, node->regions[r], enclosing);
    }
    enclosing[region->depth] = NULL;
    EACH (i, region->results) {
        const ir_value *used = region->results.at[i];
        slot_of(state, used)->last_user = enclosing[used->region->depth];
    }
    EACH (n, region->nodes)
        EACH (i, region->nodes.at[n]->results) {
            const ir_value *value = region->nodes.at[n]->results.at[i];
            slot *place = slot_of(state, value);
            const ir_node *user = place->last_user;
            if (!user || !user->results.count || ir_bytes(value->type) <= LARGE_BYTES) continue;
            place->next = slot_of(state, user->results.at[0])->dying;
            slot_of(state, user->results.at[0])->dying = place;
        }
}

static void free_dead_values(machine *state, const ir_node *node) {
    if (!node->results.count) return;
    for (slot *dead = slot_of(state, node->results.at[0])->dying; dead; dead = dead->next) {
        arena_release(dead->owner);
        dead->owner = NULL;
        dead->data = NULL;
    }
}

tensor scalar_parameter(const evaluation *run, const ir_region *region, int index) {
    define_value(run->state, region->parameters.at[index]);
    return value_on(run->state, region->parameters.at[index], run->device);
}

tensor scalar_result(const evaluation *run, const ir_region *region, int index) {
    return value_on(run->state, region->results.at[index], run->device);
}

void run_scalar_region(const evaluation *run, const ir_region *region) {
    run_region(run->state, region, (device_list){1, &run->device});
}

static void evaluate_copy(const evaluation *run) {
    EACH (i, run->node->results) tensor_copy(run->out[i], run->in[i]);
}

static void evaluate_constant(const evaluation *run) {
    tensor_copy(run->out[0], value_on(run->state, run->node->results.at[0], 0));
}

static void evaluate_print(const evaluation *run) {
    const ir_node *node = run->node;
    wf_buffer *buffers = NEW_ARRAY(run->scratch, wf_buffer, node->operands.count);
    EACH (i, node->operands) {
        ir_type type = run->in[i].type;
        buffers[i] = (wf_buffer){run->in[i].data, type.dtype, type.rank, type.dims};
    }
    text line = {.memory = run->scratch};
    print_format(&line, node->data, node->data_size, node->operands.count, buffers);
    ir_print_sink sink = run->state->sink;
    if (sink.write) sink.write(sink.user, text_string(&line), line.size);
}

static void evaluate_call(const evaluation *run) {
    const ir_node *node = run->node;
    ir_call call = ir_call_of(node);
    if (!run->state->sink.call)
        ir_raise(node->location, WF_ERROR_UNSUPPORTED, "there is no function to call as @%s",
                 call.name);
    int operand_count = node->operands.count, count = operand_count + node->results.count;
    wf_buffer *buffers = NEW_ARRAY(run->scratch, wf_buffer, count);
    for (int i = 0; i < count; i++)
        buffers[i].data = i < operand_count ? run->in[i].data : run->out[i - operand_count].data;
    buffers_describe(buffers, count, ir_call_signature(run->scratch, node).at);
    wf_call_frame frame = {.operand_count = operand_count,
                           .result_count = node->results.count,
                           .operands = buffers,
                           .results = buffers + operand_count,
                           .attribute = call.attribute,
                           .attribute_size = call.attribute_size};
    const char *source = "";
    if (node->location.file)
        source = arena_format(run->scratch, "%s:%d", node->location.file, node->location.line);
    if (run->state->sink.call(call.name, source, &frame)) error_raise_last();
}

/* The elements' bits in a row, least significant first, whatever room they take in memory. */
static void evaluate_resizing_bitcast(const evaluation *run) {
    tensor from = run->in[0], to = run->out[0];
    int from_bits = dtype_bits(from.type.dtype), to_bits = dtype_bits(to.type.dtype);
    if (from_bits >= 8 && to_bits >= 8) {
        tensor_copy(to, from);
        return;
    }
    for (int64_t i = 0, count = ir_elements(to.type); i < count; i++) {
        uint64_t bits = 0;
        for (int bit = 0; bit < to_bits; bit++) {
            int64_t place = i * to_bits + bit;
            bits |= (load_bits(from, place / from_bits) >> place % from_bits & 1) << bit;
        }
        store_bits(to, i, bits);
    }
}

static evaluator *const evaluators[IR_OP_COUNT] = {
    [IR_CONSTANT] = evaluate_constant,
    [IR_IOTA] = evaluate_iota,
    [IR_BITCAST_RESIZE] = evaluate_resizing_bitcast,
    [IR_BROADCAST] = evaluate_broadcast,
    [IR_RESHAPE] = evaluate_copy,
    [IR_TRANSPOSE] = evaluate_transpose,
    [IR_SLICE] = evaluate_slice,
    [IR_REVERSE] = evaluate_reverse,
    [IR_PAD] = evaluate_pad,
    [IR_CONCATENATE] = evaluate_concatenate,
    [IR_DYNAMIC_SLICE] = evaluate_dynamic_slice,
    [IR_GATHER] = evaluate_gather,
    [IR_DYNAMIC_UPDATE_SLICE] = evaluate_dynamic_update_slice,
    [IR_SCATTER] = evaluate_scatter,
    [IR_REDUCE] = evaluate_reduce,
    [IR_REDUCE_WINDOW] = evaluate_reduce_window,
    [IR_SELECT_AND_SCATTER] = evaluate_select_and_scatter,
    [IR_SORT] = evaluate_sort,
    [IR_TOP_K] = evaluate_top_k,
    [IR_DOT] = evaluate_dot,
    [IR_CONVOLUTION] = evaluate_convolution,
    [IR_FFT] = evaluate_fft,
    [IR_TRIANGULAR_SOLVE] = evaluate_triangular_solve,
    [IR_CHOLESKY] = evaluate_cholesky,
    [IR_LU] = evaluate_lu,
    [IR_QR] = evaluate_qr,
    [IR_REFLECT] = evaluate_reflect,
    [IR_TRIDIAGONAL_SOLVE] = evaluate_tridiagonal_solve,
    [IR_RANDOM_BITS] = evaluate_random_bits,
    [IR_EIGH] = evaluate_spectrum,
    [IR_SVD] = evaluate_spectrum,
    [IR_BARRIER] = evaluate_copy,
    [IR_TO_HOST] = evaluate_copy,
    [IR_TO_DEVICE] = evaluate_copy,
    [IR_STORE] = evaluate_copy,
    [IR_CALL] = evaluate_call,
    [IR_ORDERED_CALL] = evaluate_call,
    [IR_PRINT] = evaluate_print,
    [IR_CONSTRAINT] = evaluate_copy,
    [IR_PARTITION_ID] = evaluate_partition_id,
    [IR_ALL_REDUCE] = evaluate_all_reduce,
    [IR_ALL_GATHER] = evaluate_all_gather,
    [IR_REDUCE_SCATTER] = evaluate_reduce_scatter,
    [IR_ALL_TO_ALL] = evaluate_all_to_all,
    [IR_PERMUTE] = evaluate_permute,
};

static tensor *tensors_on(const evaluation *run, ir_values values) {
    tensor *tensors = NEW_ARRAY(run->scratch, tensor, values.count);
    EACH (i, values) tensors[i] = value_on(run->state, values.at[i], run->device);
    return tensors;
}

static void run_on_device(machine *state, const ir_node *node, int64_t device) {
    if (ir_class_of(node) == CLASS_ELEMENTWISE) {
        tensor in[FEW_OPERANDS];
        EACH (i, node->operands) in[i] = value_on(state, node->operands.at[i], device);
        evaluate_elementwise(node, in, value_on(state, node->results.at[0], device));
        return;
    }
    if (!evaluators[node->op])
        ir_raise(node->location, WF_ERROR_UNSUPPORTED, "the interpreter does not run %s",
                 ir_ops[node->op].name);
    evaluation run = {state, device, node, .scratch = arena_child(state->memory)};
    run.in = tensors_on(&run, node->operands);
    run.out = tensors_on(&run, node->results);
    evaluators[node->op](&run);
    arena_release(run.scratch);
}

static void assign(machine *state, ir_values to, ir_values from, device_list devices) {
    define_values(state, to);
    EACH (i, to)
        EACH (d, devices)
            tensor_copy(value_on(state, to.at[i], devices.at[d]),
                        value_on(state, from.at[i], devices.at[d]));
}

/* The state lives in the node's results. The condition reads it there, and so does the body for
 * what it passes on unchanged. A device whose condition fails drops out. */
static void run_while(machine *state, const ir_node *node, device_list devices) {
    const ir_region *condition = node->regions[0], *body = node->regions[1];
    assign(state, node->results, node->operands, devices);
    EACH (i, node->results) {
        const slot *held = slot_of(state, node->results.at[i]);
        slot shared = {.data = held->data, .device_stride = held->device_stride};
        *slot_of(state, condition->parameters.at[i]) = shared;
        if (body->results.at[i] == body->parameters.at[i])
            *slot_of(state, body->parameters.at[i]) = shared;
    }
    arena *scratch = arena_child(state->memory);
    int64_t *running = COPY_ARRAY(scratch, int64_t, devices.at, devices.count);
    for (;;) {
        run_region(state, condition, devices);
        int count = 0;
        EACH (d, devices)
            if (load_bits(value_on(state, condition->results.at[0], running[d]), 0))
                running[count++] = running[d];
        if (!count) break;
        devices = (device_list){count, running};
        assign(state, ir_parameters(body), node->results, devices);
        run_region(state, body, devices);
        assign(state, node->results, body->results, devices);
    }
    arena_release(scratch);
}

static void run_case(machine *state, const ir_node *node, device_list devices) {
    arena *scratch = arena_child(state->memory);
    int64_t *takers = NEW_ARRAY(scratch, int64_t, devices.count);
    int last = node->region_count - 1;
    for (int branch = 0; branch <= last; branch++) {
        device_list taking = {0, takers};
        EACH (d, devices) {
            int64_t index = load_index(value_on(state, node->operands.at[0], devices.at[d]), 0);
            if ((index < 0 || index > last ? last : index) == branch)
                takers[taking.count++] = devices.at[d];
        }
        if (!taking.count) continue;
        run_region(state, node->regions[branch], taking);
        assign(state, node->results, node->regions[branch]->results, taking);
    }
    arena_release(scratch);
}

void run_region(machine *state, const ir_region *region, device_list devices) {
    EACH (n, region->nodes) {
        const ir_node *node = region->nodes.at[n];
        if (node->op == IR_CONSTANT) continue;
        define_values(state, node->results);
        if (ir_class_of(node) == CLASS_COLLECTIVE) check_groups_present(state, node, devices);
        switch (node->op) {
        case IR_WHILE: run_while(state, node, devices); break;
        case IR_CASE: run_case(state, node, devices); break;
        case IR_MANUAL: run_manual(state, node, devices); break;
        default: EACH (d, devices) run_on_device(state, node, devices.at[d]);
        }
        free_dead_values(state, node);
    }
}

typedef struct {
    machine state;
    const ir_module *module;
    const void *const *arguments;
    void *const *results;
} module_run;

static void run_module(void *data) {
    module_run *run = data;
    machine *state = &run->state;
    const ir_region *main = run->module->main;
    state->slots = NEW_ARRAY(state->memory, slot, run->module->value_count);
    find_last_users(state, main, NEW_ARRAY(state->memory, const ir_node *, IR_MAX_DEPTH + 2));
    int64_t *all = NEW_ARRAY(state->memory, int64_t, state->device_count);
    device_list devices = {(int)state->device_count, all};
    define_values(state, ir_parameters(main));
    EACH (d, devices) {
        all[d] = d;
        const void *const *own = run->arguments;
        EACH (i, main->parameters) {
            tensor argument = value_on(state, main->parameters.at[i], d);
            tensor_copy(argument,
                        (tensor){argument.type, (char *)own[d * main->parameters.count + i]});
        }
    }
    run_region(state, main, devices);
    EACH (d, devices)
        EACH (i, main->results) {
            tensor result = value_on(state, main->results.at[i], d);
            tensor_copy((tensor){result.type, run->results[d * main->results.count + i]}, result);
        }
}

wf_status ir_interpret(const ir_module *module, const void *const *arguments, void *const *results,
                       ir_print_sink sink) {
    arena *memory = arena_create();
    if (!memory) return wf_last_status();
    machine state = {memory, .device_count = max_i64(module->partitions, 1), .sink = sink};
    wf_status status =
        stack_try(STACK_FOR_PASSES, run_module, &(module_run){state, module, arguments, results});
    arena_release(memory);
    return status;
}

typedef struct {
    int lowest, highest;
} id_range;

static void include_ids(id_range *ids, ir_values values) {
    EACH (i, values) {
        if (values.at[i]->id < ids->lowest) ids->lowest = values.at[i]->id;
        if (values.at[i]->id > ids->highest) ids->highest = values.at[i]->id;
    }
}

static bool are_within(ir_values values, int depth) {
    EACH (i, values)
        if (values.at[i]->region->depth < depth && !ir_is(values.at[i], IR_CONSTANT)) return false;
    return true;
}

/* Whether the node can run alone if values from `depth` on are its own. Notes the ids of those. */
static bool stands_alone(const ir_node *node, int depth, id_range *ids) {
    ir_class op_class = ir_class_of(node);
    if (op_class == CLASS_CALL || op_class == CLASS_EFFECT || op_class == CLASS_SHARDING ||
        op_class == CLASS_COLLECTIVE)
        return false;
    if (ir_class_of(node) != CLASS_ELEMENTWISE && !evaluators[node->op]) return false;
    for (int r = 0; r < node->region_count; r++) {
        const ir_region *region = node->regions[r];
        int own_depth = depth < region->depth ? depth : region->depth;
        include_ids(ids, ir_parameters(region));
        EACH (n, region->nodes) {
            const ir_node *inner = region->nodes.at[n];
            include_ids(ids, inner->results);
            if (!are_within(inner->operands, own_depth) || !stands_alone(inner, own_depth, ids))
                return false;
        }
        if (!are_within(region->results, own_depth)) return false;
    }
    return true;
}

bool ir_can_evaluate(const ir_node *node) {
    return stands_alone(node, INT_MAX, &(id_range){INT_MAX, 0});
}

void ir_evaluate(arena *memory, const ir_node *node, const void *const *operands,
                 void *const *results) {
    id_range ids = {INT_MAX, 0};
    ENSURE(stands_alone(node, INT_MAX, &ids));
    arena *scratch = arena_child(memory);
    machine state = {scratch, .first_id = ids.lowest, .device_count = 1};
    state.slots = NEW_ARRAY(scratch, slot, max_i64(ids.highest - ids.lowest + 1, 0));
    tensor *in = NEW_ARRAY(scratch, tensor, node->operands.count);
    tensor *out = NEW_ARRAY(scratch, tensor, node->results.count);
    EACH (i, node->operands) in[i] = (tensor){node->operands.at[i]->type, (char *)operands[i]};
    EACH (i, node->results) out[i] = (tensor){node->results.at[i]->type, results[i]};
    if (ir_class_of(node) == CLASS_ELEMENTWISE)
        evaluate_elementwise(node, in, out[0]);
    else
        evaluators[node->op](&(evaluation){&state, 0, node, in, out, scratch});
    arena_release(scratch);
}
