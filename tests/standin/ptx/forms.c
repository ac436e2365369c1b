/* The instructions that are known, and how an opcode is matched to one. Only the hardware
 * defines an approximate instruction's result, so those that may be far off are left out. */
#include "ptx/instruction.h"

#include <string.h>

static const ptx_type all_types[] = {
    {"f16", TYPE_FLOAT, 16, &format_f16},
    {"bf16", TYPE_FLOAT, 16, &format_bf16},
    {"s16", TYPE_SIGNED, 16},
    {"u16", TYPE_UNSIGNED, 16},
    {"f16x2", TYPE_FLOAT, 32, NULL, &all_types[0]},
    {"bf16x2", TYPE_FLOAT, 32, NULL, &all_types[1]},
    {"s16x2", TYPE_SIGNED, 32, NULL, &all_types[2]},
    {"u16x2", TYPE_UNSIGNED, 32, NULL, &all_types[3]},
    {"f32", TYPE_FLOAT, 32, &format_f32},
    {"f64", TYPE_FLOAT, 64, &format_f64},
    {"tf32", TYPE_BITS, 32},
    {"s8", TYPE_SIGNED, 8},
    {"s32", TYPE_SIGNED, 32},
    {"s64", TYPE_SIGNED, 64},
    {"u8", TYPE_UNSIGNED, 8},
    {"u32", TYPE_UNSIGNED, 32},
    {"u64", TYPE_UNSIGNED, 64},
    {"b8", TYPE_BITS, 8},
    {"b16", TYPE_BITS, 16},
    {"b32", TYPE_BITS, 32},
    {"b64", TYPE_BITS, 64},
    {"pred", TYPE_PREDICATE, 1},
};

#define SIGNED "s16|s32|s64"
#define UNSIGNED "u16|u32|u64"
#define INTEGERS SIGNED "|" UNSIGNED
#define BITS "b16|b32|b64"
#define SCALARS BITS "|" INTEGERS "|f32|f64"
#define STORED "b8|s8|u8|" SCALARS
#define CONVERTED "s8|u8|" INTEGERS "|f16|f32|f64"
#define ROUND "rn|rz|rm|rp"
#define ROUND_EITHER ROUND "|rni|rzi|rmi|rpi"
#define ORDERS "eq|ne|lt|le|gt|ge"
#define FLOAT_ORDERS ORDERS "|equ|neu|ltu|leu|gtu|geu|num|nan"
#define SHARED "shared|shared::cta"
#define PLACE "?cta|gpu|sys ?global|" SHARED " "
#define PREFETCH " ?L2::64B|L2::128B "
#define BYTE_MMA " ?satfinite s32 s8|u8 s8|u8 s32"
#define ATOMIC "?relaxed|acquire|release|acq_rel " PLACE
#define MMA "sync aligned row col "

// clang-format off
#define ROUNDED(name, round, rn, operands, compute, bf16_capability)                   \
    {name, round " ?ftz ?sat f32", operands, compute},                                 \
    {name, round " f64", operands, compute},                                           \
    {name, rn " ?ftz ?sat f16|f16x2", operands, compute},                              \
    {name, rn " bf16|bf16x2", operands, compute, DO_COMPUTE, bf16_capability}
#define UNROUNDED(name, nan, operands, compute, f16_capability)                        \
    {name, "?ftz f32", operands, compute},                                             \
    {name, "f64", operands, compute},                                                  \
    {name, "?ftz f16|f16x2", operands, compute, DO_COMPUTE, f16_capability},           \
    {name, nan "f32|f16|f16x2|bf16|bf16x2", operands, compute, DO_COMPUTE, 80}
#define ATOMICS(words, compute, capability)                                            \
    {"atom", ATOMIC words, "t:at", compute, DO_ATOMIC, capability},                    \
    {"red", "?relaxed|release " PLACE words, "-:at", compute, DO_ATOMIC, capability}
#define BARRIERS(words, operands, compute)                                             \
    {"bar", words, operands, compute, DO_BARRIER},                                     \
    {"barrier", "?aligned " words, operands, compute, DO_BARRIER},                     \
    {"bar", "cta " words, operands, compute, DO_BARRIER, 0, 78},                       \
    {"barrier", "cta ?aligned " words, operands, compute, DO_BARRIER, 0, 78}

