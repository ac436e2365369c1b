/* Builds a kernel again value by value. */
#include "codegen/kernel/copy.h"

#include "codegen/kernel/place.h"

typedef struct {
    kernel *k;
    k_changer *change;
    void *data;
    k_value **copies; /* by the original's id */
} copier;

static void copy_block(const copier *c, const k_block *block);

static void copy_for(const copier *c, const k_value *loop, k_value *begin, k_value *end) {
    k_value **counter = &c->copies[loop->body->values.at[0]->id];
    bool is_known = begin->op == K_CONSTANT && end->op == K_CONSTANT;
    if (is_known && begin->number >= end->number) return;
    if (is_known && end->number - begin->number <= loop->number) {
        *counter = begin;
        copy_block(c, loop->body);
        return;
    }
    *counter = k_for_about(begin, end, loop->number, is_known ? 0 : loop->body->trips);
    copy_block(c, loop->body);
    k_end(c->k);
}

static void copy_if(const copier *c, const k_value *choice, k_value *condition) {
    if (condition->op == K_CONSTANT) {
        if (condition->number) copy_block(c, choice->body);
        return;
    }
    k_if(condition, choice->number);
    copy_block(c, choice->body);
    k_end(c->k);
}

/* Returns NULL for a loop or an if. */
static k_value *copy_value(const copier *c, const k_value *original) {
    k_value model = *original;
    model.live = false;
    k_value **operands = model.operands;
    for (int i = 0; i < K_MAX_OPERANDS; i++)
        if (operands[i]) operands[i] = c->copies[operands[i]->id];
    k_value *changed = c->change(c->k, original, operands, c->data);
    if (changed) return changed;
    switch (model.op) {
    case K_CONSTANT: return k_place_pure(c->k, model);
    case K_COUNTER: return c->copies[model.id];
    case K_FOR: copy_for(c, original, operands[0], operands[1]); return NULL;
    case K_IF: copy_if(c, original, operands[0]); return NULL;
    case K_LOOP:
        k_loop_about(c->k, original->body->trips);
        copy_block(c, original->body);
        k_end(c->k);
        return NULL;
    default: break;
    }
    bool is_test = model.op == K_COMPARE && model.lanes == 1 && operands[0]->dtype == WF_I64;
    if (k_is_index_arithmetic(original) || is_test)
        return k_pure(model.op, model.dtype, operands[0], operands[1], NULL, model.number);
    return k_place_here(c->k, model);
}

static void copy_block(const copier *c, const k_block *block) {
    EACH (i, block->values) c->copies[block->values.at[i]->id] = copy_value(c, block->values.at[i]);
}

void k_copy_into(kernel *k, const kernel *original, k_changer *change, void *data) {
    EACH (i, original->notes)
        PUSH(k->memory, k->notes, arena_format(k->memory, "%s", original->notes.at[i]));
    copy_block(&(copier){k, change, data, NEW_ARRAY(k->memory, k_value *, original->value_count)},
               original->top);
}

kernel *k_copy(arena *memory, const kernel *original, k_changer *change, void *data) {
    kernel *k = k_create(memory, original->target);
    k->buffer_count = original->buffer_count;
    k->scratch_bytes = original->scratch_bytes;
    k->block_threads = original->block_threads;
    k->resident_blocks = original->resident_blocks;
    k_copy_into(k, original, change, data);
    return k;
}
