/* Makes a failing program small, by giving up results and by turning values into arguments that
 * hold what the interpreter computed for them. No value changes, so the tolerances stay right. */
#include "ir/passes.h"
#include "ir/query.h"
#include "ir/rewrite.h"
#include "tests/random/program.h"

/* A part of the original program. */
typedef struct {
    const random_program *whole;
    LIST(ir_value *) results;
    const void **given; /* by id: the elements of each value that is to be an argument */
    bool donates;
} selection;

static bool *find_needed(const selection *part) {
    const ir_module *module = part->whole->module;
    bool *needed = NEW_ARRAY(module->memory, bool, module->value_count);
    EACH (i, part->results) needed[part->results.at[i]->id] = true;
    for (int n = module->main->nodes.count; n--;) {
        const ir_node *node = module->main->nodes.at[n];
        bool runs = false;
        EACH (i, node->results)
            runs |= needed[node->results.at[i]->id] && !part->given[node->results.at[i]->id];
        ir_values inputs =
            ir_join_values(module->memory, node->operands, ir_captures(module->memory, node));
        EACH (i, inputs) needed[inputs.at[i]->id] |= runs;
    }
    return needed;
}

typedef struct {
    ir_rewriter rewriter;
    LIST(const void *) arguments;
} extraction;

static void add_arguments(extraction *copy, const selection *part, ir_values values,
                          const bool *needed) {
    EACH (i, values) {
        int id = values.at[i]->id;
        if (!needed[id] || !part->given[id]) continue;
        copy->rewriter.map[id] = ir_parameter(copy->rewriter.builder, values.at[i]->type);
        PUSH(part->whole->module->memory, copy->arguments, part->given[id]);
    }
}

static random_program extract(const selection *part) {
    const ir_module *module = part->whole->module;
    const bool *needed = find_needed(part);
    ir_builder builder = ir_begin_module(module->memory);
    extraction copy = {
        .rewriter = {.builder = &builder,
                     .map = NEW_ARRAY(module->memory, ir_value *, module->value_count)}};
    add_arguments(&copy, part, ir_parameters(module->main), needed);
    EACH (n, module->main->nodes) {
        const ir_node *node = module->main->nodes.at[n];
        bool runs = false;
        EACH (i, node->results)
            runs |= needed[node->results.at[i]->id] && !part->given[node->results.at[i]->id];
        if (runs) ir_rewrite_step(&copy.rewriter, node);
        add_arguments(&copy, part, node->results, needed);
    }
    ir_values results = {part->results.count, part->results.at};
    ir_module *small = ir_end_module(&builder, ir_rewrite_values(&copy.rewriter, results));
    EACH (i, module->main->parameters) {
        const ir_value *kept = copy.rewriter.map[module->main->parameters.at[i]->id];
        if (kept)
            small->arguments[kept->index].donated = part->donates && module->arguments[i].donated;
    }
    small = ir_canonicalize(small);
    error_bound *tolerances = NEW_ARRAY(module->memory, error_bound, small->value_count);
    EACH (i, results)
        tolerances[small->main->results.at[i]->id] = part->whole->tolerances[results.at[i]->id];
    return (random_program){part->whole->seed, small, copy.arguments.at, tolerances};
}

typedef struct {
    selection best;
    LIST(ir_value *) values; /* those that main's nodes give, in order */
    void **elements;         /* of each of them */
    bool (*fails)(const random_program *program, void *user);
    void *user;
} shrinker;

static bool keep_if_failing(shrinker *search, selection part) {
    random_program program = extract(&part);
    if (!search->fails(&program, search->user)) return false;
    search->best = part;
    return true;
}

static void try_an_earlier_result(shrinker *search) {
    const bool *needed = find_needed(&search->best);
    EACH (i, search->values) {
        ir_value *value = search->values.at[i];
        if (!needed[value->id] || ir_class_of(value->node) == CLASS_SOURCE) continue;
        selection part = search->best;
        part.results.count = 1;
        part.results.at = &search->values.at[i];
        if (keep_if_failing(search, part)) return;
    }
}

static void try_fewer_results(shrinker *search) {
    for (int i = search->best.results.count; i-- && search->best.results.count > 1;) {
        selection part = search->best;
        part.results.at =
            COPY_ARRAY(part.whole->module->memory, ir_value *, part.results.at, part.results.count);
        part.results.at[i] = part.results.at[--part.results.count];
        keep_if_failing(search, part);
    }
}

static void try_more_arguments(shrinker *search) {
    for (int i = search->values.count; i--;) {
        const ir_value *value = search->values.at[i];
        if (!find_needed(&search->best)[value->id] || ir_splat_element(value)) continue;
        search->best.given[value->id] = search->elements[i];
        if (!keep_if_failing(search, search->best)) search->best.given[value->id] = NULL;
    }
}

random_program shrink_program(const random_program *program,
                              bool (*fails)(const random_program *program, void *user),
                              void *user) {
    const ir_module *module = program->module;
    arena *memory = module->memory;
    shrinker search = {.fails = fails, .user = user};
    search.best = (selection){program, .donates = true,
                              .given = NEW_ARRAY(memory, const void *, module->value_count)};
    EACH (i, module->main->parameters)
        search.best.given[module->main->parameters.at[i]->id] = program->arguments[i];
    EACH (n, module->main->nodes)
        EACH (i, module->main->nodes.at[n]->results)
            PUSH(memory, search.values, module->main->nodes.at[n]->results.at[i]);

    selection everything = search.best;
    everything.results.at = search.values.at;
    everything.results.count = search.values.count;
    random_program observed = extract(&everything);
    search.elements = interpret_program(observed.module, observed.arguments);

    EACH (i, module->main->results) PUSH(memory, search.best.results, module->main->results.at[i]);
    if (!keep_if_failing(&search, search.best)) return *program;
    try_fewer_results(&search);
    try_an_earlier_result(&search);
    try_more_arguments(&search);
    selection undonated = search.best;
    undonated.donates = false;
    keep_if_failing(&search, undonated);
    return extract(&search.best);
}
