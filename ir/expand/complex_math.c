/* Complex functions from real ones. The formulas avoid cancellation and early overflow, and the
 * sign of a zero picks the side of a branch cut, as in C. Several are from Kahan, "Branch cuts for
 * complex elementary functions". Throughout, z is x + iy. */
#include "ir/expand/expand.h"

#include <math.h>

/* Past this, 1 is nothing beside a number, and its square may overflow. */
#define FAR 1e150

/* These read as arithmetic, and use the `builder` in scope. */
#define ADD(x, y) ir_binary(builder, IR_ADD, x, y)
#define SUBTRACT(x, y) ir_binary(builder, IR_SUBTRACT, x, y)
#define MULTIPLY(x, y) ir_binary(builder, IR_MULTIPLY, x, y)
#define DIVIDE(x, y) ir_binary(builder, IR_DIVIDE, x, y)
#define ATAN2(y, x) ir_binary(builder, IR_ATAN2, y, x)
#define BOTH(p, q) ir_binary(builder, IR_AND, p, q)
#define EITHER(p, q) ir_binary(builder, IR_OR, p, q)
#define APPLY(op, x) ir_unary(builder, IR_##op, x)
#define IF(p, yes, no) ir_select(builder, p, yes, no)
#define IS(x, direction, number) compare_with(builder, x, IR_##direction, number)
#define PLUS(x, number) with_number(builder, IR_ADD, x, number)
#define TIMES(x, number) with_number(builder, IR_MULTIPLY, x, number)
#define NUMBER(number) ir_fill_float(builder, z.real->type, number)

typedef complex_pair complex_function(ir_builder *builder, complex_pair z);

static ir_value *with_number(ir_builder *builder, ir_op op, ir_value *x, double number) {
    return ir_binary(builder, op, x, ir_fill_float(builder, x->type, number));
}

static ir_value *compare_with(ir_builder *builder, ir_value *x, ir_direction direction,
                              double number) {
    return ir_compare(builder, direction, x, ir_fill_float(builder, x->type, number));
}

static ir_value *square(ir_builder *builder, ir_value *x) {
    return MULTIPLY(x, x);
}

static ir_value *is_infinite(ir_builder *builder, ir_value *x) {
    return IS(APPLY(ABS, x), EQ, INFINITY);
}

/* x, negated if the sign bit of `sign` is set. */
static ir_value *times_sign(ir_builder *builder, ir_value *x, ir_value *sign) {
    ir_value *bits = ir_bitcast(builder, sign, dtype_of(KIND_SIGNED, dtype_size(sign->type.dtype)));
    return IF(IS(bits, LT, 0), APPLY(NEGATE, x), x);
}

/* A product in which a zero factor beats an infinite x. */
static ir_value *scale(ir_builder *builder, ir_value *x, ir_value *factor) {
    return MULTIPLY(IF(IS(factor, EQ, 0), APPLY(SIGN, x), x), factor);
}

static complex_pair choose(ir_builder *builder, ir_value *which, complex_pair yes,
                           complex_pair no) {
    return (complex_pair){IF(which, yes.real, no.real), IF(which, yes.imaginary, no.imaginary)};
}

static ir_value *equals_real(ir_builder *builder, complex_pair z, double number) {
    return BOTH(IS(z.real, EQ, number), IS(z.imaginary, EQ, 0));
}

static complex_pair swapped(complex_pair z) {
    return (complex_pair){z.imaginary, z.real};
}

/* The sizes of z's parts. If either is infinite, so is `larger`, and `ratio` is a number. */
typedef struct {
    ir_value *larger, *smaller, *ratio;
} extents;

static extents measure(ir_builder *builder, complex_pair z) {
    ir_value *x = APPLY(ABS, z.real), *y = APPLY(ABS, z.imaginary);
    ir_value *infinite = EITHER(IS(x, EQ, INFINITY), IS(y, EQ, INFINITY));
    ir_value *larger = IF(infinite, NUMBER(INFINITY), ir_binary(builder, IR_MAXIMUM, x, y));
    ir_value *smaller = ir_binary(builder, IR_MINIMUM, x, y);
    ir_value *undefined = EITHER(infinite, IS(larger, EQ, 0));
    return (extents){larger, smaller, IF(undefined, NUMBER(0), DIVIDE(smaller, larger))};
}