static const ptx_form forms[] = {
    {"ld", "?global|local|param|const|" SHARED " ?ca|cg|cs|lu|cv ?v2|v4 " STORED, "V:a", NULL,
     DO_LOAD},
    {"ld", "?global ?ca|cg|cs|lu|cv ?v2|v4" PREFETCH STORED, "V:a", NULL, DO_LOAD},
    {"ld", "global nc ?ca|cg|cs ?v2|v4" PREFETCH STORED, "V:a", NULL, DO_LOAD},
    {"ld", "volatile ?global|shared ?v2|v4 " STORED, "V:a", NULL, DO_LOAD},
    {"ld", "relaxed|acquire cta|gpu|sys ?global|shared ?v2|v4 " STORED, "V:a", NULL, DO_LOAD},
    {"st", "?global|local|" SHARED " ?wb|cg|cs|wt ?v2|v4 " STORED, ":aV", NULL, DO_STORE},
    {"st", "volatile ?global|shared ?v2|v4 " STORED, ":aV", NULL, DO_STORE},
    {"st", "relaxed|release cta|gpu|sys ?global|shared ?v2|v4 " STORED, ":aV", NULL, DO_STORE},
    {"cp", "async ca|cg " SHARED " global" PREFETCH, ":c", NULL, DO_COPY, 80},
    {"cp", "async commit_group", ":", NULL, DO_COMMIT_COPIES, 80},
    {"cp", "async wait_group", ":k", NULL, DO_WAIT_FOR_GROUPS, 80},
    {"cp", "async wait_all", ":", NULL, DO_WAIT_FOR_COPIES, 80},
    {"membar", "cta|gl|sys", ":", NULL, DO_FENCE},
    {"fence", "?sc|acq_rel cta|gpu|sys", ":", NULL, DO_FENCE},
    {"mov", SCALARS "|pred", "t:t", bits_move},
    {"selp", SCALARS, "t:ttp", bits_select},
    {"cvta", "global|shared|local|const u64", "t:t", address_to_generic},
    {"cvta", "to global|shared|local|const u64", "t:t", address_from_generic},
    {"cvt", "?" ROUND_EITHER " ?ftz ?sat " CONVERTED " " CONVERTED, "T:S", convert_one},
    {"cvt", "rn|rz bf16 f32", "t:s", convert_one, DO_COMPUTE, 80},
    {"cvt", "f32 bf16", "t:s", convert_one, DO_COMPUTE, 80, 71},
    {"cvt", "rn|rz f16x2|bf16x2 f32", "t:ss", convert_two, DO_COMPUTE, 80},
    {"cvt", "rna tf32 f32", "t:s", convert_to_tf32, DO_COMPUTE, 80},

    {"add", INTEGERS, "t:tt", integer_add},
    {"add", "s16x2|u16x2", "t:tt", integer_add, DO_COMPUTE, 90},
    {"sub", INTEGERS, "t:tt", integer_subtract},
    {"mul", "lo " INTEGERS, "t:tt", integer_multiply_low},
    {"mul", "hi " INTEGERS, "t:tt", integer_multiply_high},
    {"mul", "wide s16|u16|s32|u32", "w:tt", integer_multiply_wide},
    {"mad", "lo " INTEGERS, "t:ttt", integer_multiply_low},
    {"mad", "hi " INTEGERS, "t:ttt", integer_multiply_high},
    {"mad", "wide s16|u16|s32|u32", "w:ttw", integer_multiply_wide},
    {"dp4a", "s32|u32 s32|u32", "r:tsr", integer_dot},
    {"div", INTEGERS, "t:tt", integer_divide},
    {"rem", INTEGERS, "t:tt", integer_remainder},
    {"abs", SIGNED, "t:t", integer_absolute},
    {"neg", SIGNED, "t:t", integer_negate},
    {"min", INTEGERS, "t:tt", integer_minimum},
    {"min", "s16x2|u16x2", "t:tt", integer_minimum, DO_COMPUTE, 90},
    {"max", INTEGERS, "t:tt", integer_maximum},
    {"max", "s16x2|u16x2", "t:tt", integer_maximum, DO_COMPUTE, 90},
    {"setp", ORDERS " " INTEGERS, "p:tt", integer_compare},
    {"setp", "lo|ls|hi|hs " UNSIGNED, "p:tt", integer_compare},
    {"setp", "eq|ne " BITS, "p:tt", integer_compare},

    {"and", BITS "|pred", "t:tt", bits_and},
    {"or", BITS "|pred", "t:tt", bits_or},
    {"xor", BITS "|pred", "t:tt", bits_xor},
    {"not", BITS "|pred", "t:t", bits_not},
    {"shl", BITS, "t:tn", bits_shift_left},
    {"shr", BITS "|" INTEGERS, "t:tn", bits_shift_right},
    {"shf", "l wrap|clamp b32", "t:ttn", bits_funnel_left},
    {"shf", "r wrap|clamp b32", "t:ttn", bits_funnel_right},
    {"popc", "b32|b64", "n:t", bits_count},
    {"clz", "b32|b64", "n:t", bits_leading_zeros},
    {"brev", "b32|b64", "t:t", bits_reverse},
    {"bfe", "s32|s64|u32|u64", "t:tnn", bits_extract},
    {"bfi", "b32|b64", "t:ttnn", bits_insert},
    {"prmt", "b32", "t:ttt", bits_permute},
    {"lop3", "b32", "t:tttk", bits_look_up},

    ROUNDED("add", "?" ROUND, "?rn", "t:tt", float_add, 90),
    ROUNDED("sub", "?" ROUND, "?rn", "t:tt", float_subtract, 90),
    ROUNDED("mul", "?" ROUND, "?rn", "t:tt", float_multiply, 90),
    ROUNDED("fma", ROUND, "rn", "t:ttt", float_fused, 80),
    {"div", ROUND " ?ftz f32", "t:tt", float_divide},
    {"div", ROUND " f64", "t:tt", float_divide},
    {"rcp", ROUND " ?ftz f32", "t:t", float_reciprocal},
    {"rcp", ROUND " f64", "t:t", float_reciprocal},
    {"sqrt", ROUND " ?ftz f32", "t:t", float_root},
    {"sqrt", ROUND " f64", "t:t", float_root},
    {"div", "full ?ftz f32", "t:tt", float_divide},
    {"rcp", "approx ?ftz f32", "t:t", float_reciprocal},
    {"sqrt", "approx ?ftz f32", "t:t", float_root},
    {"rsqrt", "approx ?ftz f32", "t:t", float_reciprocal_root},
    {"ex2", "approx ?ftz f32", "t:t", float_exp2},
    {"lg2", "approx ?ftz f32", "t:t", float_log2},
    UNROUNDED("abs", "", "t:t", float_absolute, 0),
    UNROUNDED("neg", "", "t:t", float_negate, 0),
    UNROUNDED("min", "?NaN ", "t:tt", float_minimum, 80),
    UNROUNDED("max", "?NaN ", "t:tt", float_maximum, 80),
    {"copysign", "f32|f64", "t:tt", float_copy_sign},
    {"setp", FLOAT_ORDERS " ?ftz f16|f32", "p:tt", float_compare},
    {"setp", FLOAT_ORDERS " f64", "p:tt", float_compare},
    {"setp", FLOAT_ORDERS " ?ftz f16x2", "p|:tt", float_compare, DO_COMPARE_PAIR},

    ATOMICS("add s32|u32|u64", integer_add, 0),
    ATOMICS("add f32|f64", float_add, 0),
    ATOMICS("add noftz f16", float_add, 0),
    ATOMICS("add noftz bf16", float_add, 90),
    ATOMICS("min s32|u32|s64|u64", integer_minimum, 0),
    ATOMICS("max s32|u32|s64|u64", integer_maximum, 0),
    ATOMICS("and b32|b64", bits_and, 0),
    ATOMICS("or b32|b64", bits_or, 0),
    ATOMICS("xor b32|b64", bits_xor, 0),
    {"atom", ATOMIC "exch b32|b64", "t:at", bits_exchange, DO_ATOMIC},
    {"atom", ATOMIC "cas " BITS, "t:att", bits_compare_and_swap, DO_ATOMIC},

    {"bra", "?uni", ":l", NULL, DO_BRANCH},
    {"call", "?uni", "-:F", set_condition},
    {"ret", "?uni", ":", NULL, DO_EXIT},
    {"exit", "", ":", NULL, DO_EXIT},
    {"trap", "", ":", NULL, DO_TRAP},
    BARRIERS("sync", "-:n", NULL),
    BARRIERS("red popc u32", "t:n!", integer_add),
    BARRIERS("red and pred", "t:n!", bits_and),
    BARRIERS("red or pred", "t:n!", bits_or),
    {"bar", "warp sync", "--:---r", NULL, DO_SYNC_WARP},
    {"vote", "sync all pred", "t-:!--r", bits_and, DO_REDUCE},
    {"vote", "sync any pred", "t-:!--r", bits_or, DO_REDUCE},
    {"vote", "sync uni pred", "-t:!--r", NULL, DO_MATCH_ALL},
    {"vote", "sync ballot b32", "t-:!--r", NULL, DO_BALLOT},
    {"match", "any sync b32|b64", "r-:t--r", NULL, DO_MATCH_ANY},
    {"match", "all sync b32|b64", "r|:t--r", NULL, DO_MATCH_ALL},
    {"redux", "sync add s32|u32", "t-:t--r", integer_add, DO_REDUCE, 80},
    {"redux", "sync min s32|u32", "t-:t--r", integer_minimum, DO_REDUCE, 80},
    {"redux", "sync max s32|u32", "t-:t--r", integer_maximum, DO_REDUCE, 80},
    {"redux", "sync and b32", "t-:t--r", bits_and, DO_REDUCE, 80},
    {"redux", "sync or b32", "t-:t--r", bits_or, DO_REDUCE, 80},
    {"redux", "sync xor b32", "t-:t--r", bits_xor, DO_REDUCE, 80},
    {"shfl", "sync idx|up|down|bfly b32", "t|:trrr", NULL, DO_SHUFFLE},
    {"ldmatrix", "sync aligned m8n8 x1|x2|x4 ?trans ?" SHARED " b16", "m:a", NULL,
     DO_LOAD_MATRICES, 75, 65},
    {"mma", MMA "m8n8k16" BYTE_MMA, "2r--:1r---1r-2r", NULL, DO_MULTIPLY_MATRICES, 75, 65},
    {"mma", MMA "m16n8k16" BYTE_MMA, "4r:2r--1r-4r", NULL, DO_MULTIPLY_MATRICES, 80},
    {"mma", MMA "m16n8k32" BYTE_MMA, "4r:4r2r4r", NULL, DO_MULTIPLY_MATRICES, 80},
    {"mma", MMA "m8n8k4 f64 f64 f64 f64", "2t--:1t---1t-2t", NULL, DO_MULTIPLY_MATRICES, 80},
    {"mma", MMA "m16n8k8 f32 f16 f16 f32", "4f:2r--1r-4f", NULL, DO_MULTIPLY_MATRICES, 75, 65},
    {"mma", MMA "m16n8k8 f32 bf16 bf16 f32", "4f:2r--1r-4f", NULL, DO_MULTIPLY_MATRICES, 80},
    {"mma", MMA "m16n8k4 f32 tf32 tf32 f32", "4f:2r--1r-4f", NULL, DO_MULTIPLY_MATRICES, 80},
    {"mma", MMA "m16n8k16 f32 f16 f16 f32", "4f:4r2r4f", NULL, DO_MULTIPLY_MATRICES, 80},
    {"mma", MMA "m16n8k16 f32 bf16 bf16 f32", "4f:4r2r4f", NULL, DO_MULTIPLY_MATRICES, 80},
    {"mma", MMA "m16n8k8 f32 tf32 tf32 f32", "4f:4r2r4f", NULL, DO_MULTIPLY_MATRICES, 80},
};

