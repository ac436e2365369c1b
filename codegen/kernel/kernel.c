/* The kernel IR's structure: where values are placed, blocks, variables and liveness. */
#include "codegen/kernel/place.h"

#include "support/text.h"

bool k_op_is(k_op op, k_trait trait) {
    static const unsigned traits_of[] = {
#define K_OP(id, name, traits) traits,
#include "codegen/kernel/ops.def"
#undef K_OP
    };
    return traits_of[op] & trait;
}

static k_block *open_block(kernel *k, k_value *control) {
    k_block *block = NEW(k->memory, k_block);
    *block = (k_block){.parent = k->current, .control = control, .open = true};
    if (k->current) block->depth = k->current->depth + 1;
    if (control) control->body = block;
    return k->current = block;
}

kernel *k_create(arena *memory, const codegen_target *target) {
    kernel *k = NEW(memory, kernel);
    *k = (kernel){.memory = memory, .target = target, .shared = {.memory = memory}};
    k->top = open_block(k, NULL);
    return k;
}

static int list_length(const k_value *value) {
    if (!value->list) return 0;
    return value->op == K_TABLE ? (int)value->number : value->lanes;
}

static k_value *make(kernel *k, const k_value *model, k_block *block) {
    k_value *value = COPY_ARRAY(k->memory, k_value, model, 1);
    if (model->list) value->list = COPY_ARRAY(k->memory, int64_t, model->list, list_length(model));
    value->id = k->value_count++;
    value->owner = k;
    value->block = block;
    return value;
}

k_value *k_place_here(kernel *k, k_value model) {
    k_value *value = make(k, &model, k->current);
    PUSH(k->memory, k->current->values, value);
    return value;
}

static k_block *outermost_block(kernel *k, const k_value *value) {
    if (!value->operands[0]) return k->top;
    int depth = 0;
    for (int i = 0; i < K_MAX_OPERANDS; i++) {
        const k_value *operand = value->operands[i];
        if (!operand) continue;
        ENSURE(operand->block->open);
        if (operand->block->depth > depth) depth = operand->block->depth;
    }
    k_block *block = k->current;
    while (block->depth > depth && block->control->op != K_IF) block = block->parent;
    return block;
}

/* All that makes a value what it is. Operands appear by id. */
typedef struct {
    int32_t op, dtype, lanes, children;
    int32_t operands[K_MAX_OPERANDS];
    int64_t number;
    uint64_t list_hash;
} contents;

static contents contents_of(const k_value *value) {
    contents key = {
        (int32_t)value->op, (int32_t)value->dtype, value->lanes, 0, {0}, value->number, 0};
    for (int i = 0; i < K_MAX_OPERANDS; i++)
        key.operands[i] = value->operands[i] ? value->operands[i]->id : -1;
    if (value->list)
        key.list_hash = hash_bytes(value->list, (size_t)list_length(value) * sizeof(int64_t)).low;
    return key;
}

k_value *k_place_pure(kernel *k, k_value model) {
    contents key = contents_of(&model);
    void **slot = table_slot(&k->shared, &key, sizeof key);
    k_value *value = *slot;
    if (value && value->block->open) return value;
    *slot = value = make(k, &model, outermost_block(k, &model));
    PUSH(k->memory, value->block->values, value);
    return value;
}

void k_free_registers(kernel *k) {
    k_place_here(k, (k_value){.op = K_FREE_REGISTERS});
}

k_value *k_variable(k_value *initial, int lanes) {
    k_value *variable = k_place_here(
        initial->owner, (k_value){.op = K_VARIABLE, .dtype = initial->dtype, .lanes = lanes});
    k_set(variable, initial);
    return variable;
}

k_value *k_get(k_value *variable) {
    return k_place_here(variable->owner, (k_value){.op = K_GET,
                                                   .dtype = variable->dtype,
                                                   .lanes = variable->lanes,
                                                   .operands = {variable}});
}

void k_set(k_value *variable, k_value *x) {
    ENSURE(x->dtype == variable->dtype);
    k_place_here(x->owner,
                 (k_value){.op = K_SET, .operands = {variable, k_splat(x, variable->lanes)}});
}

/* The control joins its block only in k_end, after all that was lifted out of its body. */
static void open_control(kernel *k, k_value model) {
    open_block(k, make(k, &model, k->current));
}

k_value *k_for(k_value *begin, k_value *end, int64_t step) {
    ENSURE(begin->dtype == WF_I64 && end->dtype == WF_I64 && step > 0);
    kernel *k = begin->owner;
    open_control(k, (k_value){.op = K_FOR, .operands = {begin, end}, .number = step});
    return k_place_here(k, (k_value){.op = K_COUNTER, .dtype = WF_I64, .lanes = 1});
}

void k_loop(kernel *k) {
    open_control(k, (k_value){.op = K_LOOP});
}

k_value *k_for_about(k_value *begin, k_value *end, int64_t step, int64_t trips) {
    k_value *counter = k_for(begin, end, step);
    counter->block->trips = trips;
    return counter;
}

void k_loop_about(kernel *k, int64_t trips) {
    k_loop(k);
    k->current->trips = trips;
}

void k_if(k_value *condition, bool rare) {
    ENSURE(condition->dtype == WF_BOOL && condition->lanes == 1);
    open_control(condition->owner, (k_value){.op = K_IF, .operands = {condition}, .number = rare});
}

void k_leave_unless(k_value *condition) {
    kernel *k = condition->owner;
    ENSURE(condition->lanes == 1 && k->current->control && k->current->control->op == K_LOOP);
    k_place_here(k, (k_value){.op = K_LEAVE_UNLESS, .operands = {condition}});
}

void k_end(kernel *k) {
    k_block *block = k->current;
    ENSURE(block->parent);
    block->open = false;
    k->current = block->parent;
    PUSH(k->memory, k->current->values, block->control);
}

void k_end_to(kernel *k, const k_block *outside) {
    while (k->current != outside) k_end(k);
}

/* Uses follow definitions, so one walk backwards is enough. */
static void mark_live(k_block *block) {
    for (int i = block->values.count - 1; i >= 0; i--) {
        k_value *value = block->values.at[i];
        value->live |= k_op_is(value->op, K_EFFECT);
        if (value->body) mark_live(value->body);
        for (int j = 0; value->live && j < K_MAX_OPERANDS; j++)
            if (value->operands[j]) value->operands[j]->live = true;
    }
}

/* Drops what is dead, numbers the rest in order, and appends their contents. */
static void compact(kernel *k, k_block *block, text *record) {
    int kept = 0;
    EACH (i, block->values) {
        k_value *value = block->values.at[i];
        if (!value->live) continue;
        block->values.at[kept++] = value;
        value->id = k->value_count++;
        if (value->body) compact(k, value->body, record);
        contents key = contents_of(value);
        key.children = value->body ? value->body->values.count : 0;
        text_append(record, &key, sizeof key);
    }
    block->values.count = kept;
}

hash128 k_finish(kernel *k) {
    ENSURE(k->current == k->top);
    mark_live(k->top);
    text record = {.memory = arena_child(k->memory)};
    k->value_count = 0;
    compact(k, k->top, &record);
    text_append(&record, &k->buffer_count, sizeof k->buffer_count);
    text_append(&record, &k->scratch_bytes, sizeof k->scratch_bytes);
    text_append(&record, &k->block_threads, sizeof k->block_threads);
    text_append(&record, &k->resident_blocks, sizeof k->resident_blocks);
    hash128 hash = hash_bytes(text_string(&record), record.size);
    arena_release(record.memory);
    return hash;
}
