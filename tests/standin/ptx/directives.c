/* Reads a module: its header, its variables, and its kernels with their scopes and labels. */
#include "driver/memory.h"
#include "ptx/reader.h"
#include "ptx/shadow.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { MOST_REGISTERS = 1 << 22, MOST_SCOPES = 64, MOST_ALIGNMENT = 1024 };

static void read_header(reader *r) {
    reader_expect(r, ".version");
    token number = reader_take(r);
    if (number.length != 3 || number.start[1] != '.') reader_fail(r, "expected a version");
    int version = r->version = (number.start[0] - '0') * 10 + number.start[2] - '0';
    if (version > r->target.newest_version) {
        r->failure = CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
        reader_fail(r, "unsupported .version %.*s; the current version is %d.%d", SHOW(number),
                    r->target.newest_version / 10, r->target.newest_version % 10);
    }
    reader_expect(r, ".target");
    token name = reader_name(r);
    if (strncmp(name.start, "sm_", 3) == 0) r->capability = (int)strtol(name.start + 3, NULL, 10);
    if (r->capability < 75) reader_fail(r, "the target '%.*s' is not supported", SHOW(name));
    if (version < (r->capability >= 89 ? 78 : r->capability >= 80 ? 70 : 63))
        reader_fail(r, "PTX %.*s has no target %.*s", SHOW(number), SHOW(name));
    if (r->capability > r->target.capability)
        reader_fail(r, "the target %.*s is newer than the device, sm_%d", SHOW(name),
                    r->target.capability);
    reader_expect(r, ".address_size");
    reader_expect(r, "64");
}

static const ptx_type *read_type(reader *r) {
    token t = reader_take(r);
    const ptx_type *type = *t.start == '.' ? ptx_find_type(t.start + 1, t.length - 1) : NULL;
    if (!type) reader_fail(r, "expected a type, found '%.*s'", SHOW(t));
    return type;
}

static size_t read_size(reader *r, uint64_t most) {
    uint64_t size = reader_integer(r);
    if (size < 1 || size > most) reader_fail(r, "a size is out of range");
    return size;
}

static void read_registers(reader *r) {
    const ptx_type *type = read_type(r);
    do {
        symbol s = {reader_name(r), type, .slot = (uint32_t)r->kernel->slots.count};
        if (reader_accept(r, "<")) {
            s.range = (uint32_t)read_size(r, MOST_REGISTERS);
            reader_expect(r, ">");
        }
        for (uint32_t i = 0; i == 0 || i < s.range; i++)
            APPEND(r->kernel->slots, STANDIN_POISON & low_bits(type->bits));
        APPEND(r->symbols, s);
    } while (reader_accept(r, ","));
    reader_expect(r, ";");
}

/* What is not given a value is zero. */
static void read_initial_value(reader *r, symbol *s, const ptx_type *type) {
    if ((r->failure = memory_allocate(r->target.device, s->bytes, &s->address)))
        reader_fail(r, "no room for '%.*s'", SHOW(s->name));
    APPEND(r->module->variables, s->address);
    uint8_t *data = memset(standin_resolve(r->target.device, s->address, s->bytes), 0, s->bytes);
    if (!reader_accept(r, "=")) return;
    bool is_list = reader_accept(r, "{");
    size_t offset = 0, step = (size_t)type->bits / 8;
    do {
        if (offset == s->bytes) reader_fail(r, "'%.*s' has too many values", SHOW(s->name));
        uint64_t value = reader_literal(r, type);
        memcpy(data + offset, &value, step);
        offset += step;
    } while (is_list && reader_accept(r, ","));
    if (is_list) reader_expect(r, "}");
}

static void read_variable(reader *r, ptx_space space) {
    size_t alignment = reader_accept(r, ".align") ? read_size(r, MOST_ALIGNMENT) : 0;
    const ptx_type *type = read_type(r);
    if (type->class == TYPE_PREDICATE) reader_fail(r, "a predicate must be a register");
    /* What a pointer points at is only a hint. */
    if (space == SPACE_PARAMETER && reader_accept(r, ".ptr")) {
        reader_accept(r, ".global");
        if (reader_accept(r, ".align")) reader_integer(r);
    }
    symbol s = {reader_name(r), .space = space, .bytes = (size_t)type->bits / 8};
    s.alignment = alignment ? alignment : s.bytes;
    if (reader_accept(r, "[")) {
        s.bytes *= read_size(r, UINT32_MAX);
        reader_expect(r, "]");
    }
    if (space == SPACE_GLOBAL) read_initial_value(r, &s, type);
    if (space == SPACE_LOCAL) s.address = place_variable(&r->kernel->local_bytes, &s);
    if (space == SPACE_PARAMETER) {
        s.address = place_variable(&r->kernel->parameter_bytes, &s);
        APPEND(r->kernel->parameters, (ptx_parameter){s.address, s.bytes});
    } else {
        reader_expect(r, ";");
    }
    APPEND(r->symbols, s);
}

