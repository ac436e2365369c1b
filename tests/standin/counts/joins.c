/* Post-dominators, as a tree that is refined until it holds. */
#include "counts/joins.h"

enum { UNKNOWN = -1 };

typedef struct {
    int *joins;
    int *visits; /* the latest search that passed each instruction */
    int search;
} tree;

static int common_join(tree *t, int a, int b) {
    t->search++;
    for (; t->visits[a] != t->search; a = t->joins[a]) t->visits[a] = t->search;
    while (t->visits[b] != t->search) b = t->joins[b];
    return b;
}

/* Of the ways on from an instruction that are known to reach the end. */
static int join_of_successors(tree *t, const ptx_kernel *kernel, int at) {
    const ptx_instruction *i = &kernel->code.items[at];
    int end = (int)kernel->code.count, next = at + 1, target = next;
    if (i->action == DO_BRANCH) target = (int)i->offset;
    if (i->action == DO_EXIT || i->action == DO_TRAP) target = end;
    if (i->guard == SLOT_ZERO) next = target;
    if (t->joins[next] == UNKNOWN) return t->joins[target] == UNKNOWN ? UNKNOWN : target;
    if (t->joins[target] == UNKNOWN || target == next) return next;
    return common_join(t, next, target);
}

int *find_joins(const ptx_kernel *kernel) {
    size_t end = kernel->code.count;
    tree t = {allocate((end + 1) * sizeof(int)), allocate((end + 1) * sizeof(int))};
    for (size_t at = 0; at < end; at++) t.joins[at] = UNKNOWN;
    t.joins[end] = (int)end;
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (int at = (int)end - 1; at >= 0; at--) {
            int join = join_of_successors(&t, kernel, at);
            has_changed |= join != t.joins[at];
            t.joins[at] = join;
        }
    }
    free(t.visits);
    return t.joins;
}
