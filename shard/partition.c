/* Writing the per-device program from the plan. A value's blocks are built when they are first
 * needed, in the region that makes the value, so a loop never repeats a reshard of an outer one. */
#include "shard/shard.h"

#include "ir/call.h"
#include "ir/passes.h"
#include "shard/combine.h"
#include "shard/device.h"

typedef struct {
    split cuts;
    ir_value *block;
} value_copy;

typedef struct {
    ir_region *home; /* the new region that stands for the one that defines it */
    LIST(value_copy) copies;
} value_blocks;

typedef struct {
    device_builder out;
    value_blocks *values; /* by an old value's id */
    bool strict;
    shard_scope scope; /* of the innermost manual region */
} partitioner;

static void run_site(partitioner *pass, const shard_site *site, ir_value **results);

static void add_copy(partitioner *pass, const ir_value *value, const split *cuts, ir_value *block) {
    PUSH(pass->out.graph->memory, pass->values[value->id].copies, (value_copy){*cuts, block});
}

static void define(partitioner *pass, const ir_value *value, ir_value *block) {
    pass->values[value->id].home = pass->out.builder->region;
    add_copy(pass, value, &graph_value(pass->out.graph, value)->made, block);
}

static const char *split_text(const partitioner *pass, const split *cuts, int rank) {
    arena *memory = pass->out.graph->memory;
    if (!cuts->count) return "replicated";
    const ir_sharding *sharding = split_to_sharding(memory, cuts, split_mesh(memory, cuts), rank);
    return arena_format(memory, "split [%s]", ir_sharding_text(memory, sharding));
}

static void explain_reshard(partitioner *pass, const ir_value *value, const split *from,
                            const split *to, const shard_site *user) {
    const shard_site *maker = graph_value(pass->out.graph, value)->maker;
    ir_builder *builder = pass->out.builder;
    const char *wanted = split_text(pass, to, value->type.rank);
    ir_type_text type = ir_type_name(value->type);
    builder->location = from->partial ? maker->location : user->location;
    if (from->partial)
        pass->out.reason = arena_format(builder->module->memory,
                                        "%s leaves %s in partial results, and %s needs it %s",
                                        maker->name, type.text, user->name, wanted);
    else
        pass->out.reason =
            arena_format(builder->module->memory, "%s needs %s %s, but it is %s", user->name,
                         type.text, wanted, split_text(pass, from, value->type.rank));
}

static ir_value *block_of(partitioner *pass, const ir_value *value, const split *cuts,
                          const shard_site *user);

static ir_value *remake(partitioner *pass, const ir_value *value, const split *cuts) {
    shard_site again = *graph_value(pass->out.graph, value)->maker;
    int term = again.rule.input_count;
    again.choice = rule_project(&again.rule, term, cuts);
    ir_value *block = NULL;
    run_site(pass, &again, &block);
    split made = site_split(&again, term, &again.choice);
    return device_reshard(&pass->out, block, value->type, &made, cuts, IR_ADD);
}

static ir_value *reshard(partitioner *pass, const ir_value *value, const split *cuts,
                         const shard_site *user) {
    const shard_value *planned = graph_value(pass->out.graph, value);
    const split *from = &planned->made;
    EACH (n, planned->needs) {
        const shard_need *need = &planned->needs.at[n];
        if (!split_equal(&need->cuts, cuts)) continue;
        if (need->parent != NO_PARENT) from = &planned->needs.at[need->parent].cuts;
    }
    ir_value *source = block_of(pass, value, from, user);
    if (from->count || from->partial) explain_reshard(pass, value, from, cuts, user);
    return device_reshard(&pass->out, source, value->type, from, cuts,
                          planned->maker->rule.combiner);
}