static ir_value *magnitude(ir_builder *builder, complex_pair z) {
    extents size = measure(builder, z);
    return MULTIPLY(size.larger, APPLY(SQRT, PLUS(square(builder, size.ratio), 1)));
}

static ir_value *log_magnitude(ir_builder *builder, complex_pair z) {
    extents size = measure(builder, z);
    ir_value *near_one = BOTH(IS(size.larger, GT, 0.5), IS(size.larger, LT, 2));
    ir_value *excess =
        ADD(MULTIPLY(PLUS(size.larger, -1), PLUS(size.larger, 1)), square(builder, size.smaller));
    ir_value *rest = APPLY(LOG1P, IF(near_one, excess, square(builder, size.ratio)));
    return ADD(IF(near_one, NUMBER(0), APPLY(LOG, size.larger)), TIMES(rest, 0.5));
}

static complex_pair multiply(ir_builder *builder, complex_pair z, complex_pair w) {
    return (complex_pair){SUBTRACT(MULTIPLY(z.real, w.real), MULTIPLY(z.imaginary, w.imaginary)),
                          ADD(MULTIPLY(z.real, w.imaginary), MULTIPLY(z.imaginary, w.real))};
}

/* Smith's method. Where w's imaginary part is the larger, both numbers are first turned by -i. */
static complex_pair divide(ir_builder *builder, complex_pair z, complex_pair w) {
    ir_value *turn = ir_compare(builder, IR_LT, APPLY(ABS, w.real), APPLY(ABS, w.imaginary));
    z = choose(builder, turn, (complex_pair){z.imaginary, APPLY(NEGATE, z.real)}, z);
    w = choose(builder, turn, (complex_pair){w.imaginary, APPLY(NEGATE, w.real)}, w);
    ir_value *negligible = EITHER(IS(w.imaginary, EQ, 0), is_infinite(builder, w.real));
    ir_value *ratio = DIVIDE(w.imaginary, w.real);
    complex_pair turned = {ADD(z.real, MULTIPLY(z.imaginary, ratio)),
                           SUBTRACT(z.imaginary, MULTIPLY(z.real, ratio))};
    z = choose(builder, negligible, z, turned);
    ir_value *divisor = IF(negligible, w.real, ADD(w.real, MULTIPLY(w.imaginary, ratio)));
    return (complex_pair){DIVIDE(z.real, divisor), DIVIDE(z.imaginary, divisor)};
}

static complex_pair reciprocal(ir_builder *builder, complex_pair z) {
    return divide(builder, (complex_pair){NUMBER(1), NUMBER(0)}, z);
}

static complex_pair absolute(ir_builder *builder, complex_pair z) {
    return (complex_pair){magnitude(builder, z), NULL};
}

static complex_pair direction_of(ir_builder *builder, complex_pair z) {
    extents size = measure(builder, z);
    complex_pair unit = {DIVIDE(z.real, size.larger), DIVIDE(z.imaginary, size.larger)};
    ir_value *length = APPLY(SQRT, PLUS(square(builder, size.ratio), 1));
    return choose(builder, IS(size.larger, EQ, 0), z,
                  (complex_pair){DIVIDE(unit.real, length), DIVIDE(unit.imaginary, length)});
}

/* z is first scaled by a power of 4, away from both overflow and the subnormals. */
static complex_pair square_root(ir_builder *builder, complex_pair z) {
    ir_value *is_large = IS(measure(builder, z).larger, GT, 1);
    ir_value *factor = IF(is_large, NUMBER(0.25), NUMBER(0x1p60));
    complex_pair scaled = {MULTIPLY(z.real, factor), MULTIPLY(z.imaginary, factor)};
    ir_value *mean = TIMES(ADD(APPLY(ABS, scaled.real), magnitude(builder, scaled)), 0.5);
    ir_value *major = MULTIPLY(APPLY(SQRT, mean), IF(is_large, NUMBER(2), NUMBER(0x1p-30)));
    ir_value *minor = IF(IS(major, EQ, 0), major, DIVIDE(APPLY(ABS, z.imaginary), TIMES(major, 2)));
    complex_pair root = {major, minor};
    root = choose(builder, IS(z.real, LT, 0), swapped(root), root);
    root = choose(builder, is_infinite(builder, z.imaginary),
                  (complex_pair){NUMBER(INFINITY), NUMBER(INFINITY)}, root);
    return (complex_pair){root.real, times_sign(builder, root.imaginary, z.imaginary)};
}

