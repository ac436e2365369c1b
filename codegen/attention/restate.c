/* Puts a weft.attention in place of each web's sinks of one time. A gradient so becomes an op of
 * its own, which computes the scores again from the totals that the first one kept.
 *
 * The pass works on a copy of the module. It adds nodes at the ends of regions, turns each sink
 * into a reshape of what replaces it, and has ir_canonicalize put all in order and drop the rest.
 */
#include "codegen/attention/terms.h"

#include "codegen/kernel_op.h"
#include "ir/passes.h"
#include "ir/query.h"

typedef struct {
    ir_node *sink;
    ir_value *value;
} replacement;

typedef LIST(replacement) replacement_list;

/* [batch, rows or columns, depth], as a view. */
static ir_dims merged_view(const pair_axes *axes, axis_role role) {
    ir_dims batch = axes_with_role(axes, AXIS_BATCH), own = axes_with_role(axes, role);
    ir_dims view = joined_dims(ir_dims_view(&batch), ir_dims_view(&own));
    ir_dims_push(&view, DEPTH_AXIS);
    return view;
}

static ir_value *build_factor(term_graph *graph, const web_factor *factor, axis_role role) {
    ir_builder *b = &graph->outside;
    const pair_axes *axes = &graph->whole->axes;
    ir_dims to = merged_view(axes, role);
    ir_value *x = ir_transpose(b, factor->value, ir_dims_view(&factor->order));
    x = rearrange(b, axes, x, ir_dims_view(&factor->view), ir_dims_view(&to));
    return ir_reshape(b, x,
                      IR_INTS(size_of_role(axes, AXIS_BATCH), size_of_role(axes, role),
                              x->type.dims[x->type.rank - 1]));
}

static axis_role result_role(const web_sink *sink) {
    return sink->kind == SINK_COLUMN_PRODUCT ? AXIS_COLUMN : AXIS_ROW;
}

static ir_type result_type(const term_graph *graph, const web_sink *sink) {
    const pair_axes *axes = &graph->whole->axes;
    int64_t batch = size_of_role(axes, AXIS_BATCH), lines = size_of_role(axes, result_role(sink));
    int64_t dims[] = {batch, lines, ir_elements(sink->node->results.at[0]->type) / batch / lines};
    return (ir_type){graph->whole->dtype, sink_reduces(sink->kind) ? 2 : 3,
                     COPY_ARRAY(graph->search->memory, int64_t, dims, 3)};
}

/* The op's result, as the sink gave it. */
static ir_value *as_sink_gave(term_graph *graph, const web_sink *sink, ir_value *x) {
    ir_builder *b = &graph->outside;
    ir_dims view = merged_view(&graph->whole->axes, result_role(sink));
    view.count -= sink_reduces(sink->kind);
    x = ir_convert(b, x, sink->node->results.at[0]->type.dtype);
    return rearrange(b, &graph->whole->axes, x, ir_dims_view(&view),
                     ir_dims_view(&sink->result_view));
}

/* Gives each term its scalar, and adds the sources to the op. */
static void build_terms(term_graph *graph, attention *op) {
    arena *memory = graph->search->memory;
    ir_builder *b = &graph->inside;
    ir_type wide = {.dtype = graph->whole->dtype};
    EACH (i, graph->terms) {
        term *t = graph->terms.at[i];
        if (t->kind != TERM_SCORE) continue;
        t->scalar = ir_convert(b, ir_parameter(b, wide), t->value->type.dtype);
        ir_value *rows = build_factor(graph, &t->source->rows, AXIS_ROW);
        ir_value *columns = build_factor(graph, &t->source->columns, AXIS_COLUMN);
        PUSH(memory, op->sources, (attention_source){rows, columns});
    }
    EACH (i, graph->sinks) {
        if (!sink_reduces(graph->sinks.at[i]->kind)) continue;
        const ir_value *given = graph->sinks.at[i]->node->results.at[0];
        ir_value *total = ir_convert(b, ir_parameter(b, wide), given->type.dtype);
        EACH (j, graph->terms)
            if (graph->terms.at[j]->value == given) graph->terms.at[j]->scalar = total;
    }
    EACH (i, graph->terms) {
        term *t = graph->terms.at[i];
        ir_value *scalars[3] = {0};
        for (int j = 0; j < 3 && t->operands[j]; j++) scalars[j] = t->operands[j]->scalar;
        if (t->kind == TERM_OPERATION) t->scalar = build_operation(graph, t, scalars);
        if (t->kind == TERM_INPUT) t->scalar = add_input(graph, t->value, ir_dims_view(&t->view));
        if (t->kind == TERM_CONSTANT)
            t->scalar = ir_constant(b, (ir_type){.dtype = t->value->type.dtype},
                                    ir_splat_element(t->value));
    }
}

