/* A node's addresses are fixed, while a swap gives two buffers each other's. So the recording
 * follows swaps as the walker would, and wherever paths meet it moves buffers back to where they
 * were, by exchanging their contents. That is safe at the end of the loop or branch that swapped
 * them, since the planner keeps the memory of all partners until then. */
#include "runtime/cuda/record.h"

#include "support/integer.h"

#include <string.h>

enum {
    /* In about the 10 microseconds of a wait by the host, a GPU of 2 TB/s reads and writes two
     * buffers of this size. An estimate. */
    MOST_EXCHANGED_BYTES = 4 << 20,
    EXCHANGE_THREADS = 256,
    EXCHANGED_BY_A_THREAD = 8, /* bytes. The planner rounds buffers up to more than that */
};

typedef struct {
    arena *memory;
    const gpu_program *loaded;
    const walker *run;
    const program_step *whole;
    chain *into;
    int64_t nodes, trips;
    int conditions; /* how many are around the step at hand */
    int *places;    /* for each buffer, the one whose address in `run` it has by now */
} recorder;

static void must(wf_status status) {
    if (status) error_raise_last();
}

static int buffer_at(const recorder *r, program_span buffers, int index) {
    return (int)r->run->compiled->numbers.at[buffers.first + index];
}

static void *address_of(const recorder *r, int buffer) {
    return r->run->addresses[r->places[buffer]];
}

static const int *note_places(const recorder *r) {
    return COPY_ARRAY(r->memory, int, r->places, r->run->compiled->buffers.count);
}

static bool has_moved(const recorder *r, const int *noted) {
    return memcmp(r->places, noted, (size_t)r->run->compiled->buffers.count * sizeof *noted) != 0;
}

static void swap_places(recorder *r, int a, int b) {
    int place = r->places[a];
    r->places[a] = r->places[b];
    r->places[b] = place;
}

static int64_t exchange(recorder *r, int a, int b) {
    const program_buffer *buffers = r->run->compiled->buffers.at;
    int64_t bytes = min_i64(buffers[a].bytes, buffers[b].bytes);
    void *first = address_of(r, a), *second = address_of(r, b);
    kernel_launch launch = {
        r->loaded->owner->control.exchange,
        (int)ceil_divide(bytes, (int64_t)EXCHANGE_THREADS * EXCHANGED_BY_A_THREAD),
        EXCHANGE_THREADS};
    must(chain_add_kernel(r->into, launch, (void *[]){&first, &second, &bytes}));
    swap_places(r, a, b);
    return bytes;
}

/* Gives how many bytes that exchanges. */
static int64_t move_back(recorder *r, const int *noted) {
    int64_t bytes = 0;
    EACH (i, r->run->compiled->buffers) {
        int holder = i;
        while (r->places[holder] != noted[i]) holder++;
        if (holder != i) bytes += exchange(r, i, holder);
    }
    return bytes;
}

/* For what may be done at every trip. */
static void move_little_back(recorder *r, const int *noted) {
    if (move_back(r, noted) > MOST_EXCHANGED_BYTES)
        error_raise(WF_ERROR_UNSUPPORTED, "a graph would have to move its large arrays");
}

static void record_step(recorder *r, const program_step *step);

/* Gives the step after it. */
static const program_step *record_block(recorder *r, const program_step *block) {
    const program_step *steps = r->run->compiled->steps.at;
    for (const program_step *step = block + 1; step < steps + block->end; step = steps + step->end)
        record_step(r, step);
    return steps + block->end;
}

static void record_command(recorder *r, const program_step *step) {
    if (step->kind == STEP_COPY && !step->copied_bytes) return;
    program_span lists[] = {step->buffers, parameters_of(r->run->compiled, step)};
    void **addresses = NEW_ARRAY(r->memory, void *, lists[0].count + lists[1].count);
    for (int list = 0, at = 0; list < COUNT_OF(lists); list++)
        EACH (i, lists[list]) addresses[at++] = address_of(r, buffer_at(r, lists[list], i));
    must(chain_add_step(r->into, r->loaded, step, addresses));
    r->nodes++;
}

/* To the value of the step's buffer, or to `last` if that is less. */
static void set_condition(recorder *r, CUgraphConditionalHandle condition, const program_step *step,
                          int last) {
    const gpu *owner = r->loaded->owner;
    CUfunction setter =
        step->kind == STEP_CASE ? owner->control.set_from_index : owner->control.set_from_bool;
    void *from = address_of(r, buffer_at(r, step->buffers, 0));
    must(chain_add_kernel(r->into, (kernel_launch){setter, 1, 1},
                          (void *[]){&condition, &from, &last}));
    r->nodes++;
}

typedef struct {
    CUgraphConditionalHandle condition;
    CUgraph *bodies;
    chain *outer, body;
} conditional;

