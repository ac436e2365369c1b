/* Imports that build a given region again in another place: chlo.scan, and reducers with control
 * flow. */
#include "ir/expand/imported.h"
#include "ir/expand/linalg/matrices.h"
#include "ir/query.h"

enum { MOST_UNROLLED_NODES = 10000 }; /* of one reducer, comparator or scatter's region */

/* Values from outside the region stand for themselves. The map lasts as long as `scratch`. */
static ir_rewriter rewriter_within(ir_builder *builder, arena *scratch, ir_region *region,
                                   ir_rule *rule) {
    ir_value **map = NEW_ARRAY(scratch, ir_value *, builder->module->value_count);
    ir_values outer = ir_captures(scratch, &(ir_node){.region_count = 1, .regions = &region});
    EACH (i, outer) map[outer.at[i]->id] = outer.at[i];
    return (ir_rewriter){builder, map, rule, NULL};
}

/* No op traps, so every branch may run. An index out of range takes the last. */
static void select_branch(ir_rewriter *rewriter, const ir_node *node, ir_value *index,
                          ir_value **results) {
    ir_builder *builder = rewriter->builder;
    for (int branch = node->region_count - 1; branch >= 0; branch--) {
        ir_values given = ir_rewrite_inline(rewriter, node->regions[branch], (ir_values){0});
        ir_value *is_taken =
            ir_compare(builder, IR_EQ, index, ir_fill_int(builder, index->type, branch));
        EACH (i, given) {
            ir_value *mask =
                ir_broadcast(builder, is_taken, ir_shape(given.at[i]->type), IR_NO_INTS);
            results[i] =
                results[i] ? ir_select(builder, mask, given.at[i], results[i]) : given.at[i];
        }
    }
}

static bool unroll(ir_rewriter *rewriter, const ir_node *loop, ir_values state,
                   ir_value **results) {
    int64_t trips = ir_trip_count(loop);
    if (trips < 0 || trips > MOST_UNROLLED_NODES) return false;
    for (int64_t trip = 0; trip < trips; trip++) {
        state = ir_rewrite_inline(rewriter, loop->regions[1], state);
        if (rewriter->builder->region->nodes.count > MOST_UNROLLED_NODES)
            error_raise(WF_ERROR_LIMIT, "a reducer's loops are past the limit of %d ops, unrolled",
                        MOST_UNROLLED_NODES);
    }
    EACH (i, state) results[i] = state.at[i];
    return true;
}

static bool flatten_node(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                         ir_value **results) {
    if (node->op == IR_WHILE) return unroll(rewriter, node, operands, results);
    if (node->op == IR_CASE) select_branch(rewriter, node, operands.at[0], results);
    if (node->op == IR_BARRIER)
        EACH (i, operands) results[i] = operands.at[i];
    return node->op == IR_CASE || node->op == IR_BARRIER;
}

ir_region *without_control_flow(ir_builder *builder, ir_region *region) {
    bool has_control = false;
    EACH (i, region->nodes) has_control |= ir_class_of(region->nodes.at[i]) == CLASS_CONTROL;
    if (!has_control) return region;
    arena *scratch = arena_child(builder->module->memory);
    ir_rewriter rewriter = rewriter_within(builder, scratch, region, flatten_node);
    ir_region *flat = ir_rewrite_region(&rewriter, region);
    arena_release(scratch);
    return flat;
}

static ir_values inlined(ir_builder *builder, ir_region *region, ir_values arguments) {
    arena *scratch = arena_child(builder->module->memory);
    ir_rewriter rewriter = rewriter_within(builder, scratch, region, NULL);
    ir_values results = ir_rewrite_inline(&rewriter, region, arguments);
    arena_release(scratch);
    return results;
}

bool needs_reducing_in_turn(const ir_request *request) {
    if (request->region_count != 1) return false;
    EACH (i, request->regions[0]->nodes)
        if (!ir_is_scalar_op(request->regions[0]->nodes.at[i])) return true;
    return false;
}

