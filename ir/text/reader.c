/* Builds a module from its syntax, inlining calls on the way. */
#include "ir/placement.h"
#include "ir/query.h"
#include "ir/text/exchanges.h"
#include "ir/text/gspmd.h"
#include "ir/text/literals.h"
#include "ir/text/placements.h"
#include "ir/text/sdy.h"
#include "ir/text/spelling.h"
#include "ir/text/symbolic.h"
#include "ir/text/text.h"
#include "support/stack.h"

typedef struct {
    const ir_source *given;
    syntax_module source;
    ir_builder builder;  /* has no location, so that every error gets the text's */
    int64_t devices;     /* that the module says it is for */
    const ir_mesh *mesh; /* in force: the open manual computation's, else one of `devices` */
    bool in_manual;
    bool is_unreachable;   /* in a branch that is never taken, where no op need be refused */
    ir_location fallback;  /* the user's line of the call that is being inlined, if there is one */
    ir_location own_line;  /* the same, for the innermost call that is not in a Python package */
    int conditional_depth; /* of the branches and loops that are open */
    ir_location traced_from; /* the first_call of the function that is being inlined */
    ir_location failed_line; /* the user's, of the innermost op that could not be built */
    open_transfers transfers;
    ir_module *module;
} reader;

static void read_constant(scanner *in, const syntax_op *op, ir_request *request) {
    if (op->result_count != 1) error_raise(WF_ERROR_TYPE, "a constant has one result");
    ir_type type = request->types[0];
    dense_elements elements = read_literal(in, op);
    request->data = elements.data;
    request->data_size = (size_t)(elements.splat ? dtype_size(type.dtype) : ir_bytes(type));
}

static const float *read_epsilon(scanner *in, const syntax_op *op) {
    float *epsilon = NEW(in->scratch, float);
    require_attribute(in, op, "epsilon", NULL);
    read_dense_element(in, WF_F32, (char *)epsilon);
    return epsilon;
}

/* The spec leaves DEFAULT to the implementation, and XLA takes Philox on CPUs and GPUs. */
static void read_random_algorithm(scanner *in, syntax_op *op) {
    require_attribute(in, op, "rng_algorithm", "algorithm");
    scan_accept(in, "#stablehlo<rng_algorithm");
    const char *position = scan_position(in);
    span algorithm = scan_word(in);
    if (span_is(algorithm, "PHILOX") || span_is(algorithm, "DEFAULT"))
        op->kind = IMPORT_PHILOX;
    else if (!span_is(algorithm, "THREE_FRY"))
        scan_fail(in, position, WF_ERROR_UNSUPPORTED,
                  "the algorithm %.*s is not supported; use THREE_FRY or PHILOX", SHOWN(algorithm));
}

/* NULL where it would say nothing. JAX constrains even the scalars inside a combiner. */
static const ir_spmd *constraint_to(arena *memory, const ir_sharding *sharding) {
    if (!sharding || !sharding->rank) return NULL;
    ir_spmd *spmd = NEW(memory, ir_spmd);
    spmd->mesh = sharding->mesh;
    spmd->result_shardings = COPY_ARRAY(memory, const ir_sharding *, (void *)&sharding, 1);
    return spmd;
}

/* What the op's attributes say, wherever it is inlined. */
static ir_request *read_request(reader *state, syntax_op *op) {
    syntax_module *source = &state->source;
    scanner *in = &source->in;
    ir_request *request = NEW(in->scratch, ir_request);
    ir_type *types = NEW_ARRAY(in->scratch, ir_type, op->result_count);
    for (int i = 0; i < op->result_count; i++) types[i] = *op->results[i].type;
    request->types = types;
    request->type_count = op->result_count;
    if (op->kind < IMPORT_KIND_LIMIT && op->kind != IR_CALL)
        request->attrs = read_attributes(in, op);
    switch (op->kind) {
    case IR_CONSTANT: read_constant(in, op, request); break;
    case IR_CALL: read_custom_call(source, op, request); break;
    case IR_DOT: request->data = read_dot_algorithm(in, op); break;
    case IR_RANDOM_BITS: read_random_algorithm(in, op); break;
    case IR_MANUAL:
        request->spmd = op->edges ? read_gspmd_manual(source, op, state->mesh, state->in_manual)
                                  : read_manual_computation(source, op, state->mesh);
        break;
    case SYNTAX_PROPAGATION_BARRIER:
        request->spmd = read_propagation_barrier(source, op);
        op->kind = IR_CONSTRAINT;
        break;
    case IMPORT_MAP: require_attribute(in, op, "dimensions", NULL); break;
    case IR_CONSTRAINT:
        require_attribute(in, op, "sharding", "");
        request->spmd = constraint_to(
            in->memory,
            read_sharding(source, op->result_count ? sharded_rank(op->results[0].type) : 0));
        break;
    case IMPORT_BATCH_NORM_INFERENCE:
    case IMPORT_BATCH_NORM_TRAINING:
    case IMPORT_BATCH_NORM_GRAD: request->data = read_epsilon(in, op); break;
    default: break;
    }
    return request;
}

