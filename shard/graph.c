/* Turning a module into sites. Only here and in partition.c are loops, branches and the sharding
 * ops told apart. */
#include "shard/graph.h"

#include "ir/query.h"
#include "shard/shard.h"

#include <math.h>

enum { GUESSED_TRIPS = 16, LONGEST_REMADE_CHAIN = 12 };

/* An array that a loop takes a row at a time, such as all the layers' weights, may be held whole to
 * save traffic only up to this size. A model that needs sharding to fit has larger ones. */
enum { LARGEST_HOARDED_BYTES = 8 << 20 };

/* For smaller rows, a collective each would be mostly latency. */
enum { SMALLEST_LARGE_ROW_BYTES = 1 << 20 };

typedef void sharding_visitor(void *user, const ir_sharding *sharding);

static void visit_one(const ir_sharding *sharding, sharding_visitor *visit, void *user) {
    if (sharding) visit(user, sharding);
}

static void visit_spmd(const ir_node *node, sharding_visitor *visit, void *user) {
    const ir_spmd *spmd = node->spmd;
    if (spmd->mesh) visit(user, &(ir_sharding){.mesh = spmd->mesh, .replicated = spmd->axes});
    for (int i = 0; spmd->operand_shardings && i < node->operands.count; i++)
        visit_one(spmd->operand_shardings[i], visit, user);
    for (int i = 0; spmd->result_shardings && i < node->results.count; i++)
        visit_one(spmd->result_shardings[i], visit, user);
}

static void visit_region(const ir_region *region, sharding_visitor *visit, void *user) {
    EACH (i, region->parameters) visit_one(region->parameters.at[i]->sharding, visit, user);
    EACH (n, region->nodes) {
        const ir_node *node = region->nodes.at[n];
        if (node->spmd) visit_spmd(node, visit, user);
        EACH (i, node->results) visit_one(node->results.at[i]->sharding, visit, user);
        for (int r = 0; r < node->region_count; r++) visit_region(node->regions[r], visit, user);
    }
}

static void visit_shardings(const ir_module *module, sharding_visitor *visit, void *user) {
    EACH (i, module->main->parameters) visit_one(module->arguments[i].sharding, visit, user);
    EACH (i, module->main->results) visit_one(module->results[i].sharding, visit, user);
    visit_region(module->main, visit, user);
}

static void note_any(void *found, const ir_sharding *sharding) {
    (void)sharding;
    *(bool *)found = true;
}

const char *shard_why_not(const ir_module *module) {
    if (module->partitions) return "the program is partitioned already";
    bool found = false;
    visit_shardings(module, note_any, &found);
    return found ? NULL : "no argument, result, constraint or shard_map names a mesh";
}

static void add_to_grids(void *grids, const ir_sharding *sharding) {
    grids_add(grids, sharding);
}

bool site_takes_whole_value(const shard_site *site, int term) {
    return term == site->rule.seed || (term < 32 && site->rule.whole_inputs >> term & 1);
}

bool site_widens(const shard_site *site) {
    if (site->rule.widens) return true;
    wf_dtype dtype = rule_type(&site->rule, site->rule.input_count).dtype;
    return site->is_wide && site->choice.partial && dtype_is_short_float(dtype);
}

split site_split(const shard_site *site, int term, const split *choice) {
    const op_rule *rule = &site->rule;
    split cuts = rule_apply(rule, term, choice);
    cuts.partial = choice->partial;
    if (site->pin && term != site->pin->term) cuts.partial &= ~site->pin->own_terms;
    if (term < rule->input_count) {
        if (site_takes_whole_value(site, term)) cuts.partial = 0;
        return cuts;
    }
    EACH (i, *choice) {
        factor_role role = rule->factors.at[choice->at[i].dim].role;
        if (role == FACTOR_REDUCE || role == FACTOR_LOOKUP)
            cuts.partial |= 1u << choice->at[i].digit;
    }
    return cuts;
}

split site_project(const shard_site *site, int term, const split *cuts) {
    if (!site->scope->grid) return rule_project(&site->rule, term, cuts);
    split allowed = {0};
    if (cuts->grid == site->scope->grid) split_extend(&allowed, cuts, 0, site->scope->manual);
    allowed.partial = 0;
    return rule_project(&site->rule, term, &allowed);
}

typedef struct {
    shard_graph *graph;
    const shard_scope *scope;
    const ir_node *node; /* that the next sites belong to; NULL for main's ports */
} site_builder;