/* The results of the same reduction with an empty reducer of the same types, which checks them. */
static ir_values checked_reduction(ir_builder *builder, ir_request request) {
    const ir_region *reducer = request.regions[0];
    ir_begin_region(builder);
    ir_copy_parameters(builder, reducer);
    ir_value **zeros = NEW_ARRAY(builder->module->memory, ir_value *, reducer->results.count);
    EACH (i, reducer->results) zeros[i] = ir_fill_int(builder, reducer->results.at[i]->type, 0);
    ir_region *empty = ir_end_region(builder, (ir_values){reducer->results.count, zeros});
    request.regions = &empty;
    return ir_build(builder, &request)->results;
}

/* [results, elements of each] */
static ir_value *as_rows(ir_builder *builder, ir_value *x, ir_ints reduced) {
    ir_dims order = {0};
    int64_t sizes[2] = {1, 1};
    for (int pass = 0; pass < 2; pass++)
        for (int d = 0; d < x->type.rank; d++) {
            if ((ir_ints_find(reduced, d) >= 0) != pass) continue;
            ir_dims_push(&order, d);
            sizes[pass] *= x->type.dims[d];
        }
    return ir_reshape(builder, ir_transpose(builder, x, ir_dims_view(&order)), (ir_ints){2, sizes});
}

static ir_values reduce_row(ir_builder *builder, const ir_request *request, ir_values rows,
                            ir_value *row) {
    ir_values initial = {rows.count, request->operands.at + rows.count};
    counted_loop loop = begin_counting(builder, rows.at[0]->type.dims[1], initial);
    ir_value **given = NEW_ARRAY(builder->module->memory, ir_value *, 2 * rows.count);
    EACH (i, rows) {
        ir_value *element =
            ir_dynamic_slice(builder, rows.at[i], IR_VALUES(row, loop.index), IR_INTS(1, 1));
        given[i] = loop.state[i];
        given[rows.count + i] = ir_reshape(builder, element, IR_NO_INTS);
    }
    return end_counting(builder, &loop,
                        inlined(builder, request->regions[0], (ir_values){2 * rows.count, given}));
}

ir_values reduce_in_turn(ir_builder *builder, const ir_request *request) {
    arena *memory = builder->module->memory;
    ir_values shapes = checked_reduction(builder, *request);
    if (!ir_elements(request->operands.at[0]->type)) { /* the reducer never runs */
        ir_value **starts = NEW_ARRAY(memory, ir_value *, shapes.count);
        EACH (i, shapes)
            starts[i] = spread_like(builder, request->operands.at[shapes.count + i], shapes.at[i]);
        return (ir_values){shapes.count, starts};
    }
    if (ir_elements(request->operands.at[0]->type) > INT32_MAX)
        error_raise(WF_ERROR_LIMIT, "a reducer with a loop is past the limit of 2^31 elements");
    int64_t count = ir_elements(shapes.at[0]->type);
    ir_value **rows = NEW_ARRAY(memory, ir_value *, shapes.count);
    ir_value **totals = NEW_ARRAY(memory, ir_value *, shapes.count);
    EACH (i, shapes) {
        rows[i] = as_rows(builder, request->operands.at[i], request->attrs[REDUCE_DIMENSIONS]);
        totals[i] = ir_fill_int(builder, ir_tensor(rows[i]->type.dtype, IR_INTS(count)), 0);
    }
    counted_loop loop = begin_counting(builder, count, (ir_values){shapes.count, totals});
    ir_values found = reduce_row(builder, request, (ir_values){shapes.count, rows}, loop.index);
    EACH (i, found)
        totals[i] = with_line(builder, loop.state[i], 0, loop.index,
                              ir_reshape(builder, found.at[i], IR_INTS(1)));
    found = end_counting(builder, &loop, (ir_values){shapes.count, totals});
    EACH (i, found) totals[i] = ir_reshape(builder, found.at[i], ir_shape(shapes.at[i]->type));
    return (ir_values){shapes.count, totals};
}

