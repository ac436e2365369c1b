/* Reads an instruction's operands into slots, and checks their types against its form. */
#include "ptx/reader.h"

#include <ctype.h>
#include <string.h>

typedef enum { EXACT = 0, MAY_BE_WIDER = 1, IS_RESULT = 2 } operand_rules;

static const ptx_type *type_named(const char *name) {
    return ptx_find_type(name, strlen(name));
}

static const ptx_type *type_of_size(ptx_type_class class, int bits) {
    char name[] = {"bus"[class], (char)('0' + bits / 10), (char)('0' + bits % 10), 0};
    return bits == 8 ? type_named("b8") : type_named(name);
}

static uint32_t constant_slot(reader *r, uint64_t value) {
    uint32_t *recent = &r->recent_constants[value * UINT64_C(0x9e3779b97f4a7c15) >> 56];
    if (r->kernel->slots.items[*recent] != value) {
        *recent = (uint32_t)r->kernel->slots.count;
        APPEND(r->kernel->slots, value);
    }
    return *recent;
}

/* Sets `index` to a register's place in its range. */
static symbol *find_symbol(reader *r, token name, uint32_t *index) {
    for (size_t i = r->symbols.count; i-- > 0;) {
        symbol *s = &r->symbols.items[i];
        if (name.length < s->name.length || memcmp(name.start, s->name.start, s->name.length))
            continue;
        const char *digits = name.start + s->name.length, *end = name.start + name.length;
        uint64_t number = 0;
        if ((digits == end) != (s->range == 0)) continue;
        for (; digits < end && isdigit((unsigned char)*digits) && number < s->range; digits++)
            number = number * 10 + (uint64_t)(*digits - '0');
        *index = (uint32_t)number;
        if (digits == end && (!s->range || number < s->range)) return s;
    }
    reader_fail(r, "'%.*s' is not declared", SHOW(name));
}

/* A slot that holds the variable's address plus `offset`. */
static uint32_t address_slot(reader *r, symbol *variable, uint64_t offset) {
    if (!variable->bytes) {
        if (variable->alignment > r->dynamic_alignment) r->dynamic_alignment = variable->alignment;
        APPEND(r->dynamic_addresses, (uint32_t)r->kernel->slots.count);
        APPEND(r->kernel->slots, offset);
        return (uint32_t)r->kernel->slots.count - 1;
    }
    if (variable->space == SPACE_SHARED && variable->placed_in != r->module->kernels.count) {
        variable->address = place_variable(&r->kernel->shared_bytes, variable);
        variable->placed_in = r->module->kernels.count;
    }
    return constant_slot(r, variable->address + offset);
}

/* Zero if it is not one. */
static uint32_t special_register(token name) {
    static const char *const names[] = {
        "%tid.x",   "%tid.y",   "%tid.z",    "%ntid.x",   "%ntid.y",   "%ntid.z", "%ctaid.x",
        "%ctaid.y", "%ctaid.z", "%nctaid.x", "%nctaid.y", "%nctaid.z", "%laneid"};
    for (uint32_t i = 0; i < COUNT(names); i++)
        if (token_is(name, names[i])) return SLOT_THREAD + i;
    return 0;
}

static bool fits(const ptx_type *held, const ptx_type *wanted, operand_rules rules) {
    if (held->class == TYPE_PREDICATE || wanted->class == TYPE_PREDICATE) return held == wanted;
    if (rules & MAY_BE_WIDER ? held->bits < wanted->bits : held->bits != wanted->bits) return false;
    if (held->class == TYPE_BITS || wanted->class == TYPE_BITS || held == wanted) return true;
    return held->class != TYPE_FLOAT && wanted->class != TYPE_FLOAT && !wanted->half;
}

