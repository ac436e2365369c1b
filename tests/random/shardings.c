/* Random meshes and shardings for a random program, and running it on simulated devices. */
#include "ir/rewrite.h"
#include "tests/random/generator.h"
#include "tests/random/program.h"
#include "tests/shard/simulate.h"

enum { MOST_MESHES = 3, MOST_AXES = 3 };

typedef struct {
    generator random;
    int mesh_count, constraint_percent;
    const ir_mesh *meshes[MOST_MESHES];
} annotator;

static int64_t random_divisor(generator *random, int64_t number) {
    int64_t divisor = between(random, 1, number);
    while (number % divisor) divisor--;
    return divisor;
}

static const ir_mesh *random_mesh(generator *random, int size, int number) {
    static const char *const names[MOST_AXES] = {"a", "b", "c"};
    int64_t sizes[MOST_AXES], left = size;
    int count = 1 + below(random, MOST_AXES);
    for (int i = 0; i < count; i++)
        left /= sizes[i] = i + 1 < count ? random_divisor(random, left) : left;
    ir_dims order = random_permutation(random, size);
    return ir_mesh_create(random->memory, arena_format(random->memory, "mesh%d", number), names,
                          (ir_ints){count, sizes}, chance(random, 20) ? order.at : NULL);
}

/* Sizes are ignored, so most dimensions are cut unevenly and some shards are empty. */
static const ir_sharding *random_sharding(annotator *notes, int rank) {
    generator *random = &notes->random;
    const ir_mesh *mesh = notes->meshes[below(random, notes->mesh_count)];
    ir_dim_sharding *dims = NEW_ARRAY(random->memory, ir_dim_sharding, rank);
    for (int d = 0; d < rank; d++) {
        dims[d].axes.at = NEW_ARRAY(random->memory, ir_axis, MOST_AXES);
        dims[d].open = chance(random, 15);
        dims[d].priority = dims[d].open && chance(random, 20);
    }
    ir_dims order = random_permutation(random, mesh->axis_count);
    for (int i = 0; rank && i < order.count; i++) {
        if (chance(random, 20)) continue;
        ir_axis axis = ir_whole_axis(mesh, (int)order.at[i]);
        int64_t part = random_divisor(random, axis.size);
        if (part > 1 && chance(random, 15))
            axis = (ir_axis){axis.axis, random_divisor(random, axis.size / part), part};
        ir_axes *axes = &dims[below(random, rank)].axes;
        ((ir_axis *)axes->at)[axes->count++] = axis;
    }
    ir_sharding sharding = {mesh, rank, dims, {0}};
    return COPY_ARRAY(random->memory, ir_sharding, &sharding, 1);
}

static ir_spmd *spmd_with(arena *memory, const ir_sharding *sharding) {
    const ir_sharding **list = COPY_ARRAY(memory, const ir_sharding *, &sharding, 1);
    ir_spmd spmd = {sharding->mesh, .result_shardings = list};
    return COPY_ARRAY(memory, ir_spmd, &spmd, 1);
}

static ir_value *rotated(ir_builder *builder, const ir_spmd *along, ir_value *x, int64_t steps) {
    int64_t size = ir_group_size(along), pairs[2 * WF_MAX_RANK];
    for (int64_t i = 0; i < 2 * size; i++) pairs[i] = (i / 2 + i % 2 * steps) % size;
    ir_request request = {IR_PERMUTE, IR_VALUES(x), &(ir_ints){(int)(2 * size), pairs},
                          .spmd = along};
    return ir_build(builder, &request)->results.at[0];
}

/* Sends the value round a ring and back, in a region that is manual over one axis alone. */
static ir_value *through_manual_region(annotator *notes, ir_builder *builder, ir_value *x) {
    generator *random = &notes->random;
    const ir_mesh *mesh = notes->meshes[0];
    ir_axis axis = ir_whole_axis(mesh, below(random, mesh->axis_count));
    ir_axes manual = {1, COPY_ARRAY(random->memory, ir_axis, &axis, 1)};
    ir_dim_sharding *dims = NEW_ARRAY(random->memory, ir_dim_sharding, x->type.rank);
    ir_dims block = ir_dims_of(ir_shape(x->type));
    int cut = below(random, block.count);
    EACH (d, block) dims[d].open = true;
    if (block.at[cut] % axis.size == 0) {
        dims[cut].axes = manual;
        block.at[cut] /= axis.size;
    }
    ir_sharding sharding = {mesh, block.count, dims, {0}};
    ir_spmd *edges =
        spmd_with(random->memory, COPY_ARRAY(random->memory, ir_sharding, &sharding, 1));
    edges->operand_shardings = edges->result_shardings;
    edges->axes = manual;
    ir_spmd *along = NEW(random->memory, ir_spmd);
    *along = (ir_spmd){.mesh = mesh, .axes = manual};
    ir_begin_region(builder);
    ir_value *inner = ir_parameter(builder, ir_tensor(x->type.dtype, VIEW(block)));
    inner = rotated(builder, along, rotated(builder, along, inner, 1), axis.size - 1);
    ir_region *body = ir_end_region(builder, IR_VALUES(inner));
    ir_request request = {IR_MANUAL, IR_VALUES(x), NULL, 1, &body, 1, &x->type, .spmd = edges};
    return ir_build(builder, &request)->results.at[0];
}

static bool constrain_some(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                           ir_value **results) {
    annotator *notes = rewriter->user;
    ir_node *copy = ir_rewrite_node(rewriter, node, operands);
    EACH (i, copy->results) {
        ir_value *x = results[i] = copy->results.at[i];
        if (!x->type.rank || !chance(&notes->random, notes->constraint_percent)) continue;
        if (chance(&notes->random, 10)) {
            results[i] = through_manual_region(notes, rewriter->builder, x);
            continue;
        }
        ir_spmd *spmd = spmd_with(notes->random.memory, random_sharding(notes, x->type.rank));
        spmd->stops_forward = chance(&notes->random, 5);
        spmd->stops_backward = chance(&notes->random, 5);
        ir_request request = {IR_CONSTRAINT, IR_VALUES(x), .spmd = spmd};
        results[i] = ir_build(rewriter->builder, &request)->results.at[0];
    }
    return true;
}

ir_module *add_random_shardings(const ir_module *source, uint64_t seed) {
    annotator notes = {.random = {.memory = source->memory, .state = ~seed}};
    generator *random = &notes.random;
    int size = ONE_OF(random, int, 1, 2, 2, 3, 4, 4, 6, 6, 8, 8, MOST_RANDOM_DEVICES);
    notes.mesh_count = ONE_OF(random, int, 1, 1, 2, MOST_MESHES);
    notes.constraint_percent = ONE_OF(random, int, 0, 5, 20, 50);
    for (int i = 0; i < notes.mesh_count; i++) notes.meshes[i] = random_mesh(random, size, i);
    ir_module *module = ir_rewrite(source, constrain_some, &notes);
    const ir_region *main = module->main;
    EACH (i, main->parameters)
        if (chance(random, 85))
            module->arguments[i].sharding =
                random_sharding(&notes, main->parameters.at[i]->type.rank);
    EACH (i, main->results)
        if (!i || chance(random, 50))
            module->results[i].sharding = random_sharding(&notes, main->results.at[i]->type.rank);
    for (int i = 0; i < notes.mesh_count; i++)
        PUSH(source->memory, module->meshes, notes.meshes[i]);
    return module;
}

void run_partitioned(const ir_module *module, const void *const *arguments, void *const *results) {
    simulate(partition_verified(module, false), arguments, results);
}
