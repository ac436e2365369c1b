/* The kernel round the factoring: it sizes the teams, and moves their arrays into shared memory and
 * out. A warp, or a larger team, moves its own matrices, with its threads along memory. */
#include "codegen/gpu/factors/factors.h"

#include "support/integer.h"

#include <string.h>

enum { MOST_TEAM_THREADS = 512, LEAST_THREAD_ELEMENTS = 4 };

typedef struct {
    grid g;
    factor_team team;
    int64_t batch, teams;           /* the second, in a block */
    int64_t crew, crew_teams;       /* the threads that move matrices together */
    affine crew_member, crew_first; /* the second is its first team in the block */
    affine own_team;
} factoring;

/* An array for each of a block's teams. */
typedef struct {
    k_value *start;
    int64_t stride;
    team_matrix own;
} team_arrays;

/* An odd pitch spreads a column over the banks. */
static team_arrays allot(const factoring *f, const ir_value *like, int parts) {
    const int64_t *dims = like->type.dims;
    wf_dtype dtype = like->type.dtype;
    team_arrays all = {.own = {NULL, dtype, parts, dims[1], dims[2], dims[2] | 1}};
    all.stride = team_stride(parts * dims[1] * all.own.pitch, f->team.size);
    all.start = k_scratch(f->g.k, f->teams * all.stride * dtype_size(dtype));
    affine offset = affine_scale(f->g.space, f->own_team, all.stride, 0);
    all.own.start = k_advance(dtype, all.start, affine_emit(f->g.space, offset, WF_I64));
    return all;
}

static k_address part_address(team_matrix m, k_value *row, k_value *column, int part) {
    kernel *k = m.start->owner;
    k_value *offset = k_add(k_mul(row, k_index(k, m.pitch)), k_index(k, part * m.rows * m.pitch));
    return k_run(k_advance(m.dtype, m.start, column), offset, 1);
}

number team_load(team_matrix m, k_value *row, k_value *column) {
    number x = {k_load(m.dtype, part_address(m, row, column, 0)), NULL};
    if (m.parts == 2) x.imaginary = k_load(m.dtype, part_address(m, row, column, 1));
    return x;
}

void team_store(team_matrix m, k_value *row, k_value *column, number x) {
    k_store(part_address(m, row, column, 0), x.real);
    if (m.parts == 2) k_store(part_address(m, row, column, 1), x.imaginary);
}

void team_barrier(const factor_team *t) {
    if (t->size > WARP)
        k_barrier(t->k);
    else if (t->size > 1)
        k_warp_barrier(t->k);
}

static void crew_barrier(const factoring *f) {
    (f->crew > WARP ? k_barrier : k_warp_barrier)(f->g.k);
}

/* Opens a loop over the crew's elements. `index` is in the batch, which it may pass. A solve has
 * its triangle as a lower one, so in shared memory rows and columns may be reversed or swapped. */
static affine open_elements(const factoring *f, team_arrays all, bool is_triangle, affine *index) {
    const grid *g = &f->g;
    team_matrix m = all.own;
    int64_t count = f->crew_teams * m.rows * m.columns;
    affine round;
    grid_stride(g, affine_constant(0), 1, ceil_divide(count, f->crew), &round);
    affine place = grid_offset(g, round, f->crew, f->crew_member);
    if (count % f->crew) grid_guard(g, &place, count);
    affine_unflatten(g->space, place, IR_INTS(f->crew_teams, m.rows, m.columns), index);
    affine team = grid_offset(g, f->crew_first, 1, index[0]);
    index[0] = grid_offset(g, g->block, f->teams, team);

    factor_plan plan = f->team.plan;
    bool swaps = is_triangle && plan.is_transposed;
    affine row = index[swaps ? 2 : 1], column = index[swaps ? 1 : 2];
    if (plan.job == FACTOR_SOLVE && plan.is_backward) {
        row = affine_scale(g->space, row, -1, m.rows - 1);
        if (is_triangle) column = affine_scale(g->space, column, -1, m.columns - 1);
    }
    return grid_offset(g, team, all.stride, grid_offset(g, row, m.pitch, column));
}

static k_address staged_address(const factoring *f, team_arrays all, affine offset, int part) {
    offset = affine_scale(f->g.space, offset, 1, part * all.own.rows * all.own.pitch);
    return affine_address(f->g.space, all.start, all.own.dtype, offset);
}

