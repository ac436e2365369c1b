/* Splits every complex value into its real and imaginary parts. The rewriter's map holds the real
 * part, and a table beside it the imaginary one. */
#include "ir/expand/expand.h"

#include "ir/call.h"
#include "ir/query.h"
#include "support/text.h"

#include <string.h>

typedef LIST(ir_value *) value_list;

static arena *memory_of(const ir_rewriter *rewriter) {
    return rewriter->builder->module->memory;
}

static ir_type part_type(ir_type type) {
    return ir_tensor(dtype_part(type.dtype), ir_shape(type));
}

/* `imaginary` is NULL for a value that is not complex. */
static complex_pair pair_of(const ir_rewriter *rewriter, const ir_value *old) {
    return (complex_pair){rewriter->map[old->id], ((ir_value **)rewriter->user)[old->id]};
}

static void set_pair(ir_rewriter *rewriter, const ir_value *old, complex_pair parts) {
    rewriter->map[old->id] = parts.real;
    ((ir_value **)rewriter->user)[old->id] = parts.imaginary;
}

/* In the parts' own shape, so that an index into a broadcast before it needs no division. */
ir_value *interleave(ir_builder *builder, complex_pair z) {
    int64_t count = ir_elements(z.real->type);
    bool has_room = z.real->type.rank < WF_MAX_RANK;
    ir_dims shape = ir_dims_of(has_room ? ir_shape(z.real->type) : IR_INTS(count));
    ir_dims_push(&shape, 1);
    ir_value *real = ir_reshape(builder, z.real, ir_dims_view(&shape));
    ir_value *imaginary = ir_reshape(builder, z.imaginary, ir_dims_view(&shape));
    ir_value *pairs = ir_concatenate(builder, IR_VALUES(real, imaginary), shape.count - 1);
    return ir_reshape(builder, pairs, IR_INTS(count, 2));
}

complex_pair deinterleave(ir_builder *builder, ir_value *pairs, ir_ints shape) {
    pairs = ir_reshape(builder, pairs, IR_INTS(ir_elements(pairs->type) / 2, 2));
    ir_value *real = ir_reshape(builder, ir_slice_along(builder, pairs, 1, 0, 1), shape);
    return (complex_pair){real,
                          ir_reshape(builder, ir_slice_along(builder, pairs, 1, 1, 2), shape)};
}

/* The new values for old ones, with two in place of each complex one. */
static ir_values flatten(const ir_rewriter *rewriter, ir_values old) {
    value_list flat = {0};
    EACH (i, old) {
        complex_pair parts = pair_of(rewriter, old.at[i]);
        PUSH(memory_of(rewriter), flat, parts.real);
        if (parts.imaginary) PUSH(memory_of(rewriter), flat, parts.imaginary);
    }
    return (ir_values){flat.count, flat.at};
}

/* A comparator takes its parameters two at a time, so there `run` is 2: both real parts come before
 * both imaginary ones. Elsewhere it is 1. */
static ir_region *flatten_region(ir_rewriter *rewriter, const ir_region *region, int run) {
    ir_builder *builder = rewriter->builder;
    ir_begin_region(builder);
    for (int first = 0; first < region->parameters.count; first += run) {
        ir_value *const *old = region->parameters.at + first;
        ir_type type = part_type(old[0]->type);
        for (int i = 0; i < run; i++) rewriter->map[old[i]->id] = ir_parameter(builder, type);
        for (int i = 0; i < run && is_complex(old[0]); i++)
            ((ir_value **)rewriter->user)[old[i]->id] = ir_parameter(builder, type);
    }
    ir_rewrite_inline(rewriter, region, ir_rewrite_values(rewriter, ir_parameters(region)));
    return ir_end_region(builder, flatten(rewriter, region->results));
}

static const ir_sharding *const *flatten_shardings(arena *memory, ir_values old,
                                                   const ir_sharding *const *shardings) {
    LIST(const ir_sharding *) flat = {0};
    EACH (i, old)
        for (int part = 0; part <= is_complex(old.at[i]); part++) PUSH(memory, flat, shardings[i]);
    return flat.at;
}