static complex_pair reciprocal_root(ir_builder *builder, complex_pair z) {
    return reciprocal(builder, square_root(builder, z));
}

static complex_pair cube_root(ir_builder *builder, complex_pair z) {
    ir_value *size = APPLY(CBRT, magnitude(builder, z));
    ir_value *angle = DIVIDE(ATAN2(z.imaginary, z.real), NUMBER(3));
    return (complex_pair){MULTIPLY(size, APPLY(COS, angle)), MULTIPLY(size, APPLY(SIN, angle))};
}

/* A large e^x is applied in two halves, as it may overflow where its product does not. */
static complex_pair exponential(ir_builder *builder, complex_pair z) {
    ir_value *x = z.real, *is_large = IS(x, GT, 80), *has_angle = APPLY(IS_FINITE, z.imaginary);
    ir_value *first = APPLY(EXP, IF(is_large, TIMES(x, 0.5), x));
    ir_value *second = IF(is_large, first, NUMBER(1));
    ir_value *real = MULTIPLY(MULTIPLY(first, APPLY(COS, z.imaginary)), second);
    ir_value *imaginary = MULTIPLY(MULTIPLY(first, APPLY(SIN, z.imaginary)), second);
    complex_pair limit = {first, MULTIPLY(first, NUMBER(0))};
    return choose(builder, BOTH(is_infinite(builder, x), APPLY(NOT, has_angle)), limit,
                  (complex_pair){real, IF(IS(z.imaginary, EQ, 0), z.imaginary, imaginary)});
}

static complex_pair exponential_minus_one(ir_builder *builder, complex_pair z) {
    complex_pair power = exponential(builder, z);
    ir_value *versine = TIMES(square(builder, APPLY(SIN, TIMES(z.imaginary, 0.5))), 2);
    ir_value *near = SUBTRACT(MULTIPLY(APPLY(EXPM1, z.real), APPLY(COS, z.imaginary)), versine);
    return (complex_pair){IF(IS(APPLY(ABS, z.real), LT, 1), near, PLUS(power.real, -1)),
                          power.imaginary};
}

static complex_pair logarithm(ir_builder *builder, complex_pair z) {
    return (complex_pair){log_magnitude(builder, z), ATAN2(z.imaginary, z.real)};
}

static complex_pair logarithm_plus_one(ir_builder *builder, complex_pair z) {
    complex_pair far = logarithm(builder, (complex_pair){PLUS(z.real, 1), z.imaginary});
    ir_value *excess = ADD(MULTIPLY(z.real, PLUS(z.real, 2)), square(builder, z.imaginary));
    ir_value *is_near = IS(measure(builder, z).larger, LT, 0.5);
    return (complex_pair){IF(is_near, TIMES(APPLY(LOG1P, excess), 0.5), far.real), far.imaginary};
}

static complex_pair hyperbolic_sine(ir_builder *builder, complex_pair z) {
    return (complex_pair){MULTIPLY(APPLY(SINH, z.real), APPLY(COS, z.imaginary)),
                          scale(builder, APPLY(COSH, z.real), APPLY(SIN, z.imaginary))};
}

static complex_pair hyperbolic_cosine(ir_builder *builder, complex_pair z) {
    return (complex_pair){MULTIPLY(APPLY(COSH, z.real), APPLY(COS, z.imaginary)),
                          scale(builder, APPLY(SINH, z.real), APPLY(SIN, z.imaginary))};
}

static complex_pair cosine(ir_builder *builder, complex_pair z) {
    return hyperbolic_cosine(builder, (complex_pair){APPLY(NEGATE, z.imaginary), z.real});
}

static complex_pair hyperbolic_tangent(ir_builder *builder, complex_pair z) {
    ir_value *tangent = APPLY(TAN, z.imaginary),
             *secant_squared = PLUS(square(builder, tangent), 1);
    ir_value *sinh = APPLY(SINH, z.real), *stretched = MULTIPLY(secant_squared, sinh);
    ir_value *divisor = PLUS(MULTIPLY(stretched, sinh), 1), *size = APPLY(ABS, z.real);
    complex_pair near = {DIVIDE(MULTIPLY(stretched, APPLY(COSH, z.real)), divisor),
                         DIVIDE(tangent, divisor)};
    ir_value *decay = TIMES(APPLY(EXP, TIMES(size, -2)), 4);
    complex_pair far = {APPLY(SIGN, z.real), MULTIPLY(DIVIDE(tangent, secant_squared), decay)};
    ir_value *is_far = BOTH(IS(size, GT, 20), APPLY(IS_FINITE, z.imaginary));
    complex_pair limit = {far.real, times_sign(builder, NUMBER(0), z.imaginary)};
    return choose(builder, IS(size, EQ, INFINITY), limit, choose(builder, is_far, far, near));
}