static ir_value *block_of(partitioner *pass, const ir_value *value, const split *cuts,
                          const shard_site *user) {
    const value_blocks *known = &pass->values[value->id];
    EACH (i, known->copies)
        if (split_equal(&known->copies.at[i].cuts, cuts)) return known->copies.at[i].block;
    ir_builder *builder = pass->out.builder, resume = *builder;
    builder->region = known->home;
    ir_value *block = graph_value(pass->out.graph, value)->maker->remade
                          ? remake(pass, value, cuts)
                          : reshard(pass, value, cuts, user);
    *builder = resume;
    add_copy(pass, value, cuts, block);
    return block;
}

static void refuse_unasked_gather(const partitioner *pass, const shard_site *site, int term,
                                  const split *cuts) {
    const shard_value *value = graph_term(pass->out.graph, site, term);
    ir_type type = rule_type(&site->rule, term);
    EACH (n, value->needs)
        if (split_equal(&value->needs.at[n].cuts, cuts) &&
            need_is_unasked_gather(value, &value->needs.at[n]) && ir_elements(type))
            ir_raise(
                site->location, WF_ERROR_SHARDING,
                "strict sharding: %s needs all of %s on every device, but it is %s; if that is "
                "meant, constrain it to be replicated",
                site->name, ir_type_name(type).text, split_text(pass, &value->made, type.rank));
}

/* The first device along the digits keeps the value, and the others have terms that leave it so. */
static ir_value *first_term_only(device_builder *out, ir_value *x, const device_grid *grid,
                                 digit_set digits, ir_op combiner) {
    ir_value *index = device_offset(out, (device_axis){grid, digits_in(digits)}, 1);
    return device_keep(out, device_within(out, index, 0, 1), 0, x,
                       device_neutral(out, combiner, x->type.dtype));
}

/* The type in which a site that passes terms on takes an input. */
static wf_dtype dtype_at(const shard_site *site, const ir_value *value) {
    bool is_widened = site->is_wide && dtype_is_short_float(value->type.dtype);
    return is_widened ? WF_F32 : value->type.dtype;
}

/* For a site that wants terms: those that the value is made in, as far as they will do. */
static ir_value *terms_of(partitioner *pass, const ir_value *value, split cuts,
                          const shard_site *site) {
    const shard_value *planned = graph_value(pass->out.graph, value);
    bool are_alike =
        planned->made.grid == cuts.grid && planned->maker->rule.combiner == site->rule.combiner;
    digit_set wanted = cuts.partial;
    cuts.partial &= are_alike ? planned->made.partial : 0;
    ir_value *block = block_of(pass, value, &cuts, site);
    block = ir_convert(pass->out.builder, block, dtype_at(site, value));
    if (cuts.partial == wanted) return block;
    return first_term_only(&pass->out, block, cuts.grid, wanted & ~cuts.partial,
                           site->rule.combiner);
}

static ir_value *input_block(partitioner *pass, const shard_site *site, int term) {
    split cuts = site_split(site, term, &site->choice);
    if (pass->strict) refuse_unasked_gather(pass, site, term, &cuts);
    const ir_value *value = site->rule.terms.at[term].value;
    if (cuts.partial) return terms_of(pass, value, cuts, site);
    ir_value *block = block_of(pass, value, &cuts, site);
    if (!site->choice.partial) return block;
    return ir_convert(pass->out.builder, block, dtype_at(site, value));
}

static const shard_site *maker_of(const partitioner *pass, const ir_value *value) {
    return graph_value(pass->out.graph, value)->maker;
}

static ir_type block_type(const partitioner *pass, const ir_value *value, const split *cuts) {
    int64_t *dims = NEW_ARRAY(pass->out.builder->module->memory, int64_t, value->type.rank);
    ir_type type = split_local_type(cuts, value->type, dims);
    if (cuts->partial && site_widens(maker_of(pass, value))) type.dtype = WF_F32;
    return type;
}

