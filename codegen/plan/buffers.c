/* Which storage each value has, and when two may be one. */
#include "codegen/plan/planner.h"

storage *touch(planner *p, storage *s) {
    s = storage_find(s);
    s->last = p->time;
    return s;
}

storage *new_storage(planner *p, int64_t bytes, const ir_value *first_value) {
    storage *s = NEW(p->memory, storage);
    *s = (storage){
        {BUFFER_WORKSPACE, 0, bytes, 0}, p->time, p->time, first_value, .is_writable = true};
    s->on_host = first_value && p->fused->facts[first_value->id].on_host;
    PUSH(p->memory, p->storages, s);
    return s;
}

storage *new_storage_like(planner *p, const ir_value *value) {
    storage *s = new_storage(p, ir_bytes(value->type), NULL);
    s->on_host = p->fused->facts[value->id].on_host;
    return s;
}

static storage *constant_storage(planner *p, const ir_node *node) {
    static const char padding[PROGRAM_ALIGNMENT];
    storage *s = new_storage(p, (int64_t)node->data_size, NULL);
    s->buffer.kind = BUFFER_CONSTANT;
    s->buffer.position = (int64_t)p->constants.size;
    s->is_writable = false;
    text_append(&p->constants, node->data, node->data_size);
    text_append(&p->constants, padding, -node->data_size % PROGRAM_ALIGNMENT);
    return s;
}

storage *storage_of(planner *p, const ir_value *value) {
    value = stored_origin(value);
    storage **own = &p->values[value->id].storage;
    if (!*own) {
        ENSURE(ir_is(value, IR_CONSTANT));
        *own = constant_storage(p, value->node);
    }
    return touch(p, *own);
}

bool is_last_reader(const planner *p, const stage *s, const ir_value *value) {
    return p->values[value->id].last_reader == s->launch;
}

storage *writable_copy(planner *p, const stage *s, const ir_value *operand, const ir_value *result,
                       bool may_take) {
    operand = stored_origin(operand);
    if (ir_is(operand, IR_UNDEFINED)) return new_storage_like(p, result);
    storage *old = storage_of(p, operand);
    bool is_in_place = old->on_host == p->fused->facts[result->id].on_host;
    if (may_take && is_in_place && old->is_writable && is_last_reader(p, s, operand)) {
        p->values[operand->id].last_reader = NULL;
        return old;
    }
    storage *copy = new_storage_like(p, result);
    add_copy(p, old, copy);
    return copy;
}

static bool is_read_in_time(const planner *p, const storage *earlier, const stage *writer,
                            const ir_value *written) {
    const launch *l = writer->launch;
    bool is_before = true;
    EACH (i, l->stages) {
        const stage *s = l->stages.at[i];
        EACH (j, s->inputs) {
            const ir_value *input = s->inputs.at[j];
            storage *source = p->values[input->id].storage;
            if (!source || storage_find(source) != earlier) continue;
            if (!is_before) return false;
            if (s == writer ? !accesses_in_step(s, input)
                            : !accesses_own_rows(s, input, l->rows) ||
                                  !accesses_own_rows(writer, written, l->rows))
                return false;
        }
        is_before &= s != writer;
    }
    return true;
}

bool can_follow(const planner *p, const storage *earlier, const storage *later) {
    if (earlier->is_claimed || !earlier->is_writable || earlier->on_host != later->on_host ||
        earlier->buffer.bytes != later->buffer.bytes)
        return false;
    if (later->is_swapped && earlier->buffer.kind != BUFFER_WORKSPACE) return false;
    if (earlier->last != later->first) return earlier->last < later->first;
    const stage *writer =
        later->first_value ? p->fused->facts[later->first_value->id].producer : NULL;
    return writer && value_list_find(writer->maps, later->first_value) >= 0 &&
           is_read_in_time(p, earlier, writer, later->first_value);
}