/* After ".extern". All such arrays start at one address, and the launch gives their size. */
static void read_dynamic_shared(reader *r) {
    reader_expect(r, ".shared");
    size_t alignment = reader_accept(r, ".align") ? read_size(r, MOST_ALIGNMENT) : 0;
    const ptx_type *type = read_type(r);
    symbol s = {reader_name(r), .space = SPACE_SHARED};
    s.alignment = alignment ? alignment : (size_t)type->bits / 8;
    reader_expect(r, "[");
    reader_expect(r, "]");
    reader_expect(r, ";");
    APPEND(r->symbols, s);
}

static void place_dynamic_shared(reader *r) {
    if (!r->dynamic_addresses.count) return;
    symbol all = {.alignment = r->dynamic_alignment};
    size_t start = place_variable(&r->kernel->shared_bytes, &all);
    for (size_t i = 0; i < r->dynamic_addresses.count; i++)
        r->kernel->slots.items[r->dynamic_addresses.items[i]] += start;
    r->dynamic_addresses.count = r->dynamic_alignment = 0;
}

static void read_statement(reader *r) {
    ptx_instruction instruction = {.guard = SLOT_ZERO, .skip_on = 1, .line = r->line};
    if (reader_accept(r, "@")) {
        instruction.skip_on = reader_accept(r, "!");
        instruction.guard = read_predicate(r);
    }
    token name = reader_name(r);
    if (reader_accept(r, ":"))
        APPEND(r->labels, (label){name, r->kernel->code.count});
    else
        read_instruction(r, name, instruction);
}

static void read_scope(reader *r, int depth) {
    if (depth > MOST_SCOPES) reader_fail(r, "scopes are nested too deep");
    size_t outer_symbols = r->symbols.count;
    reader_expect(r, "{");
    while (!reader_accept(r, "}")) {
        if (token_is(r->next, "{")) {
            read_scope(r, depth + 1);
        } else if (reader_accept(r, ".reg")) {
            read_registers(r);
        } else if (reader_accept(r, ".shared")) {
            read_variable(r, SPACE_SHARED);
        } else if (reader_accept(r, ".local")) {
            read_variable(r, SPACE_LOCAL);
        } else if (reader_accept(r, ".pragma")) {
            reader_take(r);
            reader_expect(r, ";");
        } else {
            read_statement(r);
        }
    }
    r->symbols.count = outer_symbols;
}

static int compare_labels(const void *left, const void *right) {
    token a = ((const label *)left)->name, b = ((const label *)right)->name;
    if (a.length != b.length) return a.length < b.length ? -1 : 1;
    return memcmp(a.start, b.start, a.length);
}

static void resolve_branches(reader *r) {
    label *labels = r->labels.items;
    size_t count = r->labels.count;
    if (count) qsort(labels, count, sizeof *labels, compare_labels);
    for (size_t i = 1; i < count; i++)
        if (compare_labels(&labels[i - 1], &labels[i]) == 0)
            reader_fail(r, "the label '%.*s' is defined twice", SHOW(labels[i].name));
    for (size_t i = 0; i < r->branches.count; i++) {
        const label *branch = &r->branches.items[i];
        const label *target =
            count ? bsearch(branch, labels, count, sizeof *labels, compare_labels) : NULL;
        if (!target) reader_fail(r, "there is no label '%.*s'", SHOW(branch->name));
        r->kernel->code.items[branch->instruction].offset = (int64_t)target->instruction;
    }
    r->labels.count = r->branches.count = 0;
}

/* Gives their product. */
static uint64_t read_block_sizes(reader *r, uint32_t sizes[3]) {
    for (int axis = 0; axis < 3; axis++)
        sizes[axis] = !axis || reader_accept(r, ",") ? (uint32_t)read_size(r, PTX_MOST_THREADS) : 1;
    return (uint64_t)sizes[0] * sizes[1] * sizes[2];
}