/* Before a reduction over cut factors: padding must not count, and the seed must count once. */
static void prepare_partial(local_op *op, const split *made) {
    device_builder *out = op->out;
    const op_rule *rule = op->rule;
    for (int t = 0; t < rule->input_count; t++)
        EACH (i, rule->terms.at[t].links) {
            op_link link = rule->terms.at[t].links.at[i];
            if (link.window || rule->factors.at[link.factor].role != FACTOR_REDUCE) continue;
            ir_type type = rule_type(rule, t);
            op->inputs[t] = device_fill_padding(
                out, op->inputs[t], link.dim, local_factor_axis(op, link.factor),
                type.dims[link.dim], device_neutral(out, rule->combiner, type.dtype));
        }
    if (rule->seed == NO_SEED || is_harmless_seed(rule->combiner, op->inputs[rule->seed])) return;
    op->inputs[rule->seed] =
        first_term_only(out, op->inputs[rule->seed], made->grid, made->partial, rule->combiner);
}

static void run_site(partitioner *pass, const shard_site *site, ir_value **results) {
    arena *memory = pass->out.graph->memory;
    const op_rule *rule = &site->rule;
    const ir_node *node = rule->node;
    local_op op = {&pass->out,
                   site,
                   rule,
                   node,
                   NEW_ARRAY(memory, ir_value *, rule->input_count),
                   NEW_ARRAY(memory, ir_type, node->results.count),
                   results};
    for (int t = 0; t < rule->input_count; t++) op.inputs[t] = input_block(pass, site, t);
    pass->out.builder->location = node->location;
    split made = {0};
    EACH (i, node->results) {
        made = site_split(site, rule->input_count + i, &site->choice);
        op.types[i] = block_type(pass, node->results.at[i], &made);
    }
    if (made.partial) prepare_partial(&op, &made);
    if (rule->local && (site->choice.count || rule->looks_through))
        rule->local(&op);
    else
        local_rebuild(&op, NULL);
}

static void write_nodes(partitioner *pass, const ir_region *region);

static void write_parameters(partitioner *pass, const ir_region *region) {
    EACH (i, region->parameters) {
        const ir_value *old = region->parameters.at[i];
        ir_type type = block_type(pass, old, &graph_value(pass->out.graph, old)->made);
        define(pass, old, ir_parameter(pass->out.builder, type));
    }
}

/* The blocks of one input of each site that makes one of `made`. */
static ir_values tied_blocks(partitioner *pass, ir_values made, int term) {
    ir_value **blocks = NEW_ARRAY(pass->out.graph->memory, ir_value *, made.count);
    EACH (i, made) blocks[i] = input_block(pass, maker_of(pass, made.at[i]), term);
    return (ir_values){made.count, blocks};
}

static ir_values whole_blocks(partitioner *pass, const ir_node *node, ir_values values) {
    shard_site user = {.name = ir_ops[node->op].name, .location = node->location};
    ir_value **blocks = NEW_ARRAY(pass->out.graph->memory, ir_value *, values.count);
    EACH (i, values) blocks[i] = block_of(pass, values.at[i], &(split){0}, &user);
    return (ir_values){values.count, blocks};
}

static void define_all(partitioner *pass, ir_values values, ir_values blocks) {
    EACH (i, values) define(pass, values.at[i], blocks.at[i]);
}

static void write_control(partitioner *pass, const ir_node *node) {
    ir_builder *builder = pass->out.builder;
    ir_region **regions = NEW_ARRAY(pass->out.graph->memory, ir_region *, node->region_count);
    ir_values operands = node->op == IR_CASE ? whole_blocks(pass, node, node->operands)
                                             : tied_blocks(pass, node->results, 0);
    for (int r = 0; r < node->region_count; r++) {
        const ir_region *region = node->regions[r];
        bool is_condition = node->op == IR_WHILE && r == 0;
        ir_begin_region(builder);
        write_parameters(pass, region);
        write_nodes(pass, region);
        regions[r] = ir_end_region(builder, is_condition ? whole_blocks(pass, node, region->results)
                                                         : tied_blocks(pass, node->results, r));
    }
    builder->location = node->location;
    ir_request request = {node->op, operands, NULL, node->region_count, regions, .spmd = NULL};
    define_all(pass, node->results, ir_build(builder, &request)->results);
}

