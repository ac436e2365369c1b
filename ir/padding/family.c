/* Gathers the cases' extra arguments into the columns of one table, and joins their variants. */
#include "ir/padding/family.h"

#include "ir/passes.h"
#include "ir/rewrite.h"
#include "support/integer.h"
#include "support/text.h"

#include <string.h>

enum { MOST_VALUE_BYTES = 256 << 20, VALUE_ALIGNMENT = 16 };
enum { NO_VALUE = -1 };

typedef struct {
    const ir_module *module;
    hash128 hash;
    /* For each extra, its padded contents in the first case. Later ones are written over a copy, so
     * that those which are a corner of it, as a table of positions is, take no more room. */
    const char **first_contents;
    int *columns;
} variant;

typedef struct {
    int variant;
    int64_t *offsets; /* of its variant's extras; NULL if the case was not added */
    int64_t *dims;    /* of all its arguments and results, in turn */
} size_case;

/* An extra argument of the joined module. Cases may leave it open. */
typedef struct {
    ir_type type;
    int64_t *offsets;
} column;

struct size_family {
    arena *memory;
    int64_t case_count;
    size_case *cases;
    int own_count; /* of arguments */
    LIST(variant) variants;
    LIST(column) columns;
    text values;
    table places; /* of values, by their hashes */
};

size_family *family_begin(arena *memory, int64_t case_count) {
    size_family *family = NEW(memory, size_family);
    *family = (size_family){memory, case_count, NEW_ARRAY(memory, size_case, case_count),
                            .values.memory = memory, .places.memory = memory};
    return family;
}

static int64_t place_of(size_family *family, const void *value, int64_t bytes) {
    static const char zeros[VALUE_ALIGNMENT];
    hash128 hash = hash_bytes(value, (size_t)bytes);
    void **place = table_slot(&family->places, &hash, sizeof hash);
    if (*place) return *(const int64_t *)*place;
    text *values = &family->values;
    if ((int64_t)values->size + bytes > MOST_VALUE_BYTES)
        error_raise(WF_ERROR_LIMIT,
                    "its constants differ from size to size, and pass the limit of %d MiB in all; "
                    "compute them with ops, or pass them as arguments",
                    MOST_VALUE_BYTES >> 20);
    text_append(values, zeros, -values->size % VALUE_ALIGNMENT);
    int64_t offset = (int64_t)values->size;
    text_append(values, value, (size_t)bytes);
    *place = COPY_ARRAY(family->memory, int64_t, &offset, 1);
    return offset;
}

static int64_t place_of_number(size_family *family, int64_t number) {
    return place_of(family, &(int32_t){(int32_t)number}, sizeof(int32_t));
}

static int port_count(const size_family *family) {
    return family->own_count + family->variants.at[0].module->main->results.count;
}

/* The function's own arguments, and then its results. */
static ir_type port_type(const size_family *family, const ir_module *module, int port) {
    if (port < family->own_count) return module->main->parameters.at[port]->type;
    return module->main->results.at[port - family->own_count]->type;
}

static int64_t *dims_of_ports(const size_family *family, const ir_module *exact) {
    LIST(int64_t) dims = {0};
    for (int port = 0; port < port_count(family); port++) {
        ir_type type = port_type(family, exact, port);
        ir_type first = port_type(family, family->variants.at[0].module, port);
        if (type.dtype != first.dtype || type.rank != first.rank)
            error_raise(WF_ERROR_TYPE, "result %d is %s at the bounds, but %s at other sizes",
                        port - family->own_count, ir_type_name(first).text,
                        ir_type_name(type).text);
        for (int d = 0; d < type.rank; d++) PUSH(exact->memory, dims, type.dims[d]);
    }
    return COPY_ARRAY(family->memory, int64_t, dims.at, dims.count);
}