static void read_tuning(reader *r) {
    for (uint32_t sizes[3];;) {
        if (reader_accept(r, ".maxntid"))
            r->kernel->most_threads = read_block_sizes(r, sizes);
        else if (reader_accept(r, ".reqntid"))
            read_block_sizes(r, r->kernel->required_block);
        else if (reader_accept(r, ".minnctapersm") || reader_accept(r, ".maxnreg"))
            reader_integer(r);
        else
            return;
    }
}

static void check_room(reader *r, const char *what, size_t bytes, size_t most) {
    if (bytes > most)
        reader_fail(r, "'%s' uses too much %s (%zu bytes, %zu at most)", r->kernel->name, what,
                    bytes, most);
}

static void read_kernel(reader *r) {
    token name = reader_name(r);
    for (size_t i = 0; i < r->module->kernels.count; i++)
        if (token_is(name, r->module->kernels.items[i].name))
            reader_fail(r, "'%.*s' is defined twice", SHOW(name));
    char *copy = memcpy(allocate(name.length + 1), name.start, name.length);
    APPEND(r->module->kernels, (ptx_kernel){copy, .capability = r->capability});
    ptx_kernel *kernel = r->kernel = &r->module->kernels.items[r->module->kernels.count - 1];
    for (int i = 0; i < SLOT_FIRST_FREE; i++) APPEND(kernel->slots, 0);
    memset(r->recent_constants, 0, sizeof r->recent_constants);

    size_t outer_symbols = r->symbols.count;
    reader_expect(r, "(");
    while (!reader_accept(r, ")")) {
        if (kernel->parameters.count) reader_expect(r, ",");
        reader_expect(r, ".param");
        read_variable(r, SPACE_PARAMETER);
    }
    read_tuning(r);
    read_scope(r, 0);
    r->symbols.count = outer_symbols;
    APPEND(kernel->code, (ptx_instruction){.skip_on = 1, .action = DO_EXIT, .line = r->line});
    resolve_branches(r);
    place_dynamic_shared(r);
    check_room(r, "parameter space", kernel->parameter_bytes, PTX_MOST_PARAMETER_BYTES);
    check_room(r, "shared data", kernel->shared_bytes, PTX_MOST_SHARED_BYTES);
    if (kernel->code.count > MOST_INSTRUCTIONS) reader_fail(r, "'%s' is too long", kernel->name);
    check_room(r, "local data", kernel->local_bytes, PTX_MOST_LOCAL_BYTES);
}

static void read_module(reader *r) {
    if (setjmp(r->on_failure)) return;
    reader_take(r);
    read_header(r);
    while (r->next.length) {
        if (!reader_accept(r, ".visible")) reader_accept(r, ".weak");
        if (reader_accept(r, ".entry"))
            read_kernel(r);
        else if (reader_accept(r, ".global") || reader_accept(r, ".const"))
            read_variable(r, SPACE_GLOBAL);
        else if (reader_accept(r, ".shared"))
            read_variable(r, SPACE_SHARED);
        else if (reader_accept(r, ".extern"))
            (reader_accept(r, ".func") ? read_prototype : read_dynamic_shared)(r);
        else
            reader_fail(r, "'%.*s' is not a known directive", SHOW(r->next));
    }
}

CUresult ptx_load(ptx_module *module, const char *text, ptx_target target, char *log,
                  size_t log_size) {
    reader r = {.rest = text, .line = 1, .log_size = log_size, .target = target, .module = module};
    r.log = log;
    read_module(&r);
    free(r.symbols.items);
    free(r.labels.items);
    free(r.branches.items);
    free(r.dynamic_addresses.items);
    if (r.failure) ptx_unload(module);
    return r.failure;
}

void ptx_unload(ptx_module *module) {
    for (size_t i = 0; i < module->kernels.count; i++) {
        ptx_kernel *kernel = &module->kernels.items[i];
        free(kernel->name);
        free(kernel->code.items);
        free(kernel->slots.items);
        free(kernel->parameters.items);
    }
    for (size_t i = 0; i < module->variables.count; i++) memory_free(module->variables.items[i]);
    free(module->kernels.items);
    free(module->variables.items);
    *module = (ptx_module){0};
}