static ir_value **built_operands(reader *state, const syntax_op *op) {
    ir_value **operands = NEW_ARRAY(state->source.in.scratch, ir_value *, op->operands.count);
    EACH (i, op->operands) operands[i] = op->operands.at[i]->built;
    return operands;
}

/* The innermost line of Python, or else the place in the text. */
static ir_location location_of(reader *state, const syntax_op *op) {
    ir_location location = {state->source.in.file, op->line, op->column};
    if (!find_user_location(&state->source, op->location, &location) && state->fallback.file)
        location = state->fallback;
    return location;
}

/* The innermost line that is not in a Python package, or none. JAX traces a function once for all
 * its calls, so a line that is that of its first call stands for the call under way. */
static ir_location own_line_of(reader *state, const syntax_op *op) {
    ir_location line = state->own_line;
    find_own_location(&state->source, op->location, &line);
    bool is_of_first_call =
        line.file == state->traced_from.file && line.line == state->traced_from.line;
    return is_of_first_call ? state->own_line : line;
}

/* The user's own line if there is one, else a package's, else nothing. */
static ir_location python_line(reader *state, const syntax_op *op) {
    ir_location line = own_line_of(state, op);
    if (line.file) return line;
    line = state->fallback;
    find_user_location(&state->source, op->location, &line);
    return line;
}

static void locate_nodes(reader *state, const syntax_op *op, int first_node) {
    ir_location location = own_line_of(state, op);
    if (!location.file) location = location_of(state, op);
    const ir_region *region = state->builder.region;
    for (int i = first_node; i < region->nodes.count; i++) region->nodes.at[i]->location = location;
}

/* For a sharding on a value that other ops share, such as a call's argument. */
static void constrain(reader *state, const syntax_op *op, syntax_value *value,
                      const ir_sharding *sharding) {
    const ir_spmd *spmd = constraint_to(state->source.in.memory, sharding);
    if (!spmd) return;
    int first_node = state->builder.region->nodes.count;
    state->source.in.cursor = op->position;
    ir_request request = {IR_CONSTRAINT, {1, &value->built}, .spmd = spmd};
    value->built = ir_build(&state->builder, &request)->results.at[0];
    locate_nodes(state, op, first_node);
}

static const ir_mesh *manual_mesh(const reader *state) {
    return state->in_manual ? state->mesh : NULL;
}

/* Values whose ids are below `first_new` were there before the op. */
static void apply_result_shardings(reader *state, const syntax_op *op, int first_new) {
    /* JAX gives a call without results one sharding, to say on which device it runs. */
    syntax_module *source = &state->source;
    bool has_sdy = op->result_count && seek_attribute(&source->in, &op->attributes, "sdy.sharding");
    const ir_sharding **shardings = has_sdy ? read_result_shardings(source, op)
                                            : read_gspmd_results(source, op, manual_mesh(state));
    for (int i = 0; shardings && i < op->result_count; i++) {
        ir_value *value = op->results[i].built;
        if (value->id >= first_new) value->sharding = shardings[i];
        if (value->id < first_new) constrain(state, op, &op->results[i], shardings[i]);
    }
}

static const ir_sharding *port_sharding(reader *state, const syntax_port *port, const char *name) {
    if (!seek_attribute(&state->source.in, &port->attributes, name))
        return read_gspmd_port(&state->source, port, manual_mesh(state));
    return read_sharding(&state->source, sharded_rank(port->type));
}

static ir_values build_block(reader *state, const syntax_block *block);