static shard_site *add_site(const site_builder *at, op_rule rule, const char *name) {
    shard_graph *graph = at->graph;
    shard_site *site = NEW(graph->memory, shard_site);
    *site = (shard_site){rule, at->scope, .name = name};
    if (at->node) site->location = at->node->location;
    EACH (t, rule.terms) {
        shard_value *value = graph_term(graph, site, t);
        const ir_sharding *hint = rule.terms.at[t].value->sharding;
        PUSH(graph->memory, value->sites, graph->sites.count);
        if (t < rule.input_count) {
            value->uses++;
            continue;
        }
        value->maker = site;
        value->scope = at->scope;
        if (hint) value->hint = split_of_sharding(grids_find(&graph->grids, hint), hint);
    }
    PUSH(graph->memory, graph->sites, site);
    return site;
}

static shard_site *add_tie(const site_builder *at, ir_values inputs, ir_values results,
                           const char *name) {
    op_rule rule = rule_begin(at->graph->memory, inputs, results);
    rule_tie_all(&rule);
    return add_site(at, rule, name);
}

static void pin_unreduced(const site_builder *at, shard_site *site, const device_grid *grid,
                          const ir_sharding *sharding) {
    static const ir_op combiners[UNREDUCED_KINDS] = {IR_ADD, IR_MAXIMUM, IR_MINIMUM};
    digit_set digits = digits_as_set(digits_of_axes(grid, sharding->mesh, sharding->unreduced));
    if (at->scope->grid && at->scope->grid != grid) return;
    site->choice.grid = grid;
    site->choice.partial = digits & ~at->scope->manual;
    site->rule.combiner = combiners[sharding->reduction];
}

static shard_pin *pin_site(const site_builder *at, shard_site *site, int term,
                           const ir_sharding *const *written) {
    shard_pin *pin = NEW(at->graph->memory, shard_pin);
    /* Only propagation writes through this, and to its own copy of the module. */
    *pin = (shard_pin){(const ir_sharding **)written, term, .forbidden = at->scope->manual};
    site->pin = pin;
    const ir_sharding *sharding = *written;
    if (!sharding) return pin;
    ir_sharding_check(sharding, rule_type(&site->rule, term).rank);
    const device_grid *grid = grids_find(&at->graph->grids, sharding);
    split cuts = split_of_sharding(grid, sharding);
    if (cuts.count && at->scope->grid && grid != at->scope->grid)
        ir_raise(site->location, WF_ERROR_SHARDING,
                 "%s is on the mesh %s, which does not fit that of the shard_map around it",
                 site->name, ir_mesh_text(at->graph->memory, sharding->mesh));
    site->choice = site_project(site, term, &cuts);
    if (sharding->unreduced.count) pin_unreduced(at, site, grid, sharding);
    pin->forbidden |= digits_as_set(digits_of_axes(grid, sharding->mesh, sharding->replicated));
    EACH (i, site->rule.terms.at[term].links) {
        op_link link = site->rule.terms.at[term].links.at[i];
        ir_dim_sharding dim = sharding->dims[link.dim];
        if (!dim.open || sharding->unreduced.count) pin->closed |= 1ull << link.factor;
        if (dim.priority > pin->priority) pin->priority = dim.priority;
    }
    return pin;
}

static void add_region(site_builder at, const ir_region *region);

static const shard_scope *new_scope(shard_graph *graph, shard_scope scope) {
    return COPY_ARRAY(graph->memory, shard_scope, &scope, 1);
}

/* The sharding of the constraint that gives the value, if that has unreduced axes; or NULL. */
static const ir_sharding *const *unreduced_constraint_on(const ir_value *value) {
    if (!ir_is(value, IR_CONSTRAINT)) return NULL;
    const ir_sharding *const *written = value->node->spmd->result_shardings;
    return (*written)->unreduced.count ? written : NULL;
}

/* A state that the body leaves unreduced stays so from step to step. */
static void add_loop(const site_builder *at, const ir_node *loop) {
    const ir_region *condition = loop->regions[0], *body = loop->regions[1];
    int64_t trips = ir_trip_count(loop);
    shard_scope scope = *at->scope;
    scope.repeats = fmin(1e12, scope.repeats * (double)(trips > 0 ? trips : GUESSED_TRIPS));
    site_builder inside = {at->graph, new_scope(at->graph, scope), loop};
    EACH (i, loop->operands) {
        ir_value *result = loop->results.at[i];
        shard_site *state =
            add_tie(&inside, IR_VALUES(loop->operands.at[i], body->results.at[i]),
                    IR_VALUES(result, condition->parameters.at[i], body->parameters.at[i]),
                    "the state of a loop");
        state->is_loop_state = true;
        const ir_sharding *const *unreduced = unreduced_constraint_on(body->results.at[i]);
        if (unreduced) pin_site(&inside, state, 0, unreduced);
        graph_value(at->graph, result)->scope = at->scope;
    }
    add_region(inside, condition);
    add_tie(&inside, condition->results, (ir_values){0}, "the condition of a loop");
    add_region(inside, body);
}