static void add_sinks(term_graph *graph, attention *op) {
    EACH (i, graph->sinks) {
        const web_sink *sink = graph->sinks.at[i];
        ir_value *scalar = ir_convert(&graph->inside, graph->sink_terms.at[i]->scalar, op->dtype);
        attention_sink made = {.kind = sink->kind, .term = scalar};
        axis_role summed = sink->kind == SINK_ROW_PRODUCT ? AXIS_COLUMN : AXIS_ROW;
        if (!sink_reduces(sink->kind)) made.factor = build_factor(graph, &sink->factor, summed);
        PUSH(graph->search->memory, op->sinks, made);
    }
}

static ir_node *build_op(term_graph *graph, attention *op) {
    arena *memory = graph->search->memory;
    EACH (i, graph->inputs) PUSH(memory, op->inputs, (attention_input){graph->inputs.at[i]});
    add_sinks(graph, op);
    ir_type *types = NEW_ARRAY(memory, ir_type, graph->sinks.count);
    EACH (i, graph->sinks) types[i] = result_type(graph, graph->sinks.at[i]);
    return build_attention(&graph->inside, op, types);
}

static int time_of(const web_search *search, const web_sink *sink) {
    return search->notes[sink->node->results.at[0]->id].time;
}

/* The op of the sinks that have the time of sink `first`. An op without a product would compute
 * the scores just for a total, and a chain of products with no softmax and no triangle in it is a
 * network's layers, which are better tiled one by one. Nor does a single row gain, unless it has a
 * mask. */
static bool restate_op(const web_search *search, ir_module *module, const web *whole, int first,
                       const codegen_target *target, replacement_list *made) {
    const ir_node *seed = whole->sources.at[0].node;
    ir_builder b = {module, seed->results.at[0]->region, whole->sinks.at[first].node->location};
    term_graph graph = {.search = search,
                        .whole = whole,
                        .time = time_of(search, &whole->sinks.at[first]),
                        .outside = b,
                        .inside = b};
    bool has_product = false;
    EACH (i, whole->sinks) {
        if (time_of(search, &whole->sinks.at[i]) != graph.time) continue;
        if (i < first) return true; /* it has been made */
        PUSH(search->memory, graph.sinks, &whole->sinks.at[i]);
        has_product |= !sink_reduces(whole->sinks.at[i].kind);
    }
    if (!has_product || !find_terms(&graph)) return false;
    attention parts = {.batch = size_of_role(&whole->axes, AXIS_BATCH),
                       .rows = size_of_role(&whole->axes, AXIS_ROW),
                       .columns = size_of_role(&whole->axes, AXIS_COLUMN),
                       .dtype = whole->dtype};
    ir_begin_region(&graph.inside);
    build_terms(&graph, &parts);
    bool follows_rows = find_column_range(&graph, &parts);
    if (!whole->has_softmax && !follows_rows) return false;
    if (parts.rows == 1 && !parts.is_exact) return false;
    const ir_node *op = build_op(&graph, &parts);
    const kernel_op *entry = kernel_op_of(target, IR_ATTENTION);
    if (entry->accepts && !entry->accepts(target, op)) return false;
    EACH (i, graph.sinks)
        PUSH(search->memory, *made,
             (replacement){graph.sinks.at[i]->node,
                           as_sink_gave(&graph, graph.sinks.at[i], op->results.at[i])});
    return true;
}

static const ir_module *restate_webs(arena *scratch, ir_module *module,
                                     const codegen_target *target) {
    web_search search = find_webs(scratch, module);
    replacement_list made = {0};
    EACH (i, search.webs) {
        int before = made.count;
        bool is_restated = true;
        for (int j = 0; is_restated && j < search.webs.at[i]->sinks.count; j++)
            is_restated = restate_op(&search, module, search.webs.at[i], j, target, &made);
        if (!is_restated) made.count = before;
    }
    EACH (i, made) {
        ir_node *sink = made.at[i].sink;
        sink->op = IR_RESHAPE;
        sink->operands =
            (ir_values){1, COPY_ARRAY(module->memory, ir_value *, &made.at[i].value, 1)};
        sink->region_count = 0;
    }
    if (!made.count) return NULL;
    module = ir_supersede(module, ir_canonicalize(module));
    return ir_supersede(module, ir_simplify(module));
}

static int count_dots(const ir_region *region) {
    int count = 0;
    EACH (i, region->nodes) {
        const ir_node *node = region->nodes.at[i];
        count += node->op == IR_DOT;
        for (int r = 0; r < node->region_count; r++) count += count_dots(node->regions[r]);
    }
    return count;
}

const ir_module *restate_attention(const ir_module *module, const codegen_target *target) {
    if (!kernel_op_of(target, IR_ATTENTION) || count_dots(module->main) < 2) return module;
    arena *scratch = arena_child(module->memory);
    const ir_module *restated = NULL;
    if (find_webs(scratch, module).webs.count)
        restated = restate_webs(scratch, ir_rewrite(module, NULL, NULL), target);
    arena_release(scratch);
    return restated ? restated : module;
}