/* The blocks outside a manual region are the values inside it. */
static void pass_edges(partitioner *pass, ir_values made) {
    ir_values blocks = tied_blocks(pass, made, 0);
    EACH (i, made) {
        const ir_value *value = made.at[i];
        ir_type type = block_type(pass, value, &graph_value(pass->out.graph, value)->made);
        define(pass, value,
               ir_elements(type) ? blocks.at[i] : ir_fill_int(pass->out.builder, type, 0));
    }
}

static void write_manual(partitioner *pass, const ir_node *node) {
    pass_edges(pass, ir_parameters(node->regions[0]));
    shard_scope outside = pass->scope;
    pass->scope = scope_inside(pass->out.graph, outside, node);
    write_nodes(pass, node->regions[0]);
    pass->scope = outside;
    pass_edges(pass, node->results);
}

static ir_op sharing_combiner(wf_dtype dtype) {
    return dtype_has_zero(dtype) ? IR_ADD : IR_MAXIMUM;
}

/* What a partition that skips an effect gives for its results: it leaves the first's as they are.
 */
static ir_values neutral_results(partitioner *pass, const ir_node *node) {
    ir_value **fills = NEW_ARRAY(pass->out.graph->memory, ir_value *, node->results.count);
    EACH (i, node->results) {
        ir_type type = node->results.at[i]->type;
        ir_value *neutral = device_neutral(&pass->out, sharing_combiner(type.dtype), type.dtype);
        fills[i] = ir_broadcast(pass->out.builder, neutral, ir_shape(type), IR_NO_INTS);
    }
    return (ir_values){node->results.count, fills};
}

/* The digits that no shard_map has taken: devices that differ only in them run one program. */
static device_axis automatic_axis(const partitioner *pass) {
    const grid_set *grids = &pass->out.graph->grids;
    const device_grid *grid = pass->scope.grid;
    if (!grid) grid = grids_find(grids, &(ir_sharding){.mesh = grids->mesh});
    digit_set all = grid ? (1u << grid->count) - 1 : 0;
    return (device_axis){grid, digits_in(all & ~pass->scope.manual)};
}

static ir_values run_on_first_partition(partitioner *pass, const ir_node *node,
                                        const ir_request *effect) {
    ir_builder *builder = pass->out.builder;
    ir_region *branches[2];
    ir_begin_region(builder);
    branches[0] = ir_end_region(builder, ir_build(builder, effect)->results);
    ir_begin_region(builder);
    branches[1] = ir_end_region(builder, neutral_results(pass, node));
    ir_value *place = pass->scope.manual
                          ? device_offset(&pass->out, automatic_axis(pass), 1)
                          : ir_build(builder, &(ir_request){.op = IR_PARTITION_ID})->results.at[0];
    ir_value *index = ir_convert(builder, place, WF_I32);
    ir_request choice = {IR_CASE, IR_VALUES(index), NULL, 2, branches, .spmd = NULL};
    return ir_build(builder, &choice)->results;
}

static bool is_call_per_shard(const ir_node *node) {
    if (node->op != IR_ORDERED_CALL) return false;
    EACH (i, node->results)
        if (ir_elements(node->results.at[i]->type)) return false;
    const char *last_part = strrchr(ir_call_of(node).name, '.');
    return last_part && !strcmp(last_part, ".per_shard");
}

/* In the splits that propagation found for them. */
static ir_values hinted_blocks(partitioner *pass, const ir_node *node) {
    shard_site user = {.name = ir_ops[node->op].name, .location = node->location};
    ir_value **blocks = NEW_ARRAY(pass->out.graph->memory, ir_value *, node->operands.count);
    EACH (i, node->operands) {
        const ir_value *value = node->operands.at[i];
        blocks[i] = block_of(pass, value, &graph_value(pass->out.graph, value)->hint, &user);
    }
    return (ir_values){node->operands.count, blocks};
}