/* `types` is NULL, or settles the symbolic sizes in those that are written. */
static void add_parameters(reader *state, const syntax_block *block, const ir_type *types) {
    EACH (i, block->parameters) {
        syntax_value *parameter = block->parameters.at[i];
        ir_type type = *parameter->type;
        if (types && fits_written_type(&state->source.in, types[i], type)) type = types[i];
        parameter->built = ir_parameter(&state->builder, type);
    }
}

/* The types of a loop's state, or NULL. */
static const ir_type *carried_types(reader *state, const syntax_op *op, const syntax_block *block) {
    if (op->kind != IR_WHILE || op->operands.count != block->parameters.count) return NULL;
    ir_type *types = NEW_ARRAY(state->source.in.scratch, ir_type, op->operands.count);
    EACH (i, op->operands) types[i] = op->operands.at[i]->built->type;
    return types;
}

/* A program for several platforms picks its code by a constant index, through a case that gives
 * another. `steps` bounds the search. */
static bool find_known_index(const ir_value *value, int steps, int64_t *index) {
    if (ir_splat_int(value, index)) return true;
    bool is_narrowed = ir_is(value, IR_CONVERT) && value->type.dtype == WF_I32;
    if (!steps || (!is_narrowed && !ir_is(value, IR_CASE))) return false;
    const ir_node *node = value->node;
    if (!find_known_index(node->operands.at[0], steps - 1, index)) return false;
    if (is_narrowed) return *index >= 0 && *index <= INT32_MAX;
    return *index >= 0 && *index < node->region_count &&
           find_known_index(node->regions[*index]->results.at[value->index], steps - 1, index);
}

static bool is_never_taken(const syntax_op *op, int branch) {
    enum { MOST_STEPS = 2 };
    int64_t index;
    return op->kind == IR_CASE && op->operands.count == 1 &&
           find_known_index(op->operands.at[0]->built, MOST_STEPS, &index) && index >= 0 &&
           index < op->regions.count && index != branch;
}

static ir_region **build_regions(reader *state, const syntax_op *op) {
    if (!op->regions.count) return NULL;
    ir_region **regions = NEW_ARRAY(state->source.in.scratch, ir_region *, op->regions.count);
    const ir_mesh *outer = state->mesh;
    bool was_in_manual = state->in_manual;
    if (op->kind == IR_MANUAL) {
        state->mesh = op->request->spmd->mesh;
        state->in_manual = true;
    }
    bool is_conditional = op->kind == IR_CASE || op->kind == IMPORT_IF || op->kind == IR_WHILE ||
                          op->kind == IMPORT_SCAN;
    state->conditional_depth += is_conditional;
    EACH (i, op->regions) {
        state->source.in.cursor = op->position;
        bool was_unreachable = state->is_unreachable;
        state->is_unreachable |= is_never_taken(op, i);
        ir_begin_region(&state->builder);
        add_parameters(state, op->regions.at[i], carried_types(state, op, op->regions.at[i]));
        regions[i] = ir_end_region(&state->builder, build_block(state, op->regions.at[i]));
        state->is_unreachable = was_unreachable;
    }
    state->conditional_depth -= is_conditional;
    state->mesh = outer;
    state->in_manual = was_in_manual;
    return regions;
}

static void set_built_results(const reader *state, const syntax_op *op, ir_values results) {
    const char *name = syntax_kind_name(op->kind);
    if (results.count != op->result_count)
        error_raise(WF_ERROR_TYPE, "%s gives %d results, but is written with %d", name,
                    results.count, op->result_count);
    EACH (i, results) {
        if (!fits_written_type(&state->source.in, results.at[i]->type, *op->results[i].type))
            error_raise(WF_ERROR_TYPE, "%s gives %s, but is written as %s", name,
                        ir_type_name(results.at[i]->type).text,
                        ir_type_name(*op->results[i].type).text);
        op->results[i].built = results.at[i];
    }
}

static void check_span(const reader *state, const ir_spmd *spmd) {
    int64_t devices = state->in_manual ? state->mesh->size : state->module->partitions;
    if (spmd && devices) check_group_span(spmd, devices);
}

/* On one device JAX leaves the manual computation out, and writes its collectives bare. Those are
 * built so that they are checked, and then give way to what they come to. */