enum { UNORDERED_OR = IS_UNORDERED, IS_OTHER = IS_LESS | IS_GREATER };

/* What a word adds to an instruction. The rest have done their job by choosing the form. */
static const struct {
    const char *word;
    uint16_t flags;
    uint8_t rounding, space, variant, count, version;
} modifiers[] = {
    {"rn", FLAG_ROUNDS, ROUND_NEAREST},      {"rni", FLAG_TO_INTEGER, ROUND_NEAREST},
    {"rz", FLAG_ROUNDS, ROUND_TO_ZERO},      {"rzi", FLAG_TO_INTEGER, ROUND_TO_ZERO},
    {"rm", FLAG_ROUNDS, ROUND_DOWN},         {"rmi", FLAG_TO_INTEGER, ROUND_DOWN},
    {"rp", FLAG_ROUNDS, ROUND_UP},           {"rpi", FLAG_TO_INTEGER, ROUND_UP},
    {"ftz", FLAG_FLUSH},                     {"sat", FLAG_SATURATE},
    {"NaN", FLAG_NAN},                       {"wrap", FLAG_WRAP},
    {"global", .space = SPACE_GLOBAL},       {"const", .space = SPACE_GLOBAL},
    {"shared", .space = SPACE_SHARED},       {"local", .space = SPACE_LOCAL},
    {"param", .space = SPACE_PARAMETER},     {"shared::cta", .space = SPACE_SHARED, .version = 78},
    {"L2::64B", .version = 74},              {"L2::128B", .version = 74},
    {"cg", FLAG_SKIPS_L1},
    {"satfinite", FLAG_SATURATE},            {"trans", FLAG_TRANSPOSE},
    {"volatile", FLAG_STRONG},               {"relaxed", FLAG_STRONG},
    {"acquire", FLAG_STRONG | FLAG_ACQUIRE}, {"release", FLAG_STRONG | FLAG_RELEASE},
    {"acq_rel", FLAG_STRONG | FLAG_ACQUIRE | FLAG_RELEASE},
    {"cta", FLAG_BLOCK_SCOPE},               {"nc", FLAG_NONCOHERENT},
    {"x2", .count = 2},                      {"x4", .count = 4},
    {"v2", .count = 2},                      {"v4", .count = 4},
    {"up", .variant = SHUFFLE_UP},           {"down", .variant = SHUFFLE_DOWN},
    {"bfly", .variant = SHUFFLE_BUTTERFLY},
    {"eq", .variant = IS_EQUAL},             {"equ", .variant = UNORDERED_OR | IS_EQUAL},
    {"ne", .variant = IS_OTHER},             {"neu", .variant = UNORDERED_OR | IS_OTHER},
    {"lt", .variant = IS_LESS},              {"ltu", .variant = UNORDERED_OR | IS_LESS},
    {"gt", .variant = IS_GREATER},           {"gtu", .variant = UNORDERED_OR | IS_GREATER},
    {"le", .variant = IS_LESS | IS_EQUAL},   {"leu", .variant = UNORDERED_OR | IS_LESS | IS_EQUAL},
    {"ge", .variant = IS_GREATER | IS_EQUAL},
    {"geu", .variant = UNORDERED_OR | IS_GREATER | IS_EQUAL},
    {"lo", .variant = IS_LESS},              {"ls", .variant = IS_LESS | IS_EQUAL},
    {"hi", .variant = IS_GREATER},           {"hs", .variant = IS_GREATER | IS_EQUAL},
    {"num", .variant = IS_OTHER | IS_EQUAL}, {"nan", .variant = IS_UNORDERED},
};
// clang-format on