/* Near the poles, 1 + e^-z would cancel. */
static complex_pair logistic(ir_builder *builder, complex_pair z) {
    complex_pair decay =
        exponential(builder, (complex_pair){APPLY(NEGATE, z.real), APPLY(NEGATE, z.imaginary)});
    complex_pair far = reciprocal(builder, (complex_pair){PLUS(decay.real, 1), decay.imaginary});
    complex_pair tanh =
        hyperbolic_tangent(builder, (complex_pair){TIMES(z.real, 0.5), TIMES(z.imaginary, 0.5)});
    complex_pair near = {TIMES(PLUS(tanh.real, 1), 0.5), TIMES(tanh.imaginary, 0.5)};
    return choose(builder, IS(APPLY(ABS, z.real), LT, 1), near, far);
}

/* asin z is sine_angle + i height, and acos z is cosine_angle - i height. */
typedef struct {
    ir_value *sine_angle, *cosine_angle, *height;
} arcs;

static arcs find_arcs(ir_builder *builder, complex_pair z) {
    ir_value *x = z.real, *y = z.imaginary, *is_far = IS(measure(builder, z).larger, GT, FAR);
    complex_pair below =
        square_root(builder, (complex_pair){SUBTRACT(NUMBER(1), x), APPLY(NEGATE, y)});
    complex_pair above = square_root(builder, (complex_pair){PLUS(x, 1), y});
    ir_value *cosine_part = multiply(builder, below, above).real;
    ir_value *height = APPLY(ASINH, SUBTRACT(MULTIPLY(below.real, above.imaginary),
                                             MULTIPLY(below.imaginary, above.real)));
    ir_value *far_height = times_sign(builder, PLUS(log_magnitude(builder, z), M_LN2), y);
    return (arcs){ATAN2(x, IF(is_far, APPLY(ABS, y), cosine_part)),
                  IF(is_far, ATAN2(APPLY(ABS, y), x), TIMES(ATAN2(below.real, above.real), 2)),
                  IF(is_far, far_height, height)};
}

static complex_pair arc_sine(ir_builder *builder, complex_pair z) {
    arcs found = find_arcs(builder, z);
    return (complex_pair){found.sine_angle, found.height};
}

static complex_pair arc_cosine(ir_builder *builder, complex_pair z) {
    arcs found = find_arcs(builder, z);
    return (complex_pair){found.cosine_angle, APPLY(NEGATE, found.height)};
}

static complex_pair area_cosine(ir_builder *builder, complex_pair z) {
    arcs found = find_arcs(builder, z);
    return (complex_pair){APPLY(ABS, found.height),
                          times_sign(builder, found.cosine_angle, z.imaginary)};
}

/* Worked out for |x|, as the function is odd. */
static complex_pair area_tangent(ir_builder *builder, complex_pair z) {
    ir_value *x = APPLY(ABS, z.real), *y = z.imaginary, *y_squared = square(builder, y);
    complex_pair below = {SUBTRACT(NUMBER(1), x), y}, above = {PLUS(x, 1), y};
    ir_value *distance_squared = ADD(square(builder, below.real), y_squared);
    ir_value *by_pole = SUBTRACT(log_magnitude(builder, above), log_magnitude(builder, below));
    ir_value *elsewhere = TIMES(APPLY(LOG1P, DIVIDE(TIMES(x, 4), distance_squared)), 0.5);
    ir_value *angle = ATAN2(TIMES(y, 2), SUBTRACT(MULTIPLY(below.real, above.real), y_squared));
    complex_pair near = {TIMES(IF(IS(distance_squared, LT, 0.01), by_pole, elsewhere), 0.5),
                         TIMES(angle, 0.5)};
    ir_value *larger = measure(builder, z).larger;
    ir_value *inverse = reciprocal(builder, (complex_pair){x, y}).real;
    complex_pair far = {IF(IS(larger, EQ, INFINITY), NUMBER(0), APPLY(ABS, inverse)),
                        MULTIPLY(NUMBER(M_PI_2), APPLY(SIGN, ATAN2(y, NUMBER(-1))))};
    complex_pair result = choose(builder, IS(larger, GT, FAR), far, near);
    return (complex_pair){times_sign(builder, result.real, z.real), result.imaginary};
}