/* Each complex operand's {} becomes the text that print_format gives such an array. */
static void flatten_print(arena *memory, const ir_node *node, ir_request *request) {
    const char *format = node->data;
    text flat = {.memory = memory};
    int next = 0;
    for (size_t i = 0; i < node->data_size; i++) {
        bool is_place = i + 1 < node->data_size && format[i] == '{' && format[i + 1] == '}';
        if (is_place && is_complex(node->operands.at[next++])) {
            text_format(&flat, "complex({}, {})");
            i++;
        } else {
            text_append(&flat, &format[i], 1);
        }
    }
    request->data = text_string(&flat);
    request->data_size = flat.size;
}

/* For an op with any number of operands: the same op with more of them. */
static void split_variadic(ir_rewriter *rewriter, const ir_node *node) {
    arena *memory = memory_of(rewriter);
    ir_request request = ir_request_like(memory, node);
    request.operands = flatten(rewriter, node->operands);
    ir_region **regions = NEW_ARRAY(memory, ir_region *, node->region_count);
    for (int i = 0; i < node->region_count; i++)
        regions[i] = flatten_region(rewriter, node->regions[i], node->op == IR_SORT ? 2 : 1);
    request.regions = regions;
    LIST(ir_type) types = {0};
    EACH (i, node->results)
        for (int part = 0; part <= is_complex(node->results.at[i]); part++)
            PUSH(memory, types, part_type(node->results.at[i]->type));
    request.type_count = types.count;
    request.types = types.at;
    if (node->op == IR_PRINT) flatten_print(memory, node, &request);
    if (node->op == IR_MANUAL) {
        ir_spmd *spmd = COPY_ARRAY(memory, ir_spmd, node->spmd, 1);
        spmd->operand_shardings =
            flatten_shardings(memory, node->operands, spmd->operand_shardings);
        spmd->result_shardings = flatten_shardings(memory, node->results, spmd->result_shardings);
        request.spmd = spmd;
    }
    ir_value *const *next = ir_build(rewriter->builder, &request)->results.at;
    EACH (i, node->results) {
        complex_pair parts = {*next++, NULL};
        if (is_complex(node->results.at[i])) parts.imaginary = *next++;
        set_pair(rewriter, node->results.at[i], parts);
    }
}

static ir_type interleaved_type(arena *memory, ir_type type) {
    const int64_t dims[] = {ir_elements(type), 2};
    return (ir_type){dtype_part(type.dtype), 2, COPY_ARRAY(memory, int64_t, dims, 2)};
}

/* A function still sees complex arrays, so it is given the parts side by side. */
static void split_call(ir_rewriter *rewriter, const ir_node *node) {
    ir_builder *builder = rewriter->builder;
    arena *memory = memory_of(rewriter);
    ir_value **operands = NEW_ARRAY(memory, ir_value *, node->operands.count);
    EACH (i, node->operands) {
        complex_pair parts = pair_of(rewriter, node->operands.at[i]);
        operands[i] = parts.imaginary ? interleave(builder, parts) : parts.real;
    }
    ir_type *types = NEW_ARRAY(memory, ir_type, node->results.count);
    EACH (i, node->results) {
        const ir_value *old = node->results.at[i];
        types[i] = is_complex(old) ? interleaved_type(memory, old->type) : old->type;
    }
    ir_ints signature = ir_call_signature(memory, node);
    ir_request request = ir_request_like(memory, node);
    request.operands.at = operands;
    request.types = types;
    request.attrs = &signature;
    ir_values built = ir_build(builder, &request)->results;
    EACH (i, built) {
        const ir_value *old = node->results.at[i];
        complex_pair parts = {built.at[i], NULL};
        if (is_complex(old)) parts = deinterleave(builder, built.at[i], ir_shape(old->type));
        set_pair(rewriter, old, parts);
    }
}

/* The node again, on real operands. Its region, if it has one, is a sum. */
static ir_values build_real(ir_builder *builder, const ir_node *node, ir_values operands) {
    ir_type type = part_type(node->results.at[0]->type);
    ir_region *sum = node->region_count ? ir_combiner(builder, IR_ADD, type.dtype) : NULL;
    ir_request request = ir_request_like(builder->module->memory, node);
    request.operands = operands;
    request.regions = &sum;
    request.type_count = 1;
    request.types = &type;
    return ir_build(builder, &request)->results;
}