bool family_add(size_family *family, int64_t index, const ir_module *exact, padded_module made) {
    arena *memory = family->memory;
    size_case *added = &family->cases[index];
    hash128 hash = ir_hash(made.module);
    family->own_count = exact->main->parameters.count;
    while (added->variant < family->variants.count &&
           !hash_equal(family->variants.at[added->variant].hash, hash))
        added->variant++;
    bool is_new = added->variant == family->variants.count;
    if (is_new)
        PUSH(memory, family->variants,
             (variant){made.module, hash, NEW_ARRAY(memory, const char *, made.extra.count),
                       NEW_ARRAY(memory, int, made.extra.count)});
    const char **first_contents = family->variants.at[added->variant].first_contents;
    added->dims = dims_of_ports(family, exact);
    added->offsets = NEW_ARRAY(memory, int64_t, made.extra.count);
    EACH (i, made.extra) {
        ir_type type = made.module->main->parameters.at[family->own_count + i]->type;
        char *contents = NEW_ARRAY(exact->memory, char, ir_bytes(type));
        if (is_new) first_contents[i] = contents;
        if (!is_new) memcpy(contents, first_contents[i], (size_t)ir_bytes(type));
        ir_copy_corner(contents, type, made.extra.at[i].elements, made.extra.at[i].type);
        added->offsets[i] = place_of(family, contents, ir_bytes(type));
    }
    return is_new;
}

static bool can_share(const size_family *family, column a, column b) {
    if (!ir_type_equal(a.type, b.type)) return false;
    for (int64_t c = 0; c < family->case_count; c++)
        if (a.offsets[c] != NO_VALUE && b.offsets[c] != NO_VALUE && a.offsets[c] != b.offsets[c])
            return false;
    return true;
}

static column open_column(const size_family *family, ir_type type) {
    column made = {type, NEW_ARRAY(family->memory, int64_t, family->case_count)};
    for (int64_t c = 0; c < family->case_count; c++) made.offsets[c] = NO_VALUE;
    return made;
}

/* Sharing makes a mask and a result name the same argument, so that launches can follow it. */
static int add_column(size_family *family, column wanted) {
    EACH (i, family->columns) {
        column known = family->columns.at[i];
        if (!can_share(family, known, wanted)) continue;
        for (int64_t c = 0; c < family->case_count; c++)
            known.offsets[c] = max_i64(known.offsets[c], wanted.offsets[c]);
        return i;
    }
    PUSH(family->memory, family->columns, wanted);
    return family->columns.count - 1;
}

/* Of the dimension at that position among all ports'; -1 if it always is its bound. */
static int column_of_size(size_family *family, int position, int64_t bound) {
    bool varies = false;
    for (int64_t c = 0; c < family->case_count; c++)
        varies |= family->cases[c].offsets && family->cases[c].dims[position] != bound;
    if (!varies) return -1;
    if (bound > INT32_MAX) error_raise(WF_ERROR_LIMIT, "a size that varies is past 2^31");
    column sizes = open_column(family, (ir_type){.dtype = WF_I32});
    for (int64_t c = 0; c < family->case_count; c++)
        if (family->cases[c].offsets)
            sizes.offsets[c] = place_of_number(family, family->cases[c].dims[position]);
    return add_column(family, sizes);
}

static int column_of_variants(size_family *family) {
    column choices = open_column(family, (ir_type){.dtype = WF_I32});
    for (int64_t c = 0; c < family->case_count; c++)
        if (family->cases[c].offsets)
            choices.offsets[c] = place_of_number(family, family->cases[c].variant);
    return add_column(family, choices);
}

static void add_columns_of_variant(size_family *family, int which) {
    const variant *own = &family->variants.at[which];
    ir_values parameters = ir_parameters(own->module->main);
    for (int i = 0; i < parameters.count - family->own_count; i++) {
        column extra = open_column(family, parameters.at[family->own_count + i]->type);
        for (int64_t c = 0; c < family->case_count; c++)
            if (family->cases[c].offsets && family->cases[c].variant == which)
                extra.offsets[c] = family->cases[c].offsets[i];
        own->columns[i] = add_column(family, extra);
    }
}

typedef struct {
    ir_type type;
    ir_ints sizes; /* as an ir_port's */
} joined_port;

static joined_port *join_ports(size_family *family) {
    joined_port *ports = NEW_ARRAY(family->memory, joined_port, port_count(family));
    for (int port = 0, position = 0; port < port_count(family); port++) {
        ir_type type = port_type(family, family->variants.at[0].module, port);
        int64_t *dims = NEW_ARRAY(family->memory, int64_t, type.rank);
        int64_t *sizes = NEW_ARRAY(family->memory, int64_t, type.rank);
        for (int d = 0; d < type.rank; d++) {
            EACH (v, family->variants)
                dims[d] = max_i64(dims[d],
                                  port_type(family, family->variants.at[v].module, port).dims[d]);
            int holder = column_of_size(family, position++, dims[d]);
            sizes[d] = holder < 0 ? -1 : family->own_count + holder;
            if (holder >= 0) ports[port].sizes = (ir_ints){type.rank, sizes};
        }
        ports[port].type = (ir_type){type.dtype, type.rank, dims};
    }
    return ports;
}