static void add_branches(const site_builder *at, const ir_node *branch) {
    add_tie(at, branch->operands, (ir_values){0}, "the index of a branch");
    for (int r = 0; r < branch->region_count; r++) add_region(*at, branch->regions[r]);
    ir_value **inputs = NEW_ARRAY(at->graph->memory, ir_value *, branch->region_count);
    EACH (i, branch->results) {
        for (int r = 0; r < branch->region_count; r++)
            inputs[r] = branch->regions[r]->results.at[i];
        add_tie(at, (ir_values){branch->region_count, inputs}, IR_VALUES(branch->results.at[i]),
                "the result of a branch");
    }
}

/* Outside, a dimension is a manual factor and then a free one. Inside it is the free one alone. */
static void add_manual_edge(const site_builder *outside, const shard_scope *inner, ir_value *input,
                            ir_value *result, int outer_term, const ir_sharding *const *written) {
    op_rule rule = rule_begin(outside->graph->memory, IR_VALUES(input), IR_VALUES(result));
    ir_type whole = rule_type(&rule, outer_term), block = rule_type(&rule, 1 - outer_term);
    uint64_t manual_factors = 0;
    for (int d = 0; d < whole.rank && ir_elements(whole); d++) {
        if (whole.dims[d] != block.dims[d]) {
            int manual = rule_factor(&rule, FACTOR_PASS, whole.dims[d] / block.dims[d]);
            rule_link(&rule, outer_term, d, manual);
            manual_factors |= 1ull << manual;
        }
        int rest = rule_factor(&rule, FACTOR_PASS, block.dims[d]);
        for (int t = 0; t < 2; t++) rule_link(&rule, t, d, rest);
    }
    shard_scope edge = {inner->grid, outside->scope->manual, inner->repeats};
    site_builder at = {outside->graph, new_scope(outside->graph, edge), outside->node};
    shard_site *site = add_site(&at, rule, outer_term ? "a result of shard_map" : "shard_map");
    shard_pin *pin = pin_site(&at, site, outer_term, written);
    pin->closed |= manual_factors;
    pin->forbidden |= inner->manual;
    pin->manual = true;
    pin->own_terms = inner->manual;
    graph_value(at.graph, result)->scope = outer_term ? outside->scope : inner;

    digit_set placed = 0;
    EACH (i, site->choice)
        if (manual_factors >> site->choice.at[i].dim & 1) placed |= 1u << site->choice.at[i].digit;
    split outer = rule_apply(&rule, outer_term, &site->choice);
    split inner_cuts = rule_apply(&rule, 1 - outer_term, &site->choice);
    if (placed & ~inner->manual ||
        split_local_bytes(&outer, whole) != split_local_bytes(&inner_cuts, block))
        ir_raise(site->location, WF_ERROR_SHARDING,
                 "shard_map needs its manual axes to come first in each dimension, and to be parts "
                 "of the mesh that fit the program's other shardings");
}

shard_scope scope_inside(const shard_graph *graph, shard_scope scope, const ir_node *manual) {
    const ir_spmd *spmd = manual->spmd;
    if (!scope.grid)
        scope.grid =
            grids_find(&graph->grids, &(ir_sharding){.mesh = spmd->mesh, .replicated = spmd->axes});
    scope.manual |= digits_as_set(digits_of_axes(scope.grid, spmd->mesh, spmd->axes));
    return scope;
}

static void add_manual(const site_builder *at, const ir_node *node) {
    const ir_spmd *spmd = node->spmd;
    const ir_region *body = node->regions[0];
    const shard_scope *inner = new_scope(at->graph, scope_inside(at->graph, *at->scope, node));
    EACH (i, node->operands)
        add_manual_edge(at, inner, node->operands.at[i], body->parameters.at[i], 0,
                        &spmd->operand_shardings[i]);
    add_region((site_builder){at->graph, inner, node}, body);
    EACH (i, node->results)
        add_manual_edge(at, inner, body->results.at[i], node->results.at[i], 1,
                        &spmd->result_shardings[i]);
}

/* Constants, iotas, spread scalars, and short elementwise chains of those. Sharing one must not tie
 * its users' shardings together. */
static void mark_if_remade(shard_graph *graph, shard_site *site) {
    const ir_node *node = site->rule.node;
    if (ir_class_of(node) != CLASS_SOURCE && ir_class_of(node) != CLASS_ELEMENTWISE &&
        node->op != IR_BROADCAST && node->op != IR_TRANSPOSE)
        return;
    int depth = 1;
    EACH (i, node->operands) {
        const shard_value *operand = graph_value(graph, node->operands.at[i]);
        if (node->operands.at[i]->type.rank && !operand->maker->remade) return;
        if (operand->depth >= depth) depth = operand->depth + 1;
    }
    if (depth > LONGEST_REMADE_CHAIN || !node->results.at[0]->type.rank) return;
    site->remade = true;
    graph_value(graph, node->results.at[0])->depth = depth;
}