/* A team that is past the batch's end does the last matrix again. */
static team_arrays bring_in(const factoring *f, ir_value *const *parts, bool is_triangle) {
    const grid *g = &f->g;
    team_arrays all = allot(f, parts[0], (int)f->team.plan.parts);
    affine index[3];
    affine offset = open_elements(f, all, is_triangle, index);
    index[0] = grid_clamp(g, index[0], f->batch);
    for (int part = 0; part < all.own.parts; part++)
        k_store(staged_address(f, all, offset, part), evaluate(g->e, parts[part], index, NULL));
    k_end_to(g->k, g->k->top);
    return all;
}

static void take_out(const factoring *f, team_arrays all, ir_value *const *parts) {
    const grid *g = &f->g;
    affine index[3];
    affine offset = open_elements(f, all, false, index);
    k_value *is_real = affine_within(g->space, index[0], 0, f->batch);
    if (is_real) k_if(is_real, false);
    affine place = affine_flatten(g->space, ir_shape(parts[0]->type), index);
    for (int part = 0; part < all.own.parts; part++)
        store_element(g->e, parts[part], place,
                      k_load(all.own.dtype, staged_address(f, all, offset, part)));
    k_end_to(g->k, g->k->top);
}

static int64_t padded_bytes(ir_values arrays) {
    int64_t bytes = 0;
    EACH (i, arrays) {
        ir_type type = arrays.at[i]->type;
        bytes += type.dims[1] * (type.dims[2] | 1) * dtype_size(type.dtype);
    }
    return bytes;
}

static void choose_teams(factoring *f, const codegen_target *target, const ir_node *node) {
    int parts = (int)f->team.plan.parts;
    const int64_t *dims = node->results.at[0]->type.dims;
    int64_t bytes =
        padded_bytes(node->operands) +
        padded_bytes((ir_values){node->results.count - parts, node->results.at + parts});
    team_shape teams = shape_teams(target, f->batch, bytes,
                                   dims[1] * dims[2] / LEAST_THREAD_ELEMENTS, MOST_TEAM_THREADS);
    f->team.size = teams.size;
    f->teams = teams.count;
    f->crew = max_i64(teams.size, WARP);
    f->crew_teams = f->crew / teams.size;
}

stage_kernel gpu_emit_factors(arena *memory, const fusion *fused, const stage *s) {
    const ir_node *node = s->node;
    factoring f = {.batch = node->results.at[0]->type.dims[0]};
    factor_team *t = &f.team;
    memcpy(&t->plan, node->attrs[PANELS_PLAN].at, sizeof t->plan);
    choose_teams(&f, fused->target, node);
    f.g = grid_begin(memory, fused, s, ceil_divide(f.batch, f.teams), f.teams * t->size);
    const grid *g = &f.g;
    affine member;
    f.own_team = affine_divide(g->space, g->thread, t->size, &member);
    f.crew_first = affine_scale(
        g->space, affine_divide(g->space, g->thread, f.crew, &f.crew_member), f.crew_teams, 0);
    t->k = g->k;
    t->member = affine_emit(g->space, member, WF_I64);

    int parts = (int)t->plan.parts;
    ir_value *const *operands = node->operands.at, *const *notes = node->results.at + parts;
    team_arrays subject = bring_in(&f, operands + node->operands.count - parts, false);
    team_arrays noted[2] = {0};
    t->subject = subject.own;
    if (node->operands.count > parts)
        t->given = bring_in(&f, operands, t->plan.job == FACTOR_SOLVE).own;
    if (t->plan.job == FACTOR_REFLECT) t->scales = bring_in(&f, operands + parts, false).own;
    if (t->plan.job == FACTOR_QR) {
        noted[0] = allot(&f, notes[0], parts);
        t->scales = noted[0].own;
    } else if (t->plan.job == FACTOR_LU) {
        for (int i = 0; i < 2; i++) noted[i] = allot(&f, notes[i], 1);
        t->pivots = noted[0].own;
        t->permutation = noted[1].own;
    }
    crew_barrier(&f);
    emit_factoring(t);
    crew_barrier(&f);
    take_out(&f, subject, node->results.at);
    for (int i = 0; i < 2 && noted[i].start; i++) take_out(&f, noted[i], notes + i);
    return grid_end(g);
}