/* Cuts or lengthens each axis at its end. */
static ir_value *resized(ir_builder *b, ir_value *x, ir_type type) {
    for (int d = 0; d < type.rank; d++) {
        int64_t growth = type.dims[d] - x->type.dims[d];
        if (growth < 0) x = ir_slice_along(b, x, d, 0, type.dims[d]);
        if (growth > 0)
            x = ir_pad_along(b, x, ir_fill_int(b, (ir_type){.dtype = type.dtype}, 0), d, 0, growth);
    }
    return x;
}

static ir_values inline_variant(const size_family *family, ir_builder *b, const variant *own,
                                const joined_port *ports) {
    ir_values given = ir_parameters(b->module->main), wanted = ir_parameters(own->module->main);
    ir_value **arguments = NEW_ARRAY(family->memory, ir_value *, wanted.count);
    EACH (i, wanted) {
        int extra = i - family->own_count;
        arguments[i] = extra < 0 ? resized(b, given.at[i], wanted.at[i]->type)
                                 : given.at[family->own_count + own->columns[extra]];
    }
    ir_rewriter copier = {b,
                          .map = NEW_ARRAY(family->memory, ir_value *, own->module->value_count)};
    ir_values made =
        ir_rewrite_inline(&copier, own->module->main, (ir_values){wanted.count, arguments});
    ir_value **results = NEW_ARRAY(family->memory, ir_value *, made.count);
    EACH (i, made) results[i] = resized(b, made.at[i], ports[family->own_count + i].type);
    return (ir_values){made.count, results};
}

static ir_values choose_variant(const size_family *family, ir_builder *b, ir_value *choice,
                                const joined_port *ports) {
    int count = family->variants.count;
    if (count == 1) return inline_variant(family, b, family->variants.at, ports);
    ir_region **regions = NEW_ARRAY(family->memory, ir_region *, count);
    EACH (v, family->variants) {
        ir_begin_region(b);
        regions[v] = ir_end_region(b, inline_variant(family, b, &family->variants.at[v], ports));
    }
    return ir_build(b, &(ir_request){IR_CASE, IR_VALUES(choice), .region_count = count,
                                     .regions = regions})
        ->results;
}

static ir_module *join_variants(size_family *family) {
    const joined_port *ports = join_ports(family);
    int choice = family->own_count + column_of_variants(family);
    EACH (v, family->variants) add_columns_of_variant(family, v);
    ir_module first = *family->variants.at[0].module;
    first.memory = family->memory;
    ir_builder b = ir_begin_module_like(&first);
    for (int i = 0; i < family->own_count; i++) ir_parameter(&b, ports[i].type);
    EACH (i, family->columns) ir_parameter(&b, family->columns.at[i].type);
    ir_values results = choose_variant(family, &b, b.module->main->parameters.at[choice], ports);
    ir_module *module = ir_end_module(&b, results);
    for (int i = 0; i < family->own_count; i++) {
        module->arguments[i] = first.arguments[i];
        module->arguments[i].sizes = ports[i].sizes;
    }
    EACH (i, results) {
        module->results[i] = first.results[i];
        module->results[i].sizes = ports[family->own_count + i].sizes;
    }
    return module;
}

/* What a case leaves open is not read, but has the column's size all the same. */
joined_family family_join(size_family *family) {
    ir_module *module = join_variants(family);
    int count = family->columns.count;
    int64_t *offsets = NEW_ARRAY(family->memory, int64_t, family->case_count *count);
    EACH (i, family->columns) {
        const int64_t *own = family->columns.at[i].offsets, *any = own;
        while (*any == NO_VALUE) any++;
        for (int64_t c = 0; c < family->case_count; c++) {
            bool is_open = family->cases[c].offsets && own[c] == NO_VALUE;
            offsets[c * count + i] = is_open ? *any : own[c];
        }
    }
    return (joined_family){module, count, offsets, family->values.data,
                           (int64_t)family->values.size};
}
