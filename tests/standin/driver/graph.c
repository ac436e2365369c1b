/* Graphs. Only chains are modelled: each node must depend on the one before it. There is no stream
 * capture, since one makes the host program's cuCtxSynchronize fail on any other thread. */
#include "driver/driver.h"

#include <string.h>

enum { CONDITIONS_VERSION = 12030, SWITCH_VERSION = 12080 };

typedef struct graph graph;

typedef struct {
    graph *home;
    CUgraph handle;
    bool has_node;
    uint32_t value;
    uint64_t set_in; /* the number of the run in which a kernel last set it */
} condition;

typedef struct {
    standin_job job;    /* unless it is conditional */
    condition *decider; /* if it is */
    bool is_loop;
    CUgraph *bodies;
    unsigned body_count;
} node;

struct graph {
    graph *root; /* which owns the bodies and conditions under it */
    CUgraph handle;
    ARRAY(node) nodes;
    ARRAY(condition *) conditions;

    /* Of a root. */
    context *context;
    int references;
    bool is_instantiated;
};

static const graph *running;
static uint64_t runs;
static CUresult setting_fault;

static void graph_release(void *object);

/* A function of its own, since it is what tells the kinds of handle apart. */
static void executable_release(void *object) {
    graph_release(object);
}

static void free_graph(void *object) {
    graph *g = object;
    for (size_t at = 0; at < g->nodes.count; at++) {
        const node *n = &g->nodes.items[at];
        if (!n->decider) n->job.release(n->job.data);
        for (unsigned i = 0; i < n->body_count; i++) handle_destroy(graph_release, n->bodies[i]);
        free(n->bodies);
    }
    for (size_t i = 0; i < g->conditions.count; i++)
        handle_destroy(free, g->conditions.items[i]->handle);
    free(g->nodes.items);
    free(g->conditions.items);
    free(g);
}

static void graph_release(void *object) {
    graph *g = object;
    if (!--g->references) free_graph(g);
}

static CUgraph new_graph(graph *root) {
    graph *g = allocate(sizeof *g);
    *g = (graph){root ? root : g, .context = current_context(), .references = 1};
    return g->handle = handle_create(graph_release, g, root ? NULL : g->context);
}

CUresult cuGraphCreate(CUgraph *made, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    if (flags) return CUDA_ERROR_INVALID_VALUE;
    *made = new_graph(NULL);
    return CUDA_SUCCESS;
}

static CUgraphNode name_of_last(const graph *g) {
    return (CUgraphNode)((uintptr_t)g->handle + ((uintptr_t)g->nodes.count << 16));
}

static CUresult find_open_graph(CUgraph handle, const context *asked, graph **found) {
    graph *g = *found = handle_find(graph_release, handle);
    if (!g) return CUDA_ERROR_INVALID_VALUE;
    if (asked != g->root->context)
        return standin_refuse(CUDA_ERROR_INVALID_VALUE, "the graph is another context's");
    if (!g->root->is_instantiated) return CUDA_SUCCESS;
    return standin_refuse(CUDA_ERROR_NOT_SUPPORTED, "changing an instantiated graph");
}

static CUresult check_chain(const graph *g, const CUgraphNode *after, size_t count) {
    if (g->nodes.count ? count == 1 && *after == name_of_last(g) : !count) return CUDA_SUCCESS;
    return standin_refuse(CUDA_ERROR_INVALID_VALUE, "a node does not follow the one before it");
}

CUresult cuGraphAddKernelNode(CUgraphNode *made, CUgraph handle, const CUgraphNode *after,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS_v1 *launch) {
    ENTER(NEEDS_CONTEXT);
    graph *g;
    node added = {0};
    TRY(find_open_graph(handle, current_context(), &g));
    TRY(check_chain(g, after, count));
    TRY(launch_job(launch, &added.job));
    APPEND(g->nodes, added);
    *made = name_of_last(g);
    return CUDA_SUCCESS;
}

static bool is_plain_side(const copy_side *side) {
    return side->type == CU_MEMORYTYPE_UNIFIED && !side->x && !side->y && !side->z &&
           !side->level && !side->reserved;
}

CUresult cuGraphAddMemcpyNode(CUgraphNode *made, CUgraph handle, const CUgraphNode *after,
                              size_t count, const CUDA_MEMCPY3D *copy, CUcontext on) {
    ENTER(NEEDS_CONTEXT);
    graph *g;
    node added = {0};
    TRY(find_open_graph(handle, on, &g));
    TRY(check_chain(g, after, count));
    if (!is_plain_side(&copy->from) || !is_plain_side(&copy->to) || !copy->width ||
        copy->height != 1 || copy->depth != 1)
        return standin_refuse(CUDA_ERROR_INVALID_VALUE, "only copies of one row are modelled");
    TRY(copy_job(copy->to.device, copy->from.device, copy->width, &added.job));
    APPEND(g->nodes, added);
    *made = name_of_last(g);
    return CUDA_SUCCESS;
}

CUresult cuGraphConditionalHandleCreate(uint64_t *made, CUgraph handle, CUcontext on,
                                        UNUSED unsigned first_value, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    if (settings()->driver < CONDITIONS_VERSION) abort(); /* those have no such symbol */
    graph *g;
    TRY(find_open_graph(handle, on, &g));
    if (flags) return standin_refuse(CUDA_ERROR_NOT_SUPPORTED, "a condition's default value");
    condition *c = allocate(sizeof *c);
    *c = (condition){g, handle_create(free, c, NULL)};
    APPEND(g->conditions, c);
    *made = (uintptr_t)c->handle;
    return CUDA_SUCCESS;
}

