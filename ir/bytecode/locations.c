/* Spells locations, each once and as an alias, so that stacks that share frames stay linear. Only
 * files and their order are kept: the importer has no use for the names of frames. */
#include "ir/bytecode/decoder.h"

enum {
    CALL_SITE = 10,
    FILE_LINE_COLUMN = 11,
    FUSED = 12,
    FUSED_WITH_METADATA = 13,
    NAME = 14,
    UNKNOWN = 15,
    FILE_RANGE = 22,
};

/* Python's own default limit on a stack is 1000 frames. Those further out are dropped. */
enum { MOST_FRAMES = 2000 };

static uint64_t open_location(const entry *location, byte_range *fields) {
    *fields = location->bytes;
    if (!location->is_encoded || location->dialect->kind != DIALECT_BUILTIN) return UNKNOWN;
    return take_number(fields);
}

static void put_alias(decoder *state, text *out, int alias) {
    put(state, out, "#");
    put_number(state, out, alias);
}

static int begin_alias(decoder *state) {
    put_alias(state, &state->aliases, ++state->alias_count);
    put(state, &state->aliases, " = loc(");
    return state->alias_count;
}

/* A range says how many numbers follow, and starts with its line and column. */
static int define_file(decoder *state, byte_range *in, bool is_range) {
    span file = spell_attribute(state, take_attribute(&state->file, in));
    uint64_t count = is_range ? take_number(in) : 2;
    int alias = begin_alias(state);
    put_span(state, &state->aliases, file);
    for (uint64_t i = 0; i < 2; i++) {
        put(state, &state->aliases, ":");
        put_number(state, &state->aliases, i < count ? (int64_t)take_number(in) : 0);
    }
    put(state, &state->aliases, ")\n");
    return alias;
}

static int alias_of(decoder *state, entry *location, int depth);

/* `count` locations follow, innermost first. */
static int define_list(decoder *state, byte_range *in, int count, int depth) {
    LIST(int) parts = {0};
    for (int i = 0; i < count; i++) {
        int part = alias_of(state, take_attribute(&state->file, in), depth + 1);
        if (part) PUSH(state->file.memory, parts, part);
    }
    if (parts.count < 2) return parts.count ? parts.at[0] : 0;
    int alias = begin_alias(state);
    EACH (i, parts) {
        put(state, &state->aliases, i ? ", " : "fused[");
        put_alias(state, &state->aliases, parts.at[i]);
    }
    put(state, &state->aliases, "])\n");
    return alias;
}

static int define(decoder *state, const entry *location, int depth) {
    byte_range in;
    switch (open_location(location, &in)) {
    case FILE_LINE_COLUMN: return define_file(state, &in, false);
    case FILE_RANGE: return define_file(state, &in, true);
    case CALL_SITE: return define_list(state, &in, 2, depth);
    case FUSED:
    case FUSED_WITH_METADATA: return define_list(state, &in, take_count(&in), depth);
    case NAME: take_attribute(&state->file, &in); return define_list(state, &in, 1, depth);
    default: return 0;
    }
}

static int alias_of(decoder *state, entry *location, int depth) {
    if (!location->is_visited && depth < MOST_FRAMES) {
        location->is_visited = true;
        location->alias = define(state, location, depth);
    }
    return location->alias;
}

void put_location(decoder *state, entry *location) {
    int alias = alias_of(state, location, 0);
    if (!alias) return;
    put(state, &state->out, " loc(");
    put_alias(state, &state->out, alias);
    put(state, &state->out, ")");
}

void put_argument_name(decoder *state, entry *location) {
    byte_range in;
    if (!location || open_location(location, &in) != NAME) return;
    put(state, &state->out, " loc(");
    put_span(state, &state->out, spell_attribute(state, take_attribute(&state->file, &in)));
    put(state, &state->out, ")");
}
