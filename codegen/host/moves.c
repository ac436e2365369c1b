/* Lowers moves to stores, and settles the memory of every value. Data crosses the bus once: a slice
 * that is taken to be moved, or moved to be put in a stack, is not stored in the host's memory. */
#include "codegen/host/host.h"

#include "codegen/lower/lower.h"
#include "ir/query.h"

typedef struct {
    const int *uses;
    /* By an old value's id. */
    const bool *is_offloaded;
    bool *stays_on_device;          /* though it is offloaded */
    LIST(const ir_value *) on_host; /* new values */
} move_lowering;

/* The value whose elements this one only rearranges or hands on, or NULL. */
static const ir_value *rearranged_in(const ir_value *value) {
    if (ir_is(value, IR_BARRIER)) return value->node->operands.at[value->index];
    bool is_layout = value->node && ir_class_of(value->node) == CLASS_LAYOUT;
    return is_layout ? value->node->operands.at[0] : NULL;
}

/* The value's only user is a kernel that can as well do the moving itself. */
static void keep_on_device(move_lowering *pass, const ir_value *value) {
    while (value && pass->uses[value->id] == 1) {
        const ir_value *source = rearranged_in(value);
        if (source || ir_is(value, IR_TO_HOST)) pass->stays_on_device[value->id] = true;
        value = source;
    }
}

static bool is_only_rearranged_move(const ir_value *value) {
    while (rearranged_in(value)) value = rearranged_in(value);
    return ir_is(value, IR_TO_HOST);
}

static void find_kept(move_lowering *pass, const ir_region *region) {
    EACH (n, region->nodes) {
        const ir_node *node = region->nodes.at[n];
        for (int r = 0; r < node->region_count; r++) find_kept(pass, node->regions[r]);
        if (node->op == IR_DYNAMIC_UPDATE_SLICE) keep_on_device(pass, node->operands.at[1]);
        /* A value that goes there and back is meant to wait there. */
        if (node->op == IR_TO_DEVICE && !is_only_rearranged_move(node->operands.at[0]))
            keep_on_device(pass, node->operands.at[0]);
    }
}

static bool is_on_host(const move_lowering *pass, const ir_value *old) {
    return pass->is_offloaded[old->id] && !pass->stays_on_device[old->id];
}

static ir_value *stored_on_host(ir_rewriter *rewriter, ir_value *value) {
    move_lowering *pass = rewriter->user;
    value = build_store(rewriter->builder, value);
    PUSH(rewriter->builder->module->memory, pass->on_host, value);
    return value;
}

/* So that a stack of zeros, say, is made there, and never takes room on the device. */
static ir_value *brought_to_host(ir_rewriter *rewriter, const ir_value *old) {
    ir_value *value = rewriter->map[old->id];
    if (is_on_host(rewriter->user, old) || ir_is(old, IR_UNDEFINED) || !ir_elements(old->type))
        return value;
    return stored_on_host(rewriter, value);
}

static bool wants_operand_on_host(const move_lowering *pass, const ir_node *node, int index) {
    bool starts_result = node->op == IR_WHILE || (node->op == IR_DYNAMIC_UPDATE_SLICE && !index);
    return starts_result ? is_on_host(pass, node->results.at[index]) : is_host_part(node);
}

static ir_value *lower_move(ir_rewriter *rewriter, const ir_node *node, ir_value *operand) {
    const move_lowering *pass = rewriter->user;
    const ir_value *old = node->operands.at[0];
    if (node->op == IR_TO_DEVICE)
        return pass->is_offloaded[old->id] ? build_store(rewriter->builder, operand) : operand;
    if (!is_on_host(pass, node->results.at[0]) || is_on_host(pass, old)) return operand;
    return stored_on_host(rewriter, operand);
}

static void note_on_host(ir_rewriter *rewriter, ir_values old) {
    move_lowering *pass = rewriter->user;
    EACH (i, old)
        if (is_on_host(pass, old.at[i]))
            PUSH(rewriter->builder->module->memory, pass->on_host, rewriter->map[old.at[i]->id]);
}

static bool lower_node(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                       ir_value **results) {
    if (ir_class_of(node) == CLASS_MOVE) {
        results[0] = lower_move(rewriter, node, operands.at[0]);
        return true;
    }
    arena *memory = rewriter->builder->module->memory;
    ir_value **placed = COPY_ARRAY(memory, ir_value *, operands.at, operands.count);
    EACH (i, operands)
        if (wants_operand_on_host(rewriter->user, node, i))
            placed[i] = brought_to_host(rewriter, node->operands.at[i]);
    ir_values built = ir_rewrite_node(rewriter, node, (ir_values){operands.count, placed})->results;
    EACH (i, built) results[i] = rewriter->map[node->results.at[i]->id] = built.at[i];
    note_on_host(rewriter, node->results);
    for (int r = 0; r < node->region_count; r++)
        note_on_host(rewriter, ir_parameters(node->regions[r]));
    return true;
}

const ir_module *lower_moves(const ir_module *module, bool **on_host) {
    arena *memory = module->memory;
    move_lowering pass = {ir_count_uses(module), find_offloaded(module),
                          NEW_ARRAY(memory, bool, module->value_count)};
    find_kept(&pass, module->main);
    order_moves(module, pass.uses);
    const ir_module *lowered = ir_rewrite(module, lower_node, &pass);
    *on_host = NEW_ARRAY(memory, bool, lowered->value_count);
    EACH (i, pass.on_host) (*on_host)[pass.on_host.at[i]->id] = true;
    EACH (i, lowered->main->parameters)
        (*on_host)[lowered->main->parameters.at[i]->id] =
            lowered->arguments[i].memory == IR_HOST_MEMORY;
    return lowered;
}