/* For an op that never mixes the parts: the same op on each. Indices and predicates serve both. */
static void split_separable(ir_rewriter *rewriter, const ir_node *node) {
    ir_values real = ir_rewrite_values(rewriter, node->operands);
    ir_value **imaginary = COPY_ARRAY(memory_of(rewriter), ir_value *, real.at, real.count);
    EACH (i, node->operands)
        if (is_complex(node->operands.at[i]))
            imaginary[i] = pair_of(rewriter, node->operands.at[i]).imaginary;
    ir_values first = build_real(rewriter->builder, node, real);
    ir_values second = build_real(rewriter->builder, node, (ir_values){real.count, imaginary});
    EACH (i, node->results)
        set_pair(rewriter, node->results.at[i], (complex_pair){first.at[i], second.at[i]});
}

static complex_pair split_constant(ir_builder *builder, const ir_node *node) {
    ir_type type = part_type(node->results.at[0]->type);
    size_t size = (size_t)dtype_size(type.dtype), count = (size_t)ir_elements(type);
    arena *scratch = arena_child(builder->module->memory);
    char *elements = arena_allocate(scratch, count, size);
    ir_value *parts[2];
    for (size_t part = 0; part < 2; part++) {
        for (size_t i = 0; i < count; i++)
            memcpy(elements + i * size, (const char *)node->data + (2 * i + part) * size, size);
        parts[part] = ir_constant(builder, type, elements);
    }
    arena_release(scratch);
    return (complex_pair){parts[0], parts[1]};
}

/* A real number gains an imaginary part of zero, and a real type drops it. */
static complex_pair convert_pair(ir_builder *builder, complex_pair z, wf_dtype dtype) {
    ir_value *real = ir_convert(builder, z.real, dtype_part(dtype));
    if (!dtype_is(dtype, KIND_COMPLEX)) return (complex_pair){real, NULL};
    return (complex_pair){real, z.imaginary ? ir_convert(builder, z.imaginary, real->type.dtype)
                                            : ir_fill_int(builder, real->type, 0)};
}

/* By the real parts, and where those are equal by the imaginary ones. */
static ir_value *compare_pairs(ir_builder *builder, ir_direction direction, complex_pair z,
                               complex_pair w) {
    ir_value *tie = ir_compare(builder, IR_EQ, z.real, w.real);
    ir_value *by_real = ir_compare(builder, direction, z.real, w.real);
    return ir_select(builder, tie, ir_compare(builder, direction, z.imaginary, w.imaginary),
                     by_real);
}

static complex_pair extreme_pair(ir_builder *builder, ir_op op, complex_pair z, complex_pair w) {
    ir_value *wins = compare_pairs(builder, op == IR_MAXIMUM ? IR_GT : IR_LT, z, w);
    wins = ir_binary(builder, IR_OR, wins, ir_compare(builder, IR_NE, z.real, z.real));
    ir_value *real = ir_select(builder, wins, z.real, w.real);
    return (complex_pair){real, ir_select(builder, wins, z.imaginary, w.imaginary)};
}

/* A dot or a convolution is four real ones. */
static complex_pair split_product(ir_builder *builder, const ir_node *node, complex_pair z,
                                  complex_pair w) {
    wf_dtype dtype = node->results.at[0]->type.dtype;
    z = convert_pair(builder, z, dtype);
    w = convert_pair(builder, w, dtype);
    ir_value *products[2][2];
    for (int i = 0; i < 2; i++)
        for (int k = 0; k < 2; k++)
            products[i][k] =
                build_real(builder, node,
                           IR_VALUES(i ? z.imaginary : z.real, k ? w.imaginary : w.real))
                    .at[0];
    ir_value *real = ir_binary(builder, IR_SUBTRACT, products[0][0], products[1][1]);
    return (complex_pair){real, ir_binary(builder, IR_ADD, products[0][1], products[1][0])};
}

static complex_pair split_arithmetic(ir_rewriter *rewriter, const ir_node *node) {
    ir_builder *builder = rewriter->builder;
    ir_type type = node->results.at[0]->type;
    if (node->op == IR_CONSTANT) return split_constant(builder, node);
    if (node->op == IR_IOTA)
        return convert_pair(builder,
                            (complex_pair){build_real(builder, node, node->operands).at[0], NULL},
                            type.dtype);
    complex_pair z = pair_of(rewriter, node->operands.at[0]);
    complex_pair w = pair_of(rewriter, node->operands.at[node->operands.count - 1]);
    switch (node->op) {
    case IR_COMPLEX: return (complex_pair){z.real, w.real};
    case IR_REAL: return (complex_pair){z.real, NULL};
    case IR_IMAG: return (complex_pair){z.imaginary, NULL};
    case IR_CONVERT: return convert_pair(builder, z, type.dtype);
    case IR_COMPARE:
        return (complex_pair){
            compare_pairs(builder, (ir_direction)ir_attr(node, COMPARE_DIRECTION), z, w), NULL};
    case IR_MAXIMUM:
    case IR_MINIMUM: return extreme_pair(builder, node->op, z, w);
    case IR_DOT:
    case IR_CONVOLUTION: return split_product(builder, node, z, w);
    default: return complex_elementwise(builder, node->op, z, w);
    }
}