enum { MOST_WORDS = 14 };

typedef struct {
    const char *start;
    size_t length;
    const ptx_type *type;
} word;

static bool is_word(const char *name, word w) {
    return *name == *w.start && strncmp(name, w.start, w.length) == 0 && !name[w.length];
}

const ptx_type *ptx_find_type(const char *name, size_t length) {
    for (size_t i = 0; i < COUNT(all_types); i++)
        if (is_word(all_types[i].name, (word){name, length})) return &all_types[i];
    return NULL;
}

static bool group_holds(const char *group, word w) {
    for (;; group++) {
        const char *start = group;
        while (*group && *group != '|' && *group != ' ') group++;
        if ((size_t)(group - start) == w.length && !memcmp(start, w.start, w.length)) return true;
        if (*group != '|') return false;
    }
}

/* Modifiers come in any order, and types in the form's. */
static bool matches(const char *groups, const word *words, int count) {
    unsigned left = (1u << count) - 1;
    while (*groups) {
        bool is_satisfied = *groups == '?';
        groups += is_satisfied;
        bool has_passed_type = false;
        for (int i = 0; i < count; i++) {
            if (!(left >> i & 1) || (words[i].type && has_passed_type)) continue;
            has_passed_type |= words[i].type != NULL;
            if (!group_holds(groups, words[i])) continue;
            left &= ~(1u << i);
            is_satisfied = true;
            break;
        }
        if (!is_satisfied) return false;
        groups += strcspn(groups, " ");
        groups += *groups == ' ';
    }
    return !left;
}