static ir_values drop_if_alone(reader *state, const ir_node *node) {
    ir_builder *builder = &state->builder;
    check_span(state, node->spmd);
    bool is_alone = state->devices == 1 && (!node->spmd || ir_group_span(node->spmd) == 1);
    if (!is_alone || state->in_manual) return node->results;
    builder->region->nodes.count--;
    builder->module->node_count--;
    if (!ir_alone_gives_zeros(node)) return node->operands;
    ir_value *zeros = ir_fill_int(builder, node->results.at[0]->type, 0);
    return (ir_values){1, COPY_ARRAY(state->source.in.scratch, ir_value *, &zeros, 1)};
}

/* One that the program may never reach stays, as a call that fails. */
static ir_values build_callback(reader *state, const syntax_op *op, const ir_request *request) {
    if (!state->conditional_depth)
        error_raise(WF_ERROR_UNSUPPORTED,
                    "a Python callback outside any branch is not supported; return the values from "
                    "the function, and use them there");
    ir_location innermost = location_of(state, op), own = python_line(state, op);
    state->source.in.cursor = op->position;
    return build_python_callback(&state->builder, request, own.file ? own : innermost, innermost);
}

static void build_exchange_op(reader *state, const syntax_op *op) {
    int first_value = state->builder.module->value_count;
    ir_values operands = {op->operands.count, built_operands(state, op)};
    /* Its nodes may not end up last, so they are given their location as they are built. */
    state->builder.location = location_of(state, op);
    state->source.in.cursor = op->position;
    ir_values results = build_exchange(&state->source, &state->builder, &state->transfers, op,
                                       state->mesh, operands);
    refuse_unread_attributes(&state->source.in, op);
    set_built_results(state, op, results);
    apply_result_shardings(state, op, first_value);
}

static void build_op(reader *state, syntax_op *op) {
    scanner *in = &state->source.in;
    in->cursor = op->position;
    if (!op->request) op->request = read_request(state, op);
    if (is_exchange(op->kind)) {
        build_exchange_op(state, op);
        return;
    }
    ir_request request = *op->request;
    bool is_collective = op->kind < IR_OP_COUNT && ir_ops[op->kind].op_class == CLASS_COLLECTIVE;
    if (is_collective) read_collective(&state->source, op, state->mesh, &request);
    refuse_unread_attributes(in, op);
    request.regions = build_regions(state, op);
    request.region_count = op->regions.count;
    ir_value **operands = built_operands(state, op);
    request.operands = (ir_values){op->operands.count, operands};

    int first_node = state->builder.region->nodes.count;
    int first_value = state->builder.module->value_count;
    in->cursor = op->position;
    const char *name = syntax_kind_name(op->kind);
    resolve_result_types(in, &state->builder, op, &request);
    if (op->kind == SYNTAX_SHAPE_ASSERTION)
        check_shape_assertion(in, &state->builder, op, request.operands);
    else if (op->kind == SYNTAX_PYTHON_CALLBACK)
        set_built_results(state, op, build_callback(state, op, &request));
    else
        set_built_results(state, op, import_op(&state->builder, op->kind, name, request, operands));
    if (is_collective)
        set_built_results(state, op, drop_if_alone(state, op->results[0].built->node));
    locate_nodes(state, op, first_node);
    apply_result_shardings(state, op, first_value);
}

typedef struct {
    reader *state;
    syntax_op *op;
} op_build;

static void try_to_build(void *data) {
    const op_build *build = data;
    const ir_region *region = build->state->builder.region;
    int first_node = region->nodes.count;
    build_op(build->state, build->op);
    if (is_pinned_to_host(&build->state->source.in, build->op)) ir_pin_to_host(region, first_node);
}

/* Returns whether it was built. If Weft lacks it, that is noted for the op. */
static bool build_unless_refused(reader *state, syntax_op *op) {
    scanner *in = &state->source.in;
    bool had_refusals = in->refusals.count;
    bool is_unreachable = state->is_unreachable;
    wf_status status = error_try(try_to_build, &(op_build){state, op});
    state->is_unreachable = is_unreachable;
    state->builder.location = (ir_location){0};
    if (!status) return true;
    if (status == WF_ERROR_UNSUPPORTED && is_unreachable) return false;
    if (status == WF_ERROR_UNSUPPORTED) {
        op->first_refusal = in->refusals.count;
        scan_refuse(in, in->cursor, "%s", wf_last_error());
        op->refusal_count = in->refusals.count - op->first_refusal;
        return false;
    }
    const char *place = in->cursor;
    if (in->binary && !state->failed_line.file) state->failed_line = python_line(state, op);
    in->cursor = place;
    /* After a refusal, an error may come only from what stands in for it. */
    if (!had_refusals || status == WF_ERROR_MEMORY || status == WF_ERROR_LIMIT) error_raise_last();
    op->kind = SYNTAX_UNKNOWN;
    return false;
}

