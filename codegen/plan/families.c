/* A *slot* is an operand that is a constant, and could be a variable at almost no cost. Kernels
 * with one outline, which is all but what their slots hold, are a family. Each launch gives the
 * family's kernel a row of 8-byte items, and slots that vary in step with each other share an item.
 */
#include "codegen/plan/families.h"

#include "codegen/kernel/copy.h"

/* A merged kernel takes about a nanosecond more to call, and each item may take a register. */
enum { FEWEST_MEMBERS = 4, MOST_ITEMS = 8, NO_ITEM = -1, NO_BUFFER = -1 };

typedef struct {
    const k_value *user;
    int position;
} slot;

typedef struct {
    int function;
    LIST(slot) slots;
} member;

typedef LIST(member) family;

/* What a slot of the merged kernel holds. */
typedef struct {
    int item;       /* NO_ITEM if all members agree */
    int64_t addend; /* to that item, where it is an integer */
} slot_source;

/* Divisors, factors, shifts, the bounds of loops and whatever masks are made of stay constant. */
static bool is_slot(const k_value *user, int position) {
    const k_value *operand = user->operands[position];
    if (!operand || operand->op != K_CONSTANT || dtype_size(operand->dtype) < 4) return false;
    if (dtype_is(operand->dtype, KIND_FLOAT)) return user->op != K_DIV;
    switch (user->op) {
    case K_ADD:
    case K_COMPARE:
    case K_MIN:
    case K_MAX:
    case K_SELECT:
    case K_ADVANCE:
    case K_LOAD:
    case K_STORE:
    case K_PREFETCH: return true;
    default: return false;
    }
}

typedef struct {
    member *of;
    text record;
    int32_t *numbers; /* by id: how many values before it are not constants */
    int32_t count;
} outline;

static void append_number(outline *o, int64_t number) {
    text_append(&o->record, &number, sizeof number);
}

static void outline_operand(outline *o, const k_value *user, int position) {
    const k_value *operand = user->operands[position];
    if (!operand) return;
    if (operand->op != K_CONSTANT) {
        append_number(o, (int64_t)o->numbers[operand->id] * K_MAX_OPERANDS + position);
        return;
    }
    append_number(o, -1 - ((int64_t)operand->dtype * K_MAX_OPERANDS + position));
    if (is_slot(user, position))
        PUSH(o->record.memory, o->of->slots, (slot){user, position});
    else
        append_number(o, operand->number);
}

static void outline_block(outline *o, const k_block *block) {
    enum { END_OF_OPERANDS = INT32_MIN, END_OF_BLOCK };
    EACH (i, block->values) {
        const k_value *value = block->values.at[i];
        if (value->op == K_CONSTANT) continue;
        o->numbers[value->id] = o->count++;
        int64_t head[] = {value->op, value->dtype, value->lanes, value->number};
        text_append(&o->record, head, sizeof head);
        int length = value->op == K_TABLE ? (int)value->number : value->lanes;
        if (value->list) text_append(&o->record, value->list, (size_t)length * sizeof(int64_t));
        for (int j = 0; j < K_MAX_OPERANDS; j++) outline_operand(o, value, j);
        append_number(o, END_OF_OPERANDS);
        if (value->body) outline_block(o, value->body);
    }
    append_number(o, END_OF_BLOCK);
}

/* Also lists the member's slots. */
static hash128 outline_hash(arena *memory, const kernel *body, member *of) {
    arena *scratch = arena_child(memory);
    outline o = {of, {.memory = scratch}, NEW_ARRAY(scratch, int32_t, body->value_count)};
    append_number(&o, body->buffer_count);
    append_number(&o, body->scratch_bytes);
    outline_block(&o, body->top);
    hash128 hash = hash_bytes(o.record.data, o.record.size);
    of->slots.at = COPY_ARRAY(memory, slot, of->slots.at, of->slots.count);
    arena_release(scratch);
    return hash;
}

static const k_value *constant_in(const member *m, int index) {
    return m->slots.at[index].user->operands[m->slots.at[index].position];
}

/* How far a member's slot is from the first member's. Floats are taken as their bits. */
static uint64_t change_in(family all, int which, int index) {
    return (uint64_t)constant_in(&all.at[which], index)->number -
           (uint64_t)constant_in(all.at, index)->number;
}

static bool varies(family all, int index) {
    EACH (i, all)
        if (change_in(all, i, index)) return true;
    return false;
}

static bool vary_in_step(family all, int first, int second) {
    const k_value *x = constant_in(all.at, first), *y = constant_in(all.at, second);
    if (x->dtype != y->dtype || (dtype_is(x->dtype, KIND_FLOAT) && x != y)) return false;
    EACH (i, all)
        if (change_in(all, i, first) != change_in(all, i, second)) return false;
    return true;
}

typedef struct {
    family all;
    int item_slots[MOST_ITEMS], item_count; /* each item is what one slot holds */
    slot_source *sources;                   /* by slot */
    int *first_slots;                       /* by the id of a user in the first member, plus 1 */
    int buffer;
} merger;

static bool choose_items(merger *m) {
    EACH (i, m->all.at->slots) {
        m->sources[i].item = NO_ITEM;
        if (!varies(m->all, i)) continue;
        int item = 0;
        while (item < m->item_count && !vary_in_step(m->all, m->item_slots[item], i)) item++;
        if (item == MOST_ITEMS) return false;
        if (item == m->item_count) m->item_slots[m->item_count++] = i;
        uint64_t held = (uint64_t)constant_in(m->all.at, i)->number;
        uint64_t in_item = (uint64_t)constant_in(m->all.at, m->item_slots[item])->number;
        m->sources[i] = (slot_source){item, (int64_t)(held - in_item)};
    }
    return true;
}

