/* A kernel has room for only so many parameters. One with more buffers is given a table of where
 * they are, which small kernels fill just before it, so that no address comes from the host. */
#include "codegen/gpu/steps/steps.h"

#include "codegen/kernel/copy.h"
#include "support/integer.h"

/* The table is the last parameter. Its items are distances from itself, in units to which every
 * buffer is aligned, which shows that vectors are aligned too. */
enum { DIRECT_BUFFERS = MOST_KERNEL_BUFFERS - 1, UNIT_BYTES = 16 };

static k_value *address_of(kernel *k, int position) {
    k_value *buffer = k_buffer(k, position, false);
    return k_pure(K_ADDRESS, WF_I64, buffer, NULL, NULL, 0);
}

static void add_filling(planner *p, storage *places, storage_list listed, int first) {
    grid_launch filling = {.blocks = 1, .threads = 1};
    kernel *k = k_create(arena_child(p->memory), p->fused->target);
    PUSH(p->memory, filling.buffers, places);
    for (int item = first; item < min_i64(listed.count, first + DIRECT_BUFFERS); item++) {
        k_value *distance = k_sub(address_of(k, filling.buffers.count), address_of(k, 0));
        k_store(k_run(k_buffer(k, 0, false), k_index(k, item), 1),
                k_div(distance, k_index(k, UNIT_BYTES)));
        PUSH(p->memory, filling.buffers, listed.at[item]);
    }
    int step = add_step(p, STEP_LAUNCH, 0, NULL);
    p->out->steps.at[step].name = add_string(p, "addresses");
    give_launch(p, step, k, &filling, "addresses");
}

static bool is_listed(const k_value *value) {
    return value && (value->op == K_BUFFER || value->op == K_CONSTANT_BUFFER) &&
           value->number >= DIRECT_BUFFERS;
}

/* Each use looks its buffer up, or all the addresses would be in registers at once. */
static k_value *look_up_buffers(kernel *k, const k_value *original, k_value **operands,
                                void *data) {
    (void)data;
    k_value *places = k_buffer(k, DIRECT_BUFFERS, false);
    for (int i = 0; i < K_MAX_OPERANDS; i++) {
        if (!is_listed(original->operands[i])) continue;
        k_value *item = k_index(k, original->operands[i]->number - DIRECT_BUFFERS);
        k_value *distance = k_mul(k_load(WF_I64, k_run(places, item, 1)), k_index(k, UNIT_BYTES));
        operands[i] = k_advance(WF_U8, places, distance);
    }
    return is_listed(original) ? places : NULL;
}

static void add_steps_with_table(planner *p, int step) {
    grid_launch given = launch_in_step(p, step);
    storage_list listed = {given.buffers.at + DIRECT_BUFFERS, given.buffers.count - DIRECT_BUFFERS};
    p->time = p->origins.at[step].first_time;
    storage *places = new_storage(p, listed.count * (int64_t)sizeof(int64_t), NULL);
    keep_between(places, p->time, p->origins.at[step].last_time);
    for (int first = 0; first < listed.count; first += DIRECT_BUFFERS)
        add_filling(p, places, listed, first);

    kernel *k = k_copy(arena_child(p->memory), given.body, look_up_buffers, NULL);
    given.buffers.count = DIRECT_BUFFERS;
    PUSH(p->memory, given.buffers, places);
    int added = add_step(p, STEP_LAUNCH, 0, NULL);
    p->out->steps.at[added] = p->out->steps.at[step];
    give_launch(p, added, k, &given, "tabled");
}

void pass_addresses_in_tables(planner *p) {
    step_editor editor = begin_edits(p);
    for (int step = 0; step < editor.old_count; step++) {
        program_span kernels = p->out->steps.at[step].kernels;
        if (!kernels.count) continue;
        if (p->out->kernels.at[kernels.first].buffers.count <= MOST_KERNEL_BUFFERS) continue;
        add_steps_with_table(p, step);
        replace_steps(&editor, step, step + 1);
    }
    end_edits(&editor);
}