static bool is_valid_conditional(const CUgraphNodeParams *given) {
    static const CUgraphNodeParams zeros;
    bool is_loop = given->kind == CU_GRAPH_COND_TYPE_WHILE && given->size == 1;
    bool is_switch = given->kind == CU_GRAPH_COND_TYPE_SWITCH && given->size &&
                     settings()->driver >= SWITCH_VERSION;
    return given->type == CU_GRAPH_NODE_TYPE_CONDITIONAL && (is_loop || is_switch) &&
           !memcmp(given->reserved, zeros.reserved, sizeof zeros.reserved) &&
           !memcmp(given->padding, zeros.padding, sizeof zeros.padding);
}

CUresult cuGraphAddNode_v2(CUgraphNode *made, CUgraph handle, const CUgraphNode *after,
                           const void *edges, size_t count, CUgraphNodeParams *given) {
    ENTER(NEEDS_CONTEXT);
    graph *g;
    if (edges || !is_valid_conditional(given))
        return standin_refuse(CUDA_ERROR_INVALID_VALUE, "only WHILE and SWITCH are modelled");
    TRY(find_open_graph(handle, given->context, &g));
    TRY(check_chain(g, after, count));
    condition *c = handle_find(free, (void *)(uintptr_t)given->handle);
    if (!c || c->home != g || c->has_node)
        return standin_refuse(CUDA_ERROR_INVALID_VALUE, "a condition is for one node of its graph");
    c->has_node = true;
    given->bodies = allocate(given->size * sizeof *given->bodies);
    for (unsigned i = 0; i < given->size; i++) given->bodies[i] = new_graph(g->root);
    bool is_loop = given->kind == CU_GRAPH_COND_TYPE_WHILE;
    APPEND(g->nodes, (node){{0}, c, is_loop, given->bodies, given->size});
    *made = name_of_last(g);
    return CUDA_SUCCESS;
}

void graph_set_condition(uint64_t handle, uint32_t value) {
    condition *c = handle_find(free, (void *)(uintptr_t)handle);
    if (c && c->home->root == running) {
        c->value = value;
        c->set_in = runs;
    } else {
        setting_fault = standin_refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "a condition of another graph");
    }
}

static CUresult run_nodes(const graph *g, CUdevice device);

/* A condition keeps no value that can be relied on from one launch to the next. */
static CUresult run_conditional(const node *n, CUdevice device) {
    const condition *c = n->decider;
    if (c->set_in != runs) return standin_refuse(CUDA_ERROR_LAUNCH_FAILED, "an unset condition");
    while (n->is_loop && c->value) TRY(run_nodes(handle_find(graph_release, *n->bodies), device));
    if (n->is_loop || c->value >= n->body_count) return CUDA_SUCCESS;
    return run_nodes(handle_find(graph_release, n->bodies[c->value]), device);
}

static CUresult run_nodes(const graph *g, CUdevice device) {
    for (size_t i = 0; i < g->nodes.count; i++) {
        const node *n = &g->nodes.items[i];
        TRY(n->decider ? run_conditional(n, device) : n->job.run(n->job.data, device));
        TRY(setting_fault);
    }
    return CUDA_SUCCESS;
}

static CUresult run_graph(void *data, CUdevice device) {
    running = data;
    runs++;
    setting_fault = CUDA_SUCCESS;
    CUresult outcome = run_nodes(running, device);
    running = NULL;
    return outcome;
}

static CUresult check_conditions(const graph *g) {
    for (size_t i = 0; i < g->conditions.count; i++)
        if (!g->conditions.items[i]->has_node)
            return standin_refuse(CUDA_ERROR_INVALID_VALUE, "a condition has no node");
    for (size_t i = 0; i < g->nodes.count; i++)
        for (unsigned j = 0; j < g->nodes.items[i].body_count; j++)
            TRY(check_conditions(handle_find(graph_release, g->nodes.items[i].bodies[j])));
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph handle,
                                     unsigned long long flags) {
    ENTER(NEEDS_CONTEXT);
    graph *g;
    TRY(find_open_graph(handle, current_context(), &g));
    if (flags || g != g->root) return CUDA_ERROR_INVALID_VALUE;
    TRY(check_conditions(g));
    g->is_instantiated = true;
    g->references++;
    *executable = handle_create(executable_release, g, g->context);
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream on) {
    ENTER(NEEDS_CONTEXT);
    stream *s;
    TRY(find_own_stream(on, &s));
    graph *g = handle_find(executable_release, handle);
    if (!g) return CUDA_ERROR_INVALID_VALUE;
    if (g->context != s->context)
        return standin_refuse(CUDA_ERROR_INVALID_VALUE, "the graph is another device's");
    g->references++;
    stream_submit(s, (standin_job){run_graph, graph_release, g});
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph handle) {
    ENTER(NEEDS_INIT);
    const graph *g = handle_find(graph_release, handle);
    if (g && g != g->root) return standin_refuse(CUDA_ERROR_INVALID_VALUE, "a body is its node's");
    return handle_destroy(graph_release, handle);
}

CUresult cuGraphExecDestroy(CUgraphExec handle) {
    ENTER(NEEDS_INIT);
    return handle_destroy(executable_release, handle);
}
