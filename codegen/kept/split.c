/* Takes out of a lowered module what is worth keeping between calls. Packing is ordinary ops by
 * then, so this knows nothing of products. It goes in three steps: choose the values, group those
 * that share work, and write a recipe for each group and a module for the rest. */
#include "codegen/codegen.h"
#include "codegen/kept/origins.h"
#include "codegen/kernel_op.h"
#include "codegen/lower/lower.h"
#include "ir/passes.h"

typedef enum {
    KEEPS_STORED = 1,     /* what fusion would store in any case */
    KEEPS_ARITHMETIC = 2, /* elementwise ops, and layout ops that join or pick */
    KEEPS_TRANSPOSES = 4,
} keeping;

typedef struct {
    LIST(const ir_node *) nodes; /* that depend on its sources, in order */
    LIST(ir_value *) results;
    bool takes_arguments;
} group;

typedef struct {
    arena *memory;
    const ir_module *module;
    const codegen_target *target;
    const value_origin *origins;
    LIST(const ir_node *) fixed; /* the nodes that are, in order */
    /* By value id; of a node, by that of its first result. */
    unsigned *may_keep; /* the keepings that all who read it in a call allow; 0 if none does */
    bool *is_kept, *is_in_recipe;
    int *joined; /* a forest, with a tree for each group */
    LIST(group) groups;
} splitter;

static int id_of(const ir_node *node) {
    return node->results.at[0]->id;
}

static void read_in_call(splitter *s, const ir_value *value, unsigned keepings) {
    if (!value->node || !s->origins[value->id].source) return;
    unsigned *allowed = &s->may_keep[id_of(value->node)];
    *allowed = *allowed ? *allowed & keepings : keepings;
}

/* A kernel of the target's was chosen for the way that its operands lie and are unpacked. */
static unsigned keepings_for(const splitter *s, const ir_node *reader, int position) {
    const kernel_op *entry = kernel_op_of(s->target, reader->op);
    if (!entry) return KEEPS_STORED | KEEPS_ARITHMETIC | KEEPS_TRANSPOSES;
    bool unpacks = entry->wants && entry->wants(reader, position) == WANTED_UNROLLED;
    return unpacks ? KEEPS_STORED : KEEPS_STORED | KEEPS_ARITHMETIC;
}

static void find_readers(splitter *s, const ir_region *region) {
    EACH (n, region->nodes) {
        const ir_node *node = region->nodes.at[n];
        if (node->results.count && s->origins[id_of(node)].is_fixed) {
            PUSH(s->memory, s->fixed, node);
            continue;
        }
        EACH (i, node->operands) read_in_call(s, node->operands.at[i], keepings_for(s, node, i));
        for (int r = 0; r < node->region_count; r++) find_readers(s, node->regions[r]);
    }
    EACH (i, region->results)
        read_in_call(s, region->results.at[i], KEEPS_STORED | KEEPS_ARITHMETIC | KEEPS_TRANSPOSES);
}

/* 0 for an op that costs a reader nothing. */
static keeping keeping_of(const ir_node *node) {
    enum { LEAST_BYTES = 1024 }; /* less is computed as quickly as it is looked up */
    if (ir_class_of(node) == CLASS_ARRAY && node->op != IR_BITCAST_RESIZE) return KEEPS_STORED;
    ir_type type = node->results.at[0]->type;
    if (ir_bytes(type) < LEAST_BYTES) return 0;
    if (node->op == IR_TRANSPOSE) {
        bool moves_last = node->attrs[TRANSPOSE_PERMUTATION].at[type.rank - 1] != type.rank - 1;
        return moves_last ? KEEPS_TRANSPOSES : 0;
    }
    bool is_work = ir_class_of(node) == CLASS_ELEMENTWISE || node->op == IR_CONCATENATE ||
                   node->op == IR_GATHER;
    return is_work && node->op != IR_BITCAST ? KEEPS_ARITHMETIC : 0;
}

static bool can_keep_results(const splitter *s, const ir_node *node) {
    EACH (i, node->results)
        if (!can_be_kept(s->origins, node->results.at[i])) return false;
    return true;
}

/* The node stays in the call. Steps towards wide weights are left to the loop that unpacks them. */
static void pass_to_operands(splitter *s, const ir_node *node) {
    unsigned allowed = s->may_keep[id_of(node)];
    bool widens = ir_class_of(node) != CLASS_LAYOUT && !can_keep_results(s, node);
    EACH (i, node->operands) read_in_call(s, node->operands.at[i], widens ? KEEPS_STORED : allowed);
}

static int root_of(splitter *s, int id) {
    while (s->joined[id] != id) id = s->joined[id] = s->joined[s->joined[id]];
    return id;
}

/* Groups share a source without being joined by it. */
static void add_to_recipe(splitter *s, const ir_node *node) {
    s->is_in_recipe[id_of(node)] = true;
    EACH (i, node->operands) {
        const ir_value *operand = node->operands.at[i];
        const ir_value *source = s->origins[operand->id].source;
        if (!source || source == operand) continue;
        s->is_in_recipe[id_of(operand->node)] = true;
        s->joined[root_of(s, id_of(operand->node))] = root_of(s, id_of(node));
    }
}

/* Backwards, so that a node's readers have all been decided. */
static void choose_values(splitter *s) {
    for (int n = s->fixed.count - 1; n >= 0; n--) {
        const ir_node *node = s->fixed.at[n];
        int id = id_of(node);
        if (s->may_keep[id]) {
            bool is_worth_it = s->may_keep[id] & keeping_of(node) && can_keep_results(s, node);
            s->is_kept[id] = is_worth_it || node->op == IR_CONSTANT;
            if (!s->is_kept[id]) pass_to_operands(s, node);
        }
        if (s->is_kept[id] || s->is_in_recipe[id]) add_to_recipe(s, node);
    }
}