static complex_pair power(ir_builder *builder, complex_pair z, complex_pair w) {
    complex_pair result = exponential(builder, multiply(builder, w, logarithm(builder, z)));
    ir_value *vanishes = BOTH(equals_real(builder, z, 0), IS(w.real, GT, 0));
    ir_value *is_one = EITHER(equals_real(builder, w, 0), equals_real(builder, z, 1));
    complex_pair exact = {IF(is_one, NUMBER(1), NUMBER(0)), NUMBER(0)};
    return choose(builder, EITHER(vanishes, is_one), exact, result);
}

/* -i log((w + iz) / sqrt(w^2 + z^2)) */
static complex_pair arc_tangent_of_two(ir_builder *builder, complex_pair z, complex_pair w) {
    complex_pair plus = {SUBTRACT(w.real, z.imaginary), ADD(w.imaginary, z.real)};
    complex_pair minus = {ADD(w.real, z.imaginary), SUBTRACT(w.imaginary, z.real)};
    complex_pair radius = square_root(builder, multiply(builder, plus, minus));
    complex_pair angle = logarithm(builder, divide(builder, plus, radius));
    return (complex_pair){angle.imaginary, APPLY(NEGATE, angle.real)};
}

/* Swapping the parts before and after turns a hyperbolic odd function into its circular kin, and
 * back. All but the common functions are computed in f64, which the constants above assume. */
static const struct {
    complex_function *unary;
    complex_pair (*binary)(ir_builder *builder, complex_pair z, complex_pair w);
    bool swaps, keeps_precision;
} functions[IR_OP_COUNT] = {
    [IR_MULTIPLY] = {.binary = multiply, .keeps_precision = true},
    [IR_DIVIDE] = {.binary = divide, .keeps_precision = true},
    [IR_POWER] = {.binary = power},
    [IR_ATAN2] = {.binary = arc_tangent_of_two},
    [IR_ABS] = {absolute, .keeps_precision = true},
    [IR_SIGN] = {direction_of, .keeps_precision = true},
    [IR_SQRT] = {square_root, .keeps_precision = true},
    [IR_EXP] = {exponential, .keeps_precision = true},
    [IR_LOG] = {logarithm, .keeps_precision = true},
    [IR_RSQRT] = {.unary = reciprocal_root},
    [IR_CBRT] = {.unary = cube_root},
    [IR_EXPM1] = {.unary = exponential_minus_one},
    [IR_LOG1P] = {.unary = logarithm_plus_one},
    [IR_LOGISTIC] = {.unary = logistic},
    [IR_SINH] = {.unary = hyperbolic_sine},
    [IR_SIN] = {hyperbolic_sine, .swaps = true},
    [IR_COSH] = {.unary = hyperbolic_cosine},
    [IR_COS] = {.unary = cosine},
    [IR_TANH] = {.unary = hyperbolic_tangent},
    [IR_TAN] = {hyperbolic_tangent, .swaps = true},
    [IR_ASIN] = {.unary = arc_sine},
    [IR_ASINH] = {arc_sine, .swaps = true},
    [IR_ACOS] = {.unary = arc_cosine},
    [IR_ACOSH] = {.unary = area_cosine},
    [IR_ATANH] = {.unary = area_tangent},
    [IR_ATAN] = {area_tangent, .swaps = true},
};

static complex_pair converted(ir_builder *builder, complex_pair z, wf_dtype dtype) {
    ir_value *real = ir_convert(builder, z.real, dtype);
    return (complex_pair){real, z.imaginary ? ir_convert(builder, z.imaginary, dtype) : NULL};
}

complex_pair complex_elementwise(ir_builder *builder, ir_op op, complex_pair z, complex_pair w) {
    wf_dtype dtype = z.real->type.dtype, working = functions[op].keeps_precision ? dtype : WF_F64;
    ENSURE(functions[op].unary || functions[op].binary);
    z = converted(builder, z, working);
    if (functions[op].binary)
        z = functions[op].binary(builder, z, converted(builder, w, working));
    else if (functions[op].swaps)
        z = swapped(functions[op].unary(builder, swapped(z)));
    else
        z = functions[op].unary(builder, z);
    return converted(builder, z, dtype);
}
