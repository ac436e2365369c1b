/* A kernel is brief if a run of the program would not show that its code is poor. Nothing is known
 * of how often a branch or a loop of unknown length runs, so each is judged by itself. */
#include "codegen/llvm/effort.h"

#include <math.h>
#include <stdlib.h>

/* What LLVM's least effort adds to a kernel's time, as a multiple of it. It keeps in memory
 * whatever passes from one block to another. On a Zen 5, over the small kernels of real programs.
 */
static const double LOSS_WITH_LOOPS = 3, LOSS_WITHOUT_LOOPS = 0.5;

/* What a program may lose: one cycle in so many, and a few more. An empty call takes about 400. */
static const double LOST_PART = 64, LOST_CYCLES_A_CALL = 64;
static const double LAUNCH_CYCLES = 20;
static const double FEW_TRIPS = 2; /* which a loop of unknown length is taken to make */

enum {
    USUAL_THREADS = 4,        /* code is the same for any number */
    MOST_BRIEF_VALUES = 2000, /* since each may take a place on the stack */
};

typedef struct {
    named_kernel *kernel;
    double cycles, loss; /* of all its rows */
} estimate;

/* Steps that each run a known number of times, whenever the first does. */
typedef struct {
    LIST(estimate) uses;
    double cycles;
} stretch;

typedef struct {
    arena *memory;
    const program *planned;
    estimate *functions;
} judge;

int64_t kernel_microseconds(const kernel *body, bool is_quick) {
    int64_t values = body->value_count;
    return is_quick ? 150 + 9 * values : 800 + 20 * values;
}

static int64_t saved_microseconds(const kernel *body) {
    return kernel_microseconds(body, false) - kernel_microseconds(body, true);
}

static bool is_common(const k_value *value) {
    return value->body && !(value->op == K_IF && value->number);
}

static bool has_loops(const k_block *block) {
    EACH (i, block->values) {
        const k_value *value = block->values.at[i];
        if (is_common(value) && (value->op != K_IF || has_loops(value->body))) return true;
    }
    return false;
}

/* A loop of scalars that has no known length is given one trip. */
static bool has_known_trips(const k_value *control) {
    if (control->op == K_IF) return true;
    if (control->op == K_LOOP) return control->body->trips > 1;
    return control->body->trips ||
           (control->operands[0]->op == K_CONSTANT && control->operands[1]->op == K_CONSTANT);
}

static bool has_known_time(const k_block *block) {
    EACH (i, block->values) {
        const k_value *value = block->values.at[i];
        if (is_common(value) && !(has_known_trips(value) && has_known_time(value->body)))
            return false;
    }
    return true;
}

static void add_launch(const judge *j, stretch *to, const program_step *step, double runs) {
    int threads = step->parallel ? USUAL_THREADS : 1;
    to->cycles += runs * LAUNCH_CYCLES;
    EACH (i, step->kernels) {
        estimate use = j->functions[j->planned->kernels.at[step->kernels.first + i].function];
        use.loss *= runs;
        PUSH(j->memory, to->uses, use);
        to->cycles += runs * use.cycles / threads;
    }
}

static double judge_stretch(const judge *j, int first, int end, double spare_cycles);

static double judge_branches(const judge *j, int first, int end) {
    double least = INFINITY;
    for (int i = first; i < end; i = j->planned->steps.at[i].end)
        least = fmin(least, judge_stretch(j, i, j->planned->steps.at[i].end, 0));
    return least;
}

static void add_steps(const judge *j, stretch *to, int first, int end, double runs) {
    for (int i = first; i < end; i = j->planned->steps.at[i].end) {
        const program_step *step = &j->planned->steps.at[i];
        switch (step->kind) {
        case STEP_LAUNCH: add_launch(j, to, step, runs); break;
        case STEP_BLOCK: add_steps(j, to, i + 1, step->end, runs); break;
        case STEP_REPEAT:
            /* Bounded, since deep nests of long loops would overflow. */
            add_steps(j, to, i + 1, step->end, fmin(runs * (double)step->trips, 0x1p64));
            break;
        case STEP_WHILE:
            to->cycles += runs * fmin(FEW_TRIPS * judge_stretch(j, i + 1, step->end, 0), 0x1p64);
            break;
        case STEP_CASE:
            to->cycles += runs * fmin(judge_branches(j, i + 1, step->end), 0x1p64);
            break;
        default: break;
        }
    }
}

static double price_of(const estimate *use) {
    return use->loss / (double)saved_microseconds(use->kernel->body);
}

static int best_bargain_first(const void *a, const void *b) {
    const estimate *first = a, *second = b;
    if (price_of(first) < price_of(second)) return -1;
    if (price_of(first) > price_of(second)) return 1;
    return (first->kernel > second->kernel) - (first->kernel < second->kernel);
}

/* Takes `is_brief` from the kernels that the stretch cannot afford, and returns its cycles. */
static double judge_stretch(const judge *j, int first, int end, double spare_cycles) {
    stretch all = {0};
    add_steps(j, &all, first, end, 1);
    if (!all.uses.count) return all.cycles;
    qsort(all.uses.at, (size_t)all.uses.count, sizeof *all.uses.at, best_bargain_first);
    spare_cycles += all.cycles / LOST_PART;
    EACH (i, all.uses) {
        estimate use = all.uses.at[i];
        if (use.loss > spare_cycles) use.kernel->is_brief = false;
        if (use.kernel->is_brief) spare_cycles -= use.loss;
    }
    return all.cycles;
}

static bool is_worth_another_object(kernel_list kernels) {
    int64_t saved = 0;
    bool are_all_brief = true;
    EACH (i, kernels) {
        if (kernels.at[i].is_brief) saved += saved_microseconds(kernels.at[i].body);
        are_all_brief &= kernels.at[i].is_brief;
    }
    return are_all_brief || saved > QUICK_OBJECT_MICROSECONDS;
}

void mark_brief_kernels(arena *memory, const program *planned, kernel_list kernels) {
    judge j = {memory, planned, NEW_ARRAY(memory, estimate, kernels.count)};
    EACH (i, kernels) {
        const kernel *body = kernels.at[i].body;
        double cycles = k_cycles(body);
        double loss = cycles * (has_loops(body->top) ? LOSS_WITH_LOOPS : LOSS_WITHOUT_LOOPS);
        j.functions[i] = (estimate){&kernels.at[i], cycles, loss};
        kernels.at[i].is_brief =
            body->value_count <= MOST_BRIEF_VALUES && has_known_time(body->top);
    }
    judge_stretch(&j, 0, planned->steps.count, LOST_CYCLES_A_CALL);
    if (is_worth_another_object(kernels)) return;
    EACH (i, kernels) kernels.at[i].is_brief = false;
}