/* Most effects happen once along the automatic axes, on the first partition, which then gives the
 * results to the others. */
static void write_effect(partitioner *pass, const ir_node *node) {
    ir_builder *builder = pass->out.builder;
    ir_request effect = ir_request_like(pass->out.graph->memory, node);
    bool is_per_shard = is_call_per_shard(node);
    effect.operands =
        is_per_shard ? hinted_blocks(pass, node) : whole_blocks(pass, node, node->operands);
    builder->location = node->location;
    device_axis all = automatic_axis(pass);
    if (is_per_shard || !all.digits.count) {
        define_all(pass, node->results, ir_build(builder, &effect)->results);
        return;
    }
    ir_values on_first = run_on_first_partition(pass, node, &effect);
    pass->out.reason = "an ordered call runs on one device, and all need its results";
    EACH (i, on_first) {
        ir_value *result = on_first.at[i];
        if (ir_elements(result->type))
            result = device_collective(&pass->out, IR_ALL_REDUCE, all, result, NULL,
                                       sharing_combiner(result->type.dtype));
        define(pass, node->results.at[i], result);
    }
}

static void write_op(partitioner *pass, const ir_node *node) {
    if (!node->results.count) return;
    const shard_site *site = maker_of(pass, node->results.at[0]);
    pass->values[node->results.at[0]->id].home = pass->out.builder->region;
    if (site->dead || site->remade) return;
    ir_value **blocks = NEW_ARRAY(pass->out.graph->memory, ir_value *, node->results.count);
    run_site(pass, site, blocks);
    define_all(pass, node->results, (ir_values){node->results.count, blocks});
}

static void write_nodes(partitioner *pass, const ir_region *region) {
    EACH (n, region->nodes) {
        const ir_node *node = region->nodes.at[n];
        if (node->op == IR_MANUAL)
            write_manual(pass, node);
        else if (node->op == IR_CONSTRAINT)
            pass_edges(pass, node->results);
        else if (ir_class_of(node) == CLASS_CONTROL)
            write_control(pass, node);
        else if (ir_class_of(node) == CLASS_EFFECT)
            write_effect(pass, node);
        else
            write_op(pass, node);
    }
}

/* Positions, with a block's offset or a halo added, must not overflow. */
static wf_dtype index_dtype(const shard_graph *graph) {
    EACH (s, graph->sites) {
        const op_rule *rule = &graph->sites.at[s]->rule;
        EACH (f, rule->factors)
            if (rule->factors.at[f].size > INT32_MAX / 8) return WF_I64;
    }
    return WF_I32;
}

ir_module *shard_partition(const ir_module *module, bool strict) {
    shard_graph *graph = graph_build(module);
    graph_plan(graph, strict);
    ir_builder builder = ir_begin_module_like(module);
    builder.module->partitions = graph->grids.mesh->size;
    ir_value **map = NEW_ARRAY(graph->memory, ir_value *, module->value_count);
    partitioner pass = {{&builder, {&builder, map, NULL, NULL}, graph, index_dtype(graph), NULL},
                        NEW_ARRAY(graph->memory, value_blocks, module->value_count),
                        strict,
                        {0}};
    const ir_region *main = module->main;
    write_parameters(&pass, main);
    write_nodes(&pass, main);
    ir_value **results = NEW_ARRAY(graph->memory, ir_value *, main->results.count);
    EACH (i, main->results) results[i] = input_block(&pass, graph->result_sites[i], 0);
    ir_module *local =
        ir_end_module_like(&builder, module, (ir_values){main->results.count, results});
    EACH (i, main->parameters) local->arguments[i].global_type = main->parameters.at[i]->type;
    EACH (i, main->results) local->results[i].global_type = main->results.at[i]->type;
    arena_release(graph->memory);
    /* Equal all-reduces must become one before they are packed with others. */
    local = ir_simplify(local);
    combine_all_reduces(local);
    return ir_canonicalize(local);
}