static uint32_t read_operand(reader *r, ptx_instruction *i, const ptx_type *type,
                             operand_rules rules) {
    bool is_result = rules & IS_RESULT;
    if (!is_result && (*r->next.start == '-' || isdigit((unsigned char)*r->next.start)))
        return constant_slot(r, reader_literal(r, type));
    if (is_result && reader_accept(r, "_")) return SLOT_DISCARD;

    token name = reader_name(r);
    bool is_move = !is_result && (i->compute == bits_move || i->compute == address_to_generic);
    uint32_t index = is_move ? special_register(name) : 0;
    if (index && fits(type_named("u32"), type, EXACT)) return index;
    symbol *s = find_symbol(r, name, &index);
    if (!s->type) {
        if (!is_move || type->format || type->bits < (s->space == SPACE_GLOBAL ? 64 : 32))
            reader_fail(r, "the address of '%.*s' cannot be used here", SHOW(name));
        uint64_t offset = reader_accept(r, "+") ? reader_integer(r) : 0;
        return address_slot(r, s, offset);
    }
    if (!fits(s->type, type, rules))
        reader_fail(r, "'%.*s' is .%s, which does not fit .%s", SHOW(name), s->type->name,
                    type->name);
    if (is_result && !i->result_mask) i->result_mask = low_bits(s->type->bits);
    return s->slot + index;
}

uint32_t read_predicate(reader *r) {
    return read_operand(r, &(ptx_instruction){0}, type_named("pred"), EXACT);
}

static uint32_t read_address(reader *r, ptx_instruction *i) {
    reader_expect(r, "[");
    token name = reader_name(r);
    uint32_t index;
    symbol *s = find_symbol(r, name, &index);
    if (s->type) {
        int narrowest = i->space == SPACE_GLOBAL || i->space == SPACE_GENERIC ? 64 : 32;
        if (s->type->class == TYPE_FLOAT || s->type->bits < narrowest)
            reader_fail(r, "'%.*s' is .%s, and cannot hold an address", SHOW(name), s->type->name);
        if (s->type->bits == 32) i->flags |= FLAG_NARROW_ADDRESS;
    } else if (i->space == SPACE_GENERIC && s->space != SPACE_PARAMETER) {
        i->space = (uint8_t)s->space;
    } else if (i->space != s->space) {
        reader_fail(r, "'%.*s' is in another state space", SHOW(name));
    }
    if (reader_accept(r, "+")) i->offset = (int64_t)reader_integer(r);
    reader_expect(r, "]");
    return s->type ? s->slot + index : address_slot(r, s, 0);
}

/* The slots are the two addresses, how many bytes are read, and whether none is. */
static uint32_t *read_copy(reader *r, ptx_instruction *i, uint32_t *slots) {
    ptx_instruction source = {.space = SPACE_GLOBAL};
    i->space = SPACE_SHARED;
    slots[0] = read_address(r, i);
    reader_expect(r, ",");
    slots[1] = read_address(r, &source);
    i->source_offset = source.offset;
    reader_expect(r, ",");
    uint64_t bytes = reader_integer(r);
    if (bytes != 16 && ((i->flags & FLAG_SKIPS_L1) || (bytes != 4 && bytes != 8)))
        reader_fail(r, "a copy has 16 bytes, or with .ca 4 or 8");
    i->count = (uint8_t)bytes;
    slots[2] = constant_slot(r, bytes);
    if (!reader_accept(r, ",")) return slots + 4;
    uint32_t index;
    bool is_literal = isdigit((unsigned char)*r->next.start);
    if (is_literal || find_symbol(r, r->next, &index)->type != type_named("pred")) {
        slots[2] = read_operand(r, i, type_named("u32"), EXACT);
    } else {
        slots[3] = read_predicate(r);
        if (i->version < 75) i->version = 75;
    }
    return slots + 4;
}

static uint32_t *read_list(reader *r, ptx_instruction *i, uint32_t *slots, int count,
                           const ptx_type *type, operand_rules rules) {
    for (int n = 0; n < count; n++) {
        reader_expect(r, n ? "," : "{");
        *slots++ = read_operand(r, i, type, rules);
    }
    reader_expect(r, "}");
    return slots;
}

static const ptx_type *type_of_letter(char letter, const ptx_type *const types[2]) {
    switch (tolower(letter)) {
    case 's': return types[1];
    case 'w': return type_of_size(types[0]->class, 2 * types[0]->bits);
    case '!':
    case 'p': return type_named("pred");
    case 'n': return type_named("u32");
    case 'm':
    case 'r': return type_named("b32");
    case 'f': return type_named("f32");
    default: return types[0];
    }
}