typedef struct {
    int dimension, input_count, output_count;
    int64_t length;
    bool is_reversed;
} scan_shape;

static ir_dims without_dimension(ir_type type, int dimension) {
    ir_dims dims = {0};
    for (int d = 0; d < type.rank; d++)
        if (d != dimension) ir_dims_push(&dims, type.dims[d]);
    return dims;
}

static void check_scanned(scan_shape scan, ir_type whole, ir_type step) {
    bool fits = scan.dimension < whole.rank && whole.dims[scan.dimension] == scan.length;
    ir_dims rest = without_dimension(whole, scan.dimension);
    if (!fits || !ir_type_equal(ir_tensor(whole.dtype, ir_dims_view(&rest)), step))
        error_raise(WF_ERROR_TYPE, "chlo.scan: %s is not %lld of %s along dimension %d",
                    ir_type_name(whole).text, (long long)scan.length, ir_type_name(step).text,
                    scan.dimension);
}

static scan_shape checked_scan(const ir_request *request) {
    ir_ints counts = request->attrs[CHLO_SCAN_OPERAND_COUNTS];
    const ir_region *body = request->region_count == 1 ? request->regions[0] : NULL;
    int64_t carries = counts.count == 2 ? counts.at[1] : -1;
    int64_t dimension = request->attrs[CHLO_SCAN_DIMENSION].at[0];
    if (!body || carries < 0 || carries > request->operands.count ||
        carries > request->type_count || body->parameters.count != request->operands.count ||
        body->results.count != request->type_count)
        error_raise(WF_ERROR_TYPE, "chlo.scan: the region does not fit the operands and results");
    scan_shape scan = {.input_count = request->operands.count - (int)carries,
                       .output_count = request->type_count - (int)carries,
                       .is_reversed = request->attrs[CHLO_SCAN_REVERSE].at[0]};
    ir_type first = {0};
    if (scan.output_count) first = request->types[0];
    if (scan.input_count) first = request->operands.at[0]->type;
    if (dimension < 0 || dimension >= first.rank || first.dims[dimension] > INT32_MAX)
        error_raise(WF_ERROR_TYPE, "chlo.scan cannot go along dimension %lld of %s",
                    (long long)dimension, ir_type_name(first).text);
    scan.dimension = (int)dimension;
    scan.length = first.dims[dimension];
    for (int i = 0; i < scan.input_count; i++)
        check_scanned(scan, request->operands.at[i]->type, body->parameters.at[i]->type);
    for (int i = 0; i < scan.output_count; i++)
        check_scanned(scan, request->types[i], body->results.at[i]->type);
    for (int i = scan.input_count; i < request->operands.count; i++)
        if (!ir_type_equal(request->operands.at[i]->type, body->parameters.at[i]->type))
            error_raise(WF_ERROR_TYPE, "chlo.scan: the region does not take operand %d", i);
    return scan;
}

/* The op of a body that gives `input op carry` as both output and carry, or IR_OP_COUNT. */
static ir_op running_op(const ir_region *body, scan_shape scan) {
    if (scan.input_count != 1 || body->results.count != 2 || body->nodes.count != 1 ||
        body->results.at[0] != body->results.at[1] || !scan.length)
        return IR_OP_COUNT;
    ir_region first_only = *body;
    first_only.results.count = 1;
    return ir_combiner_op(&first_only);
}