static bool holds_all_of(const ptx_type *to, const ptx_type *from) {
    if (to->format || from->format) return false;
    return to->class == from->class ? to->bits >= from->bits
                                    : to->class == TYPE_SIGNED && to->bits > from->bits;
}

/* A conversion has no modifier that cannot matter, and the kind of rounding that it needs. */
static bool is_valid_conversion(const ptx_instruction *i) {
    const ptx_type *to = i->type, *from = i->source;
    if ((i->flags & FLAG_FLUSH) && to->format != &format_f32 && from->format != &format_f32)
        return false;
    if ((i->flags & FLAG_SATURATE) && holds_all_of(to, from)) return false;
    int given = i->flags & (FLAG_ROUNDS | FLAG_TO_INTEGER);
    if (!from->format) return given == (to->format ? FLAG_ROUNDS : 0);
    if (!to->format) return given == FLAG_TO_INTEGER;
    if (to == from) return given != FLAG_ROUNDS;
    return given == (to->bits < from->bits ? FLAG_ROUNDS : 0);
}

static void apply_modifier(ptx_instruction *instruction, word w) {
    for (size_t i = 0; i < COUNT(modifiers); i++) {
        if (!is_word(modifiers[i].word, w)) continue;
        instruction->flags |= modifiers[i].flags;
        instruction->rounding |= modifiers[i].rounding;
        instruction->space |= modifiers[i].space;
        instruction->variant |= modifiers[i].variant;
        if (modifiers[i].count) instruction->count = modifiers[i].count;
        if (modifiers[i].version > instruction->version)
            instruction->version = modifiers[i].version;
    }
}