/* What is recomputed after a barrier must be gathered again too, or all of it would be kept. */
static void add_barrier(const site_builder *at, ir_value *operand, ir_value *result) {
    add_tie(at, IR_VALUES(operand), IR_VALUES(result), "a barrier")->saves_memory = true;
}

static void add_constraint(const site_builder *at, const ir_node *node) {
    shard_site *site = add_tie(at, node->operands, node->results, "a constraint");
    site->stops_forward = node->spmd->stops_forward;
    site->stops_backward = node->spmd->stops_backward;
    if (!ir_is_propagation_barrier(node)) pin_site(at, site, 1, &node->spmd->result_shardings[0]);
}

static void add_op(const site_builder *at, const ir_node *node) {
    shard_site *site = add_site(at, rule_of_node(at->graph->memory, node), ir_ops[node->op].name);
    mark_if_remade(at->graph, site);
    bool takes_rows = node->op == IR_DYNAMIC_SLICE || node->op == IR_DYNAMIC_UPDATE_SLICE;
    if (!takes_rows || at->scope->repeats <= 1) return;
    const ir_value *row = node->op == IR_DYNAMIC_SLICE ? node->results.at[0] : node->operands.at[1];
    site->saves_memory = ir_bytes(node->operands.at[0]->type) > LARGEST_HOARDED_BYTES;
    site->takes_large_rows = site->saves_memory && ir_bytes(row->type) >= SMALLEST_LARGE_ROW_BYTES;
}

static void add_node(const site_builder *at, const ir_node *node) {
    switch (node->op) {
    case IR_WHILE: add_loop(at, node); break;
    case IR_CASE: add_branches(at, node); break;
    case IR_MANUAL: add_manual(at, node); break;
    case IR_BARRIER:
        EACH (i, node->operands) add_barrier(at, node->operands.at[i], node->results.at[i]);
        break;
    case IR_CONSTRAINT: add_constraint(at, node); break;
    default: add_op(at, node);
    }
}

static void add_region(site_builder at, const ir_region *region) {
    EACH (n, region->nodes) {
        at.node = region->nodes.at[n];
        add_node(&at, at.node);
    }
}

/* Rules that look through an operand may leave it with no user. */
static void mark_dead(shard_graph *graph) {
    for (int s = graph->sites.count - 1; s >= 0; s--) {
        shard_site *site = graph->sites.at[s];
        const op_rule *rule = &site->rule;
        site->dead = rule->node && ir_class_of(rule->node) == CLASS_LAYOUT &&
                     !graph_term(graph, site, rule->input_count)->uses;
        for (int t = 0; site->dead && t < rule->input_count; t++)
            graph_term(graph, site, t)->uses--;
    }
}

static const char *port_name(shard_graph *graph, const ir_port *port, const char *kind, int index) {
    return port->name ? arena_format(graph->memory, "%s %s", kind, port->name)
                      : arena_format(graph->memory, "%s %d", kind, index);
}

shard_graph *graph_build(const ir_module *module) {
    arena *memory = arena_child(module->memory);
    shard_graph *graph = NEW(memory, shard_graph);
    graph->memory = graph->grids.memory = graph->halos.memory = memory;
    graph->value_count = module->value_count;
    graph->values = NEW_ARRAY(memory, shard_value, module->value_count);
    visit_shardings(module, add_to_grids, &graph->grids);
    ENSURE(graph->grids.mesh);
    grids_finish(&graph->grids);

    const ir_region *main = module->main;
    site_builder at = {graph, new_scope(graph, (shard_scope){.repeats = 1}), NULL};
    EACH (i, main->parameters) {
        const ir_port *port = &module->arguments[i];
        shard_site *site = add_tie(&at, (ir_values){0}, IR_VALUES(main->parameters.at[i]),
                                   port_name(graph, port, "argument", i));
        pin_site(&at, site, 0, &port->sharding)->is_even = port->is_even;
    }
    add_region(at, main);
    graph->result_sites = NEW_ARRAY(memory, shard_site *, main->results.count);
    EACH (i, main->results) {
        const ir_port *port = &module->results[i];
        at.node = main->results.at[i]->node;
        graph->result_sites[i] = add_tie(&at, IR_VALUES(main->results.at[i]), (ir_values){0},
                                         port_name(graph, port, "result", i));
        pin_site(&at, graph->result_sites[i], 0, &port->sharding)->is_even = port->is_even;
    }
    mark_dead(graph);
    return graph;
}