static void form_groups(splitter *s) {
    int *numbers = NEW_ARRAY(s->memory, int, s->module->value_count); /* from 1, by root */
    EACH (n, s->fixed) {
        const ir_node *node = s->fixed.at[n];
        if (!s->is_in_recipe[id_of(node)]) continue;
        int *number = &numbers[root_of(s, id_of(node))];
        if (!*number) {
            PUSH(s->memory, s->groups, (group){0});
            *number = s->groups.count;
        }
        group *own = &s->groups.at[*number - 1];
        PUSH(s->memory, own->nodes, node);
        EACH (i, node->operands) own->takes_arguments |= !node->operands.at[i]->node;
        for (int i = 0; s->is_kept[id_of(node)] && i < node->results.count; i++)
            PUSH(s->memory, own->results, node->results.at[i]);
    }
}

typedef struct {
    ir_rewriter rewriter;
    const group *from;
    kept_recipe made;
    LIST(const ir_node *) pending;
} recipe_writer;

static bool is_copied(const recipe_writer *w, const ir_value *old) {
    const ir_value *copy = w->rewriter.map[old->id];
    return copy && copy->region == w->rewriter.builder->region;
}

/* Whether the operand is there. Beside arguments, a literal stays one. */
static bool take_operand(recipe_writer *w, const ir_value *old) {
    if (is_copied(w, old)) return true;
    ir_builder *b = w->rewriter.builder;
    if (!old->node)
        PUSH(b->module->memory, w->made.arguments, old->index);
    else if (is_large_literal(old) && !w->from->takes_arguments)
        PUSH(b->module->memory, w->made.literals, old->node);
    else
        return false;
    w->rewriter.map[old->id] = ir_parameter(b, old->type);
    return true;
}

/* With whatever else it needs, such as the zero to pad with. */
static void copy_node(recipe_writer *w, const ir_node *node) {
    arena *memory = w->rewriter.builder->module->memory;
    PUSH(memory, w->pending, node);
    while (w->pending.count) {
        const ir_node *next = w->pending.at[w->pending.count - 1];
        bool is_ready = true;
        EACH (i, next->operands) {
            if (take_operand(w, next->operands.at[i])) continue;
            PUSH(memory, w->pending, next->operands.at[i]->node);
            is_ready = false;
        }
        if (!is_ready) continue;
        w->pending.count--;
        if (!is_copied(w, next->results.at[0])) ir_rewrite_step(&w->rewriter, next);
    }
}

static kept_recipe write_recipe(const splitter *s, const group *from, ir_value **map) {
    ir_builder builder = ir_begin_module(s->memory);
    recipe_writer w = {{&builder, map}, from};
    if (from->nodes.at[0]->op == IR_CONSTANT) {
        PUSH(s->memory, w.made.literals, from->nodes.at[0]);
        return w.made;
    }
    EACH (i, from->nodes) copy_node(&w, from->nodes.at[i]);
    ir_values results = {from->results.count, from->results.at};
    w.made.module =
        ir_canonicalize(ir_end_module(&builder, ir_rewrite_values(&w.rewriter, results)));
    return w.made;
}

static bool take_kept(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                      ir_value **results) {
    (void)operands;
    ir_value *const *kept = rewriter->user;
    if (!node->results.count || !kept[id_of(node)]) return false;
    EACH (i, node->results) results[i] = kept[node->results.at[i]->id];
    return true;
}

static ir_module *write_rest(const splitter *s) {
    const ir_module *old = s->module;
    ir_builder builder = ir_begin_module_like(old);
    ir_values parameters = ir_copy_parameters(&builder, old->main);
    ir_value **kept = NEW_ARRAY(s->memory, ir_value *, old->value_count);
    EACH (g, s->groups)
        EACH (i, s->groups.at[g].results) {
            const ir_value *value = s->groups.at[g].results.at[i];
            kept[value->id] = ir_parameter(&builder, value->type);
        }
    ir_rewriter rewriter = {&builder, NEW_ARRAY(s->memory, ir_value *, old->value_count), take_kept,
                            (void *)kept};
    ir_module *rest = ir_end_module(&builder, ir_rewrite_inline(&rewriter, old->main, parameters));
    EACH (i, parameters) rest->arguments[i] = old->arguments[i];
    rest->results = old->results;
    return ir_canonicalize(rest);
}

ir_module *codegen_set_aside(const ir_module *module, const codegen_target *target,
                             kept_recipes *recipes) {
    const ir_module *lowered = lower_keeping(module, target);
    arena *memory = lowered->memory;
    int count = lowered->value_count;
    splitter s = {memory,
                  lowered,
                  target,
                  find_origins(lowered, true),
                  .may_keep = NEW_ARRAY(memory, unsigned, count),
                  .is_kept = NEW_ARRAY(memory, bool, count),
                  .is_in_recipe = NEW_ARRAY(memory, bool, count),
                  .joined = NEW_ARRAY(memory, int, count)};
    for (int id = 0; id < count; id++) s.joined[id] = id;
    find_readers(&s, lowered->main);
    choose_values(&s);
    form_groups(&s);
    ir_value **map = NEW_ARRAY(memory, ir_value *, count);
    EACH (i, s.groups) PUSH(memory, *recipes, write_recipe(&s, &s.groups.at[i], map));
    return write_rest(&s);
}