/* A refused op is noted wherever it is inlined, with its Python line there, and gives zeros. */
static void build_or_refuse(reader *state, syntax_op *op) {
    scanner *in = &state->source.in;
    ir_region *region = state->builder.region;
    bool is_refused = op->refusal_count || op->kind == SYNTAX_UNKNOWN;
    if (!is_refused && build_unless_refused(state, op)) return;
    state->builder.region = region;
    ir_location line = python_line(state, op);
    for (int i = 0; i < op->refusal_count; i++) {
        refusal again = in->refusals.at[op->first_refusal + i];
        again.python_line = line;
        scan_note_refusal(in, again);
    }
    for (int i = 0; i < op->result_count; i++)
        op->results[i].built = ir_fill_int(&state->builder, *op->results[i].type, 0);
}

/* Returns whether a composite was built as the op that it names. With types or attributes that
 * the op does not take, it is left to its decomposition. */
static bool build_as_named(reader *state, syntax_op *composite) {
    if (!composite->named) return false;
    ir_region *region = state->builder.region;
    int first_value = state->builder.module->value_count;
    wf_status status = error_try(try_to_build, &(op_build){state, composite->named});
    if (status == WF_ERROR_MEMORY) error_raise_last();
    state->builder.region = region;
    if (status)
        composite->named = NULL;
    else
        apply_result_shardings(state, composite, first_value);
    return !status;
}

static void pass_value(reader *state, const syntax_op *call, const syntax_port *port,
                       const syntax_value *from, syntax_value *to) {
    to->built = from->built;
    constrain(state, call, to, port_sharding(state, port, "sdy.sharding"));
}

static void pin_call(reader *state, const syntax_op *call, int first_node) {
    if (is_pinned_to_host(&state->source.in, call))
        ir_pin_to_host(state->builder.region, first_node);
}

/* Calls do not recurse here, so that a long chain of them needs no stack. */
static ir_values build_block(reader *state, const syntax_block *block) {
    syntax_function *inlining = NULL;
    for (int next = 0;;) {
        syntax_op *op = block->ops.at[next++];
        int first_node = state->builder.region->nodes.count;
        if (build_as_named(state, op)) {
            pin_call(state, op, first_node);
            continue;
        }
        if (op->callee) {
            syntax_function *callee = op->callee;
            EACH (i, op->operands)
                pass_value(state, op, &callee->arguments.at[i], op->operands.at[i],
                           callee->body->parameters.at[i]);
            callee->caller = inlining;
            callee->calling_block = block;
            callee->first_node = first_node;
            callee->calling_location = state->fallback;
            callee->calling_own_line = state->own_line;
            callee->next = next;
            callee->calling_traced_from = state->traced_from;
            if (!callee->first_call.file)
                find_own_location(&state->source, op->location, &callee->first_call);
            state->own_line = own_line_of(state, op);
            if (callee->first_call.file) state->traced_from = callee->first_call;
            find_user_location(&state->source, op->location, &state->fallback);
            inlining = callee;
            block = callee->body;
            next = 0;
        } else if (op->kind != SYNTAX_RETURN) {
            build_or_refuse(state, op);
        } else if (inlining) {
            block = inlining->calling_block;
            next = inlining->next;
            state->fallback = inlining->calling_location;
            state->own_line = inlining->calling_own_line;
            state->traced_from = inlining->calling_traced_from;
            const syntax_op *call = block->ops.at[next - 1];
            EACH (i, op->operands)
                pass_value(state, call, &inlining->results.at[i], op->operands.at[i],
                           &call->results[i]);
            apply_result_shardings(state, call, state->builder.module->value_count);
            pin_call(state, call, inlining->first_node);
            inlining = inlining->caller;
        } else {
            return (ir_values){op->operands.count, built_operands(state, op)};
        }
    }
}