static void fill_slot(const merger *m, kernel *k, int index, k_value **operands) {
    slot filled = m->all.at->slots.at[index];
    slot_source source = m->sources[index];
    if (source.item == NO_ITEM) return;
    wf_dtype dtype = operands[filled.position]->dtype;
    k_value *offset = k_index(k, source.item * 8 / dtype_size(dtype));
    k_value *item = k_load(dtype, k_run(k_buffer(k, m->buffer, true), offset, 1));
    if (dtype_is(dtype, KIND_FLOAT)) {
        operands[filled.position] = item;
    } else if (filled.user->op == K_ADD) { /* with the constant last, where an address takes it */
        operands[0] = k_add(operands[1 - filled.position], item);
        operands[1] = k_int(k, dtype, source.addend);
    } else {
        operands[filled.position] = k_add(item, k_int(k, dtype, source.addend));
    }
}

static k_value *fill_slots(kernel *copy, const k_value *original, k_value **operands, void *data) {
    const merger *m = data;
    const member *first = m->all.at;
    int index = m->first_slots[original->id] - 1;
    for (; index >= 0 && index < first->slots.count && first->slots.at[index].user == original;
         index++)
        fill_slot(m, copy, index, operands);
    return NULL;
}

/* What becomes of one of the program's functions. */
typedef struct {
    int heir;      /* the function that does its work */
    int buffer;    /* the program's, of its items; NO_BUFFER if it has none */
    int position;  /* of that among the heir's buffers */
    int successor; /* its number once those that have an heir are gone */
} fate;

typedef struct {
    arena *memory;
    program *planned;
    kernel_list kernels;
    fate *fates;
    text constants; /* the program's */
} merging;

static int add_items(merging *work, const merger *m, const member *of) {
    _Static_assert(MOST_ITEMS * sizeof(int64_t) == PROGRAM_ALIGNMENT,
                   "a row keeps the next aligned");
    int64_t items[MOST_ITEMS] = {0};
    for (int i = 0; i < m->item_count; i++) items[i] = constant_in(of, m->item_slots[i])->number;
    PUSH(work->memory, work->planned->buffers,
         (program_buffer){BUFFER_CONSTANT, (int64_t)work->constants.size, sizeof items});
    text_append(&work->constants, items, sizeof items);
    return work->planned->buffers.count - 1;
}

static void merge(merging *work, family all) {
    named_kernel *first = &work->kernels.at[all.at->function];
    merger m = {all, .sources = NEW_ARRAY(work->memory, slot_source, all.at->slots.count),
                .first_slots = NEW_ARRAY(work->memory, int, first->body->value_count),
                .buffer = first->body->buffer_count};
    if (!choose_items(&m)) return;
    for (int i = all.at->slots.count - 1; i >= 0; i--)
        m.first_slots[all.at->slots.at[i].user->id] = i + 1;
    if (!work->constants.size)
        text_append(&work->constants, work->planned->constants.at,
                    (size_t)work->planned->constants.count);
    EACH (i, all)
        work->fates[all.at[i].function] =
            (fate){all.at->function, add_items(work, &m, &all.at[i]), m.buffer};
    kernel *merged = k_copy(work->memory, first->body, fill_slots, &m);
    k_note(merged, arena_format(work->memory, "for a family of %d", all.count));
    first->hash = k_finish(merged);
    first->body = merged;
}

static void redirect(const merging *work, program_kernel *use) {
    fate own = work->fates[use->function];
    use->function = work->fates[own.heir].successor;
    if (own.buffer == NO_BUFFER) return;
    program *planned = work->planned;
    program_span buffers = {planned->numbers.count, own.position + 1};
    for (int i = 0; i < own.position; i++)
        PUSH(work->memory, planned->numbers, planned->numbers.at[use->buffers.first + i]);
    PUSH(work->memory, planned->numbers, own.buffer);
    use->buffers = buffers;
}

typedef LIST(family *) family_list;

static family_list find_families(arena *memory, kernel_list kernels) {
    family_list found = {0};
    table by_outline = {.memory = memory};
    EACH (i, kernels) {
        member next = {.function = i};
        hash128 hash = outline_hash(memory, kernels.at[i].body, &next);
        void **known = table_slot(&by_outline, &hash, sizeof hash);
        if (!*known) PUSH(memory, found, *known = NEW(memory, family));
        family *own = *known;
        PUSH(memory, *own, next);
    }
    return found;
}

void merge_families(arena *memory, program *planned, kernel_list *kernels) {
    /* Such a target must see an offset to know that an access is aligned. */
    if (kernels->count < FEWEST_MEMBERS ||
        target_has(kernels->at->body->target, HAS_ALIGNED_BUFFERS))
        return;
    merging work = {memory, planned, *kernels, NEW_ARRAY(memory, fate, kernels->count),
                    .constants = {.memory = memory}};
    EACH (i, *kernels) work.fates[i] = (fate){.heir = i, .buffer = NO_BUFFER};
    family_list families = find_families(memory, *kernels);
    EACH (i, families)
        if (families.at[i]->count >= FEWEST_MEMBERS) merge(&work, *families.at[i]);
    if (!work.constants.size) return;
    planned->constants = (program_bytes){work.constants.data, (int64_t)work.constants.size};
    kernels->count = 0;
    EACH (i, work.kernels) {
        if (work.fates[i].heir != i) continue;
        work.fates[i].successor = kernels->count;
        kernels->at[kernels->count++] = work.kernels.at[i];
    }
    EACH (i, planned->kernels) redirect(&work, &planned->kernels.at[i]);
}
