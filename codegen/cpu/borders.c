/* Where along a loop the tests of pads and concatenations change their outcome. */
#include "codegen/cpu/nest.h"

#include "support/integer.h"

#include <stdlib.h>

/* A test of a quotient's sign, as one of its dividend's. */
static affine undivided(index_space *space, affine border) {
    if (border.count != 1 || llabs(border.at[0].scale) != 1) return border;
    const atom *whole = border.at[0].atom;
    if (!whole->divisor || whole->quotient) return border;
    int64_t plus = border.constant * whole->divisor;
    if (border.at[0].scale < 0) plus += whole->divisor - 1;
    return affine_scale(space, whole->dividend, border.at[0].scale, plus);
}

/* The steps of the loop between which a pad's or a concatenation's test changes its outcome,
 * whatever the other loops' counters are. Both are 0 if that is not a small part of it. */
static interval crossing(const stage *s, nest_loop loop, affine border) {
    enum { SMALL_PART = 4 };
    if (!loop.dimensions) return (interval){0};
    border = undivided(s->analysis->space, border);
    int outermost = __builtin_ctz(loop.dimensions);
    int64_t count = s->domain.at[outermost];
    int64_t step = affine_step(border, s->analysis->index[outermost]);
    if (!step) return (interval){0};
    if (nest_step(s, loop, border) * (loop.size / count) == step) {
        step /= loop.size / count;
        count = loop.size;
    }
    interval rest = affine_range(border);
    rest.low -= min_i64(0, step * (count - 1));
    rest.high -= max_i64(0, step * (count - 1));
    interval at = {floor_divide(rest.low, llabs(step)) + 1,
                   floor_divide(rest.high, llabs(step)) + 1};
    if (step > 0) at = (interval){ceil_divide(-rest.high, step), ceil_divide(-rest.low, step)};
    if (at.high - at.low > max_i64(count / SMALL_PART, 1)) return (interval){0};
    return (interval){clamp_i64(at.low, 0, count) * (loop.size / count),
                      clamp_i64(at.high, 0, count) * (loop.size / count)};
}

int64_t nest_next_border(const stage *s, nest_loop loop, int64_t width, int64_t from, int64_t end) {
    EACH (i, s->analysis->borders) {
        interval at = crossing(s, loop, s->analysis->borders.at[i]);
        int64_t cuts[] = {floor_divide(at.low, width), ceil_divide(at.high, width)};
        for (int j = 0; j < 2; j++)
            if (cuts[j] > from && cuts[j] < end) end = cuts[j];
    }
    return end;
}

int nest_pieces(const stage *s, nest_loop loop, int64_t width) {
    int64_t passes = ceil_divide(loop.size, width);
    int pieces = 0;
    for (int64_t at = 0; at < passes; at = nest_next_border(s, loop, width, at, passes)) pieces++;
    return pieces;
}
