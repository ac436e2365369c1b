/* Pins random runs of a program's nodes to the host, and puts random values in its memory. */
#include "ir/rewrite.h"
#include "support/hash.h"
#include "tests/random/program.h"

typedef struct {
    uint64_t state;
    bool is_pinning;
} placer;

static bool one_in(placer *random, uint64_t count) {
    random->state = hash_bytes(&random->state, sizeof random->state).low;
    return random->state % count == 0;
}

static bool place_node(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                       ir_value **results) {
    placer *random = rewriter->user;
    if (one_in(random, random->is_pinning ? 3 : 8)) random->is_pinning = !random->is_pinning;
    rewriter->builder->location.on_host = random->is_pinning;
    if (ir_class_of(node) != CLASS_CONTROL) rewriter->rule = NULL; /* its regions are scalar */
    ir_values built = ir_rewrite_node(rewriter, node, operands)->results;
    rewriter->rule = place_node;
    EACH (i, built) {
        results[i] = built.at[i];
        if (one_in(random, 5)) results[i] = ir_unary(rewriter->builder, IR_TO_HOST, results[i]);
        if (one_in(random, 6)) results[i] = ir_unary(rewriter->builder, IR_TO_DEVICE, results[i]);
    }
    return true;
}

static void place_ports(placer *random, ir_port *ports, int count) {
    for (int i = 0; i < count; i++)
        if (one_in(random, 2))
            ports[i].memory = one_in(random, 3) ? IR_DEVICE_MEMORY : IR_HOST_MEMORY;
}

ir_module *add_random_placements(const ir_module *source, uint64_t seed) {
    placer random = {seed};
    ir_module *module = ir_rewrite(source, place_node, &random);
    place_ports(&random, module->arguments, module->main->parameters.count);
    place_ports(&random, module->results, module->main->results.count);
    return module;
}
