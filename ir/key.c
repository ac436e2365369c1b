/* Keys of nodes, and the hash of a module. Every list is written after its length, so that no two
 * structures give the same bytes. */
#include "ir/key.h"

#include "ir/passes.h"

#include <limits.h>

enum { LONGEST_PLAIN_DATA = 32 }; /* longer data is hashed */

/* Values at `depth` or deeper are inside the node being keyed, and are numbered from the first. */
typedef struct {
    text *key;
    int depth, first_id;
} writer;

static void put_int(writer *out, int number) {
    text_append(out->key, &number, sizeof number);
}

static void put_ints(writer *out, ir_ints list) {
    put_int(out, list.count);
    text_append(out->key, list.at, (size_t)list.count * sizeof *list.at);
}

static void put_type(writer *out, ir_type type) {
    put_int(out, (int)type.dtype);
    put_ints(out, ir_shape(type));
}

static void put_uses(writer *out, ir_values values) {
    put_int(out, values.count);
    EACH (i, values) {
        const ir_value *value = values.at[i];
        put_int(out, value->region->depth < out->depth ? value->id : ~(value->id - out->first_id));
    }
}

static void put_definitions(writer *out, ir_values values) {
    put_int(out, values.count);
    EACH (i, values) {
        const ir_value *value = values.at[i];
        if (value->region->depth >= out->depth) {
            if (out->first_id < 0) out->first_id = value->id;
            put_int(out, value->id - out->first_id);
        }
        put_type(out, value->type);
        ir_sharding_key(out->key, value->sharding);
    }
}

static void put_data(writer *out, const void *data, size_t size) {
    text_append(out->key, &size, sizeof size);
    if (size <= LONGEST_PLAIN_DATA) {
        text_append(out->key, data, size);
    } else {
        hash128 hash = hash_bytes(data, size);
        text_append(out->key, &hash, sizeof hash);
    }
}

static void put_region(writer *out, const ir_region *region);

static void put_node(writer *out, const ir_node *node) {
    put_int(out, (int)node->op + (node->location.on_host ? IR_OP_COUNT : 0));
    put_uses(out, node->operands);
    for (int i = 0; i < ir_ops[node->op].attrs; i++) put_ints(out, node->attrs[i]);
    put_data(out, node->data, node->data_size);
    ir_spmd_key(out->key, node->spmd, node->operands.count, node->results.count);
    put_int(out, node->region_count);
    for (int i = 0; i < node->region_count; i++) put_region(out, node->regions[i]);
    put_definitions(out, node->results);
}

static void put_region(writer *out, const ir_region *region) {
    put_definitions(out, ir_parameters(region));
    put_int(out, region->nodes.count);
    EACH (i, region->nodes) put_node(out, region->nodes.at[i]);
    put_uses(out, region->results);
}

void ir_node_key(text *key, const ir_node *node) {
    put_node(&(writer){key, node->region_count ? node->regions[0]->depth : INT_MAX, -1}, node);
}

static void put_ports(writer *out, const ir_port *ports, int count) {
    for (int i = 0; i < count; i++) {
        put_int(out, ports[i].donated);
        put_int(out, ports[i].is_constant);
        put_int(out, (int)ports[i].memory);
        put_type(out, ports[i].global_type);
        ir_sharding_key(out->key, ports[i].sharding);
        put_ints(out, ports[i].sizes);
    }
}

hash128 ir_hash(const ir_module *module) {
    text key = {.memory = arena_child(module->memory)};
    writer out = {&key, 0, -1};
    put_region(&out, module->main);
    put_ports(&out, module->arguments, module->main->parameters.count);
    put_ports(&out, module->results, module->main->results.count);
    put_ints(&out, IR_INTS(module->partitions, module->meshes.count));
    EACH (i, module->meshes) ir_mesh_key(&key, module->meshes.at[i]);
    hash128 hash = hash_bytes(key.data, key.size);
    arena_release(key.memory);
    return hash;
}