/* Adds a node that the step's buffer decides. Its bodies are recorded until end_conditional. */
static conditional begin_conditional(recorder *r, const program_step *step, unsigned type,
                                     int body_count) {
    const gpu *owner = r->loaded->owner;
    conditional node = {.outer = r->into};
    must(DRIVER(cuGraphConditionalHandleCreate, &node.condition, r->into->graph, owner->context, 0,
                0));
    set_condition(r, node.condition, step, step->kind == STEP_CASE ? body_count - 1 : 1);
    must(chain_add_conditional(r->into, owner, type, node.condition, body_count, &node.bodies));
    r->conditions++;
    return node;
}

static void begin_body(recorder *r, conditional *node, int index) {
    node->body = (chain){node->bodies[index]};
    r->into = &node->body;
}

static void end_conditional(recorder *r, const conditional *node) {
    r->into = node->outer;
    r->conditions--;
}

static void record_case(recorder *r, const program_step *step) {
    const program_step *steps = r->run->compiled->steps.at, *block = step + 1;
    int count = 0;
    for (int i = (int)(block - steps); i < step->end; i = steps[i].end) count++;
    const int *before = note_places(r);
    conditional node = begin_conditional(r, step, CU_GRAPH_COND_TYPE_SWITCH, count);
    for (int i = 0; i < count; i++) {
        begin_body(r, &node, i);
        block = record_block(r, block);
        move_little_back(r, before);
    }
    end_conditional(r, &node);
}

/* A second trip undoes the swaps of the first, so only a loop that ends between the two has to move
 * anything. */
static void record_second_trip(recorder *r, const program_step *step, const program_step *body,
                               const int *before) {
    conditional node = begin_conditional(r, step, CU_GRAPH_COND_TYPE_SWITCH, 2);
    int *between = COPY_ARRAY(r->memory, int, r->places, r->run->compiled->buffers.count);
    begin_body(r, &node, false);
    move_back(r, before);
    r->places = between;
    begin_body(r, &node, true);
    record_block(r, body);
    record_block(r, step + 1);
    move_little_back(r, before);
    end_conditional(r, &node);
}

static void record_while(recorder *r, const program_step *step) {
    const int *before = note_places(r);
    const program_step *test = step + 1;
    r->conditions++; /* so that the first test leaves buffers where they were, as the others do */
    const program_step *body = record_block(r, test);
    r->conditions--;
    conditional node = begin_conditional(r, step, CU_GRAPH_COND_TYPE_WHILE, 1);
    begin_body(r, &node, 0);
    record_block(r, body);
    record_block(r, test);
    if (has_moved(r, before)) record_second_trip(r, step, body, before);
    set_condition(r, node.condition, step, 1);
    end_conditional(r, &node);
}

static void record_repeat(recorder *r, const program_step *step) {
    const int *before = r->conditions ? note_places(r) : NULL;
    for (int64_t trip = 0; trip < step->trips; trip++) record_block(r, step + 1);
    if (before) move_little_back(r, before);
}

static void record_step(recorder *r, const program_step *step) {
    switch (step->kind) {
    case STEP_SWAP:
        swap_places(r, buffer_at(r, step->buffers, 0), buffer_at(r, step->buffers, 1));
        break;
    case STEP_REPEAT: record_repeat(r, step); break;
    case STEP_WHILE: record_while(r, step); break;
    case STEP_CASE: record_case(r, step); break;
    default: record_command(r, step);
    }
}

/* Enough trips, and then as many more as bring every buffer back by itself. */
static void record_some_trips(recorder *r, const program_step *step) {
    const int *before = note_places(r);
    for (r->trips = 0; r->nodes < ENOUGH_FROM_LOOPS || has_moved(r, before); r->trips++) {
        if (r->trips == step->trips || r->nodes > MOST_NODES)
            error_raise(WF_ERROR_UNSUPPORTED, "its arrays take too long to return to their places");
        record_block(r, step + 1);
    }
}

static void record_whole(arena *memory, void *data) {
    recorder *r = data;
    r->memory = memory;
    r->places = NEW_ARRAY(memory, int, r->run->compiled->buffers.count);
    EACH (i, r->run->compiled->buffers) r->places[i] = i;
    if (r->whole->kind == STEP_REPEAT)
        record_some_trips(r, r->whole);
    else
        record_step(r, r->whole);
}

static wf_status fill(chain *graph, void *data) {
    ((recorder *)data)->into = graph;
    return with_arena(record_whole, data);
}

CUgraphExec record_control(const gpu_program *loaded, const walker *run, const program_step *step,
                           int64_t *trips) {
    recorder r = {.loaded = loaded, .run = run, .whole = step, .trips = 1};
    CUgraphExec graph = graph_make(fill, &r);
    *trips = r.trips;
    return graph;
}