static bool is_separable(const ir_node *node) {
    switch (node->op) {
    case IR_ADD:
    case IR_SUBTRACT:
    case IR_NEGATE:
    case IR_SELECT:
    case IR_DYNAMIC_UPDATE_SLICE:
    case IR_TO_HOST:
    case IR_TO_DEVICE:
    case IR_CONSTRAINT: return true;
    case IR_REDUCE:
    case IR_REDUCE_WINDOW:
    case IR_SCATTER: return ir_combiner_op(node->regions[0]) == IR_ADD;
    default: return ir_class_of(node) == CLASS_LAYOUT || ir_class_of(node) == CLASS_COLLECTIVE;
    }
}

static bool split_node(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                       ir_value **results) {
    (void)operands;
    if (!any_complex(node->operands) && !any_complex(node->results)) return false;
    if (ir_is_call(node))
        split_call(rewriter, node);
    else if (is_separable(node))
        split_separable(rewriter, node);
    else if (ir_ops[node->op].operands == IR_MANY || node->region_count)
        split_variadic(rewriter, node);
    else
        set_pair(rewriter, node->results.at[0], split_arithmetic(rewriter, node));
    EACH (i, node->results) results[i] = rewriter->map[node->results.at[i]->id];
    return true;
}

/* A port's sizes count along its axes, so it keeps those if there is room for the parts' one. */
static bool keeps_axes(const ir_port *port) {
    return port->sizes.count && port->sizes.count < WF_MAX_RANK;
}

static ir_type port_type(arena *memory, const ir_port *port, ir_type type) {
    if (!keeps_axes(port)) return interleaved_type(memory, type);
    ir_dims dims = ir_dims_of(ir_shape(type));
    ir_dims_push(&dims, 2);
    return (ir_type){dtype_part(type.dtype), dims.count,
                     COPY_ARRAY(memory, int64_t, dims.at, dims.count)};
}

/* A sharding describes the shape that is gone. */
static void forget_shape(ir_port *port) {
    port->sharding = NULL;
    if (!keeps_axes(port)) port->sizes = IR_NO_INTS;
}

ir_module *split_complex(const ir_module *module) {
    const ir_region *main = module->main;
    ir_builder builder = ir_begin_module_like(module);
    ir_rewriter rewriter = {&builder, NEW_ARRAY(module->memory, ir_value *, module->value_count),
                            split_node, NEW_ARRAY(module->memory, ir_value *, module->value_count)};
    EACH (i, main->parameters) {
        const ir_value *old = main->parameters.at[i];
        if (is_complex(old)) {
            ir_type pairs = port_type(module->memory, &module->arguments[i], old->type);
            set_pair(&rewriter, old,
                     deinterleave(&builder, ir_parameter(&builder, pairs), ir_shape(old->type)));
        } else {
            rewriter.map[old->id] = ir_parameter(&builder, old->type);
        }
    }
    EACH (n, main->nodes) ir_rewrite_step(&rewriter, main->nodes.at[n]);
    ir_value **results = NEW_ARRAY(module->memory, ir_value *, main->results.count);
    EACH (i, main->results) {
        const ir_value *old = main->results.at[i];
        complex_pair parts = pair_of(&rewriter, old);
        results[i] = parts.real;
        if (!parts.imaginary) continue;
        ir_type type = port_type(module->memory, &module->results[i], old->type);
        results[i] = ir_reshape(&builder, interleave(&builder, parts), ir_shape(type));
    }
    ir_module *split =
        ir_end_module_like(&builder, module, (ir_values){main->results.count, results});
    EACH (i, main->parameters)
        if (is_complex(main->parameters.at[i])) forget_shape(&split->arguments[i]);
    EACH (i, main->results)
        if (is_complex(main->results.at[i])) forget_shape(&split->results[i]);
    return split;
}