static int64_t count_attribute(syntax_module *source, const char *name, int64_t absent) {
    return seek_attribute(&source->in, &source->attributes, name) ? scan_integer(&source->in)
                                                                  : absent;
}

/* JAX names an argument in its location, and a result in an attribute. */
static const char *port_name(scanner *in, const syntax_port *port) {
    if (port->location) in->cursor = port->location;
    if (!port->location && !seek_attribute(in, &port->attributes, "jax.result_info")) return NULL;
    if (scan_peek(in) != '"') return NULL;
    span name = scan_string(in, in->memory);
    return name.size && scan_peek(in) != ':' ? name.at : NULL;
}

static void read_port(reader *state, const syntax_port *written, ir_port *port) {
    scanner *in = &state->source.in;
    port->name = port_name(in, written);
    port->memory = read_port_memory(in, written);
    port->donated =
        seek_attribute(in, &written->attributes, "tf.aliasing_output") ||
        (seek_attribute(in, &written->attributes, "jax.buffer_donor") && !scan_accept(in, "false"));
    bool partitioned = state->module->partitions;
    port->sharding = port_sharding(state, written, partitioned ? "weft.sharding" : "sdy.sharding");
    if (!partitioned) return;
    bool given = seek_attribute(in, &written->attributes, "weft.global_type");
    port->global_type = given ? *scan_type(in) : *written->type;
    int64_t dims[WF_MAX_RANK];
    if (port->global_type.rank != written->type->rank ||
        (port->sharding && port->sharding->mesh->size != state->module->partitions) ||
        !ir_type_equal(ir_local_type(port->sharding, port->global_type, dims), *written->type))
        error_raise(WF_ERROR_SHARDING, "%s is not a block of %s under its sharding",
                    ir_type_name(*written->type).text, ir_type_name(port->global_type).text);
}

static const ir_mesh *first_mesh_of_size(const syntax_module *source, int64_t size) {
    EACH (i, source->mesh_list)
        if (source->mesh_list.at[i]->size == size) return source->mesh_list.at[i];
    return NULL;
}

static void choose_outer_mesh(reader *state) {
    syntax_module *source = &state->source;
    const ir_mesh *first = source->mesh_list.count ? source->mesh_list.at[0] : NULL;
    state->devices = state->module->partitions;
    if (!state->devices)
        state->devices = count_attribute(source, "mhlo.num_partitions", first ? first->size : 1);
    state->mesh = first_mesh_of_size(source, state->devices);
    if (!state->mesh) state->mesh = first;
    if (!state->mesh && state->devices == 1)
        state->mesh = ir_mesh_parse(source->in.memory, "devices=1");
}

/* The first gives the module its size, so it cannot be one that is merely declared. */
static void list_meshes(reader *state) {
    const syntax_module *source = &state->source;
    ir_module *module = state->module;
    const ir_mesh *used = source->largest_used;
    const ir_mesh *first = first_mesh_of_size(source, used ? used->size : state->devices);
    if (!first && source->mesh_list.count) first = used; /* it was written in place */
    if (first) PUSH(module->memory, module->meshes, first);
    EACH (i, source->mesh_list)
        if (source->mesh_list.at[i] != first)
            PUSH(module->memory, module->meshes, source->mesh_list.at[i]);
}

/* Whether the program has symbolic sizes, and no types to be built for. */
static bool list_free_sizes(reader *state, const syntax_function *entry) {
    if (state->given->argument_types) return false;
    scanner *in = &state->source.in;
    ir_free_sizes sizes = find_free_sizes(in, entry);
    if (!sizes.count) return false;
    if (!state->given->free_sizes || state->module->partitions)
        scan_fail(in, entry->position, WF_ERROR_UNSUPPORTED,
                  "an argument with a symbolic size is not supported here; give every size");
    *state->given->free_sizes = sizes;
    if (state->given->literals) *state->given->literals = decode_large_literals(&state->source);
    return true;
}

static ir_values outline_results(reader *state, const syntax_function *entry) {
    ir_value **zeros = NEW_ARRAY(state->source.in.scratch, ir_value *, entry->results.count);
    EACH (i, entry->results) zeros[i] = ir_fill_int(&state->builder, *entry->results.at[i].type, 0);
    return (ir_values){entry->results.count, zeros};
}