static int split(const char *opcode, const char *end, word *words) {
    int count = 0;
    while (opcode <= end && count < MOST_WORDS) {
        const char *dot = memchr(opcode, '.', (size_t)(end - opcode));
        size_t length = (size_t)((dot ? dot : end) - opcode);
        words[count++] = (word){opcode, length, ptx_find_type(opcode, length)};
        opcode += length + 1;
    }
    return count;
}

const ptx_form *ptx_decode(const char *opcode, size_t length, ptx_instruction *instruction,
                           const ptx_type *types[2]) {
    word words[MOST_WORDS];
    int count = split(opcode, opcode + length, words);
    const ptx_form *form = forms;
    while (!is_word(form->name, words[0]) || !matches(form->words, words + 1, count - 1))
        if (++form == forms + COUNT(forms)) return NULL;

    types[0] = types[1] = NULL;
    instruction->count = 1;
    instruction->form = form;
    instruction->version = form->version;
    for (int i = 1, found = 0; i < count; i++)
        if (!words[i].type)
            apply_modifier(instruction, words[i]);
        else if (found < 2)
            types[found++] = words[i].type;
        else if (!instruction->second_source)
            instruction->second_source = words[i].type;
    instruction->compute = form->compute;
    instruction->action = (uint8_t)form->action;
    instruction->type = types[0];
    instruction->source = types[1];
    if (types[0] && types[0]->half) {
        instruction->type = types[0]->half;
        if (form->action == DO_COMPUTE && !types[1]) instruction->action = DO_COMPUTE_PAIR;
    }
    if (types[0] && instruction->count * types[0]->bits > 128) return NULL;
    return form->compute != convert_one || is_valid_conversion(instruction) ? form : NULL;
}