ir_value *running_reduction(ir_builder *builder, ir_op op, ir_value *x, int dimension,
                            bool is_reversed) {
    ir_type type = x->type;
    ir_dims ones = ir_dims_filled(type.rank, 1), sizes = ones;
    ir_dims padding[2] = {ir_dims_filled(type.rank, 0), ir_dims_filled(type.rank, 0)};
    sizes.at[dimension] = type.dims[dimension];
    padding[is_reversed].at[dimension] = type.dims[dimension] - 1;
    ir_ints attrs[WINDOW_ATTRS] = {ir_dims_view(&sizes),      ir_dims_view(&ones),
                                   ir_dims_view(&padding[0]), ir_dims_view(&padding[1]),
                                   ir_dims_view(&ones),       ir_dims_view(&ones)};
    ir_value *identity = ir_identity(builder, op, type.dtype);
    ir_region *combiner = ir_combiner(builder, op, type.dtype);
    ir_request request = {IR_REDUCE_WINDOW, IR_VALUES(x, identity), attrs, .region_count = 1,
                          .regions = &combiner};
    return ir_build(builder, &request)->results.at[0];
}

static ir_values scan_by_reduction(ir_builder *builder, ir_op op, ir_values in, scan_shape scan) {
    ir_type type = in.at[0]->type;
    ir_value *running = running_reduction(builder, op, in.at[0], scan.dimension, scan.is_reversed);
    ir_dims others = {0};
    for (int d = 0; d < type.rank; d++)
        if (d != scan.dimension) ir_dims_push(&others, d);
    ir_value *start = ir_broadcast(builder, in.at[1], ir_shape(type), ir_dims_view(&others));
    ir_value **results = NEW_ARRAY(builder->module->memory, ir_value *, 2);
    results[0] = ir_binary(builder, op, running, start);
    int64_t last = scan.is_reversed ? 0 : scan.length - 1;
    ir_value *total = ir_slice_along(builder, results[0], scan.dimension, last, last + 1);
    results[1] = ir_reshape(builder, total, ir_shape(in.at[1]->type));
    return (ir_values){2, results};
}

/* From the outputs so far and the carries, the next of both. */
static ir_values scan_step(ir_builder *builder, const ir_request *request, scan_shape scan,
                           const counted_loop *loop) {
    arena *memory = builder->module->memory;
    ir_region *body = request->regions[0];
    ir_value *place = loop->index;
    if (scan.is_reversed)
        place = ir_binary(builder, IR_SUBTRACT, index_constant(builder, scan.length - 1), place);
    ir_value **given = NEW_ARRAY(memory, ir_value *, body->parameters.count);
    EACH (i, body->parameters) {
        if (i >= scan.input_count) {
            given[i] = loop->state[i - scan.input_count + scan.output_count];
            continue;
        }
        ir_value *line = line_at(builder, request->operands.at[i], scan.dimension, place);
        given[i] = ir_reshape(builder, line, ir_shape(body->parameters.at[i]->type));
    }
    ir_values made = inlined(builder, body, (ir_values){body->parameters.count, given});
    ir_value **next = COPY_ARRAY(memory, ir_value *, made.at, made.count);
    for (int i = 0; i < scan.output_count; i++) {
        ir_dims shape = ir_dims_of(ir_shape(request->types[i]));
        shape.at[scan.dimension] = 1;
        ir_value *line = ir_reshape(builder, made.at[i], ir_dims_view(&shape));
        next[i] = with_line(builder, loop->state[i], scan.dimension, place, line);
    }
    return (ir_values){made.count, next};
}

ir_values import_scan(ir_builder *builder, const ir_request *request) {
    scan_shape scan = checked_scan(request);
    ir_op op = running_op(request->regions[0], scan);
    if (op != IR_OP_COUNT && request->attrs[CHLO_SCAN_ASSOCIATIVE].at[0])
        return scan_by_reduction(builder, op, request->operands, scan);
    ir_value **initial = NEW_ARRAY(builder->module->memory, ir_value *, request->type_count);
    for (int i = 0; i < request->type_count; i++)
        initial[i] = i < scan.output_count
                         ? ir_fill_int(builder, request->types[i], 0)
                         : request->operands.at[i - scan.output_count + scan.input_count];
    ir_values state = {request->type_count, initial};
    if (!scan.length) return state;
    counted_loop loop = begin_counting(builder, scan.length, state);
    return end_counting(builder, &loop, scan_step(builder, request, scan, &loop));
}