static void build_module(reader *state, const syntax_function *entry) {
    syntax_module *source = &state->source;
    if (count_attribute(source, "mhlo.num_replicas", 1) != 1)
        error_raise(WF_ERROR_UNSUPPORTED, "several replicas are not supported; use shard_map");
    int64_t partitions = count_attribute(source, "weft.partitions", 0);
    if (partitions < 0 || partitions > IR_MAX_DEVICES)
        error_raise(WF_ERROR_LIMIT, "a program runs on at most %d devices", IR_MAX_DEVICES);

    arena *memory = source->in.memory;
    state->builder = ir_begin_module(memory);
    ir_module *module = state->module = state->builder.module;
    module->partitions = partitions;
    if (source->name.size) module->name = arena_format(memory, "%.*s", SHOWN(source->name));
    choose_outer_mesh(state);
    add_parameters(state, entry->body, state->given->argument_types);
    bool is_outline = list_free_sizes(state, entry);
    ir_end_module(&state->builder,
                  is_outline ? outline_results(state, entry) : build_block(state, entry->body));
    EACH (i, entry->arguments) read_port(state, &entry->arguments.at[i], &module->arguments[i]);
    EACH (i, entry->results) read_port(state, &entry->results.at[i], &module->results[i]);
    refuse_open_transfers(&source->in, &state->transfers);
    list_meshes(state);
}

/* Parsing so many would itself take gigabytes. Nearly every op starts a line with its result. */
static void refuse_huge_text(scanner *in) {
    if ((size_t)(in->end - in->start) > IR_MAX_TEXT_BYTES)
        error_raise(WF_ERROR_LIMIT, "the program's text is past the limit of 2 GiB");
    if (in->end - in->start < IR_MAX_NODES) return;
    for (int ops = 0; in->cursor;
         in->cursor = memchr(in->cursor, '\n', (size_t)(in->end - in->cursor)))
        if (scan_peek(in) == '%' && ++ops > IR_MAX_NODES)
            error_raise(WF_ERROR_LIMIT, "the program is past the limit of 10 million ops");
    in->cursor = in->start;
}

static void parse_and_build(void *data) {
    reader *state = data;
    refuse_huge_text(&state->source.in);
    parse_module(&state->source);
    prepare_gspmd(&state->source);
    build_module(state, link_functions(&state->source));
}

/* A refusal is reported before any error after it, which it may have caused. */
static void read_module(void *data) {
    scanner *in = &((reader *)data)->source.in;
    wf_status status = error_try(parse_and_build, data);
    if (status == WF_ERROR_UNSUPPORTED && in->refusals.count)
        scan_refuse(in, in->cursor, "%s", wf_last_error());
    if (in->refusals.count && status != WF_ERROR_MEMORY) raise_refusals(in);
    if (status) error_raise_last();
}

ir_module *ir_read(arena *memory, const char *file, const char *source, size_t size) {
    return ir_read_source(memory, &(ir_source){file, source, .size = size});
}

/* Refusals name their own lines of Python. */
static _Noreturn void raise_with_place(reader *state, wf_status status) {
    scanner *in = &state->source.in;
    if (!in->binary || in->refusals.count)
        ir_raise(scan_location(in, in->cursor), status, "%s", wf_last_error());
    ir_location place = state->failed_line;
    if (!place.file) place.file = in->file;
    ir_raise(place, status, "%s (in the op at byte %zu)", wf_last_error(),
             scan_binary_offset(in, in->cursor));
}

ir_module *ir_read_source(arena *memory, const ir_source *source) {
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    const char *start = source->text, *end = start + source->size;
    if (source->size >= 3 && !memcmp(start, byte_order_mark, 3)) start += 3;
    arena *scratch = arena_child(memory);
    table empty = {.memory = scratch};
    reader state = {.given = source,
                    .source = {.in = {memory, scratch, arena_format(memory, "%s", source->file),
                                      start, start, end, .types = empty, .symbolic = empty,
                                      .binary = source->binary, .constants = empty},
                               .functions = empty,
                               .meshes = empty,
                               .locations = empty,
                               .can_call = source->can_call,
                               .kinds = empty,
                               .values = empty}};
    if (source->literals) state.source.in.literals = *source->literals;
    wf_status status = stack_try(STACK_FOR_PASSES, read_module, &state);
    arena_release(scratch);
    if (status) raise_with_place(&state, status);
    return state.module;
}