/* A `mov` with braces on one side joins registers or splits one. */
static uint32_t *read_pieces(reader *r, ptx_instruction *i, uint32_t *slots, operand_rules rules) {
    int count = 1;
    for (const char *at = r->rest; *at && *at != '}' && count < 5; at++) count += *at == ',';
    if (i->action != DO_COMPUTE || i->type->class != TYPE_BITS || (count != 2 && count != 4) ||
        i->type->bits < 8 * count)
        reader_fail(r, "these pieces do not make a .%s", i->type->name);
    i->action = rules & IS_RESULT ? DO_UNPACK : DO_PACK;
    i->count = (uint8_t)count;
    return read_list(r, i, slots, count, type_of_size(TYPE_BITS, i->type->bits / count), rules);
}

static uint32_t *read_call(reader *r, ptx_instruction *i, uint32_t *slots) {
    read_callee(r);
    reader_expect(r, ",");
    reader_expect(r, "(");
    *slots++ = read_operand(r, i, type_named("b64"), EXACT);
    reader_expect(r, ",");
    *slots++ = read_operand(r, i, type_named("b32"), EXACT);
    reader_expect(r, ")");
    return slots;
}

/* `*letter` moves past a digit. Gives the slot after those that were filled. */
static uint32_t *read_by_letter(reader *r, ptx_instruction *i, uint32_t *slots, const char **letter,
                                const ptx_type *const types[2], operand_rules rules) {
    if (**letter == 'c') return read_copy(r, i, slots);
    if (**letter == 'F') return read_call(r, i, slots);
    if (**letter == 'k') {
        *slots = constant_slot(r, reader_literal(r, type_named("u32")));
        return slots + 1;
    }
    if (**letter == '!' && reader_accept(r, "!")) i->flags |= FLAG_NEGATED;
    bool is_vector = **letter == 'V' && (i->count > 1 || token_is(r->next, "{"));
    int count = is_vector || **letter == 'm' ? i->count : 0;
    if (isdigit((unsigned char)**letter)) count = *(*letter)++ - '0';
    if (isupper((unsigned char)**letter)) rules |= MAY_BE_WIDER;
    const ptx_type *type = type_of_letter(**letter, types);
    if (count) return read_list(r, i, slots, count, type, rules);
    if (i->compute == bits_move && token_is(r->next, "{")) return read_pieces(r, i, slots, rules);
    if (**letter == 'l')
        APPEND(r->branches, (label){reader_name(r), r->kernel->code.count});
    else
        *slots = **letter == 'a' ? read_address(r, i) : read_operand(r, i, type, rules);
    return slots + 1;
}

void read_instruction(reader *r, token opcode, ptx_instruction i) {
    const ptx_type *types[2];
    const ptx_form *form = ptx_decode(opcode.start, opcode.length, &i, types);
    if (!form) reader_fail(r, "'%.*s' is not a known instruction", SHOW(opcode));
    if (form->capability > r->capability)
        reader_fail(r, "'%.*s' needs sm_%d", SHOW(opcode), form->capability);

    uint32_t *slots = i.slots;
    operand_rules rules = IS_RESULT;
    bool is_first = true;
    for (const char *letter = form->operands; *letter; letter++) {
        if (*letter == ':') {
            rules = EXACT;
        } else if (*letter == '|' && reader_accept(r, "|")) {
            *slots++ = read_operand(r, &i, type_named("pred"), rules);
        } else if (*letter == '|' || *letter == '-') {
            *slots++ = rules & IS_RESULT ? SLOT_DISCARD : SLOT_ZERO;
        } else {
            if (!is_first) reader_expect(r, ",");
            is_first = false;
            slots = read_by_letter(r, &i, slots, &letter, types, rules);
        }
    }
    if (i.version > r->version)
        reader_fail(r, "'%.*s' needs PTX %d.%d", SHOW(opcode), i.version / 10, i.version % 10);
    reader_expect(r, ";");
    r->kernel->has_barrier |= i.action == DO_BARRIER;
    APPEND(r->kernel->code, i);
}
