/* Measures the worst error of each f32 function in compiled code, against libm in double.
 *
 *     ulp TARGET STRIDE [FUNCTION...]
 *
 * It visits every STRIDE-th bit pattern, so 1 is exhaustive. Functions of two arguments get that
 * many random pairs. Each row gives the worst error in ULP, where it was, and the time. */
#include "codegen/registry.h"
#include "ir/interpreter/special.h"
#include "tests/codegen/math/mapped.h"

#include <float.h>
#include <math.h>
#include <time.h>

enum { BLOCK = 4096, LANES = 16 };

static double rsqrt(double x) {
    return 1 / sqrt(x);
}

static double logistic(double x) {
    return 1 / (1 + exp(-x));
}

static double erf_inv(double x) {
    return (double)reference_erf_inv(x);
}

static double digamma(double x) {
    return (double)reference_digamma(x);
}

static double bessel_i1e(double x) {
    return (double)reference_bessel_i1e(x);
}

typedef struct {
    const char *name;
    ir_op op;
    double (*unary)(double);
    double (*binary)(double, double);
    bool is_one_sided; /* negative arguments mirror the positive ones, or all give NaN */
} function;

#define UNARY(name, op) {#name, op, name, NULL, false}
#define ONE_SIDED(name, op) {#name, op, name, NULL, true}
static const function functions[] = {
    UNARY(exp, IR_EXP),
    UNARY(expm1, IR_EXPM1),
    ONE_SIDED(log, IR_LOG),
    UNARY(log1p, IR_LOG1P),
    ONE_SIDED(tanh, IR_TANH),
    UNARY(logistic, IR_LOGISTIC),
    ONE_SIDED(erf, IR_ERF),
    UNARY(erfc, IR_ERFC),
    ONE_SIDED(erf_inv, IR_ERF_INV),
    ONE_SIDED(sin, IR_SIN),
    ONE_SIDED(cos, IR_COS),
    ONE_SIDED(tan, IR_TAN),
    ONE_SIDED(rsqrt, IR_RSQRT),
    ONE_SIDED(cbrt, IR_CBRT),
    ONE_SIDED(asin, IR_ASIN),
    UNARY(acos, IR_ACOS),
    ONE_SIDED(atan, IR_ATAN),
    ONE_SIDED(sinh, IR_SINH),
    ONE_SIDED(cosh, IR_COSH),
    ONE_SIDED(asinh, IR_ASINH),
    ONE_SIDED(acosh, IR_ACOSH),
    ONE_SIDED(atanh, IR_ATANH),
    UNARY(lgamma, IR_LGAMMA),
    UNARY(digamma, IR_DIGAMMA),
    ONE_SIDED(bessel_i1e, IR_BESSEL_I1E),
    {"pow", IR_POWER, NULL, pow, false},
    {"atan2", IR_ATAN2, NULL, atan2, false},
};

static float float_of(uint64_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* Infinity counts as 2^128. A wrong NaN, or a zero of the wrong sign, is an infinite error. */
static double error_in_ulp(float got, double want) {
    if (isnan(got) || isnan(want)) return isnan(got) && isnan(want) ? 0 : INFINITY;
    if (want == 0 && got == 0) return !signbit(got) == !signbit(want) ? 0 : INFINITY;
    double size = fabs(want), value = isinf(got) ? copysign(0x1p128, got) : got;
    if (size > 0x1p128) want = copysign(0x1p128, want);
    double normal = size < FLT_MIN ? FLT_MIN : size > FLT_MAX ? FLT_MAX : size, power;
    uint64_t bits;
    memcpy(&bits, &normal, sizeof bits);
    bits &= UINT64_C(0x7ff) << 52;
    memcpy(&power, &bits, sizeof power);
    return fabs(value - want) / power * 0x1p23;
}

/* Half of the pairs are any bits. In the rest the results spread over the whole range: powers of
 * bases near and far from 1, and angles all round the circle. */
static void draw_pair(ir_op op, uint64_t *state, float *x, float *y) {
    uint64_t bits = next_random(state), more = next_random(state);
    double unit = (double)(int64_t)more * 0x1p-63;
    *x = float_of(bits);
    *y = float_of(bits >> 32);
    if (more & 1) return;
    if (op == IR_POWER) *x = more & 2 ? fabsf(*x) : 0.5F + (float)(bits >> 40) * 0x1p-23F;
    *y = (float)(op == IR_POWER ? 105 * unit / log((double)*x) : *x * 4 * unit);
}

/* The best of many runs over arguments between 0 and 1, in the cache. */
static double nanoseconds_each(program_entry *entry, float *x, float *y, float *out) {
    for (int i = 0; i < BLOCK; i++) x[i] = y[i] = ((float)i + 0.5F) / (float)BLOCK;
    double best = INFINITY;
    for (int run = 0; run < 200; run++) {
        struct timespec start, end;
        clock_gettime(CLOCK_MONOTONIC, &start);
        entry((void *[]){x, y, out}, 0, BLOCK, NULL);
        clock_gettime(CLOCK_MONOTONIC, &end);
        best = fmin(best, 1e9 * (double)(end.tv_sec - start.tv_sec) +
                              (double)(end.tv_nsec - start.tv_nsec));
    }
    return best / (double)BLOCK;
}

static void sweep(const function *f, program_entry *entry, uint64_t stride) {
    static _Alignas(64) float x[BLOCK], y[BLOCK], out[BLOCK];
    double worst = 0, worst_x = 0, worst_y = 0;
    uint64_t state = 1;
    for (uint64_t bits = 0; bits <= (f->is_one_sided ? INT32_MAX : UINT32_MAX);) {
        for (int i = 0; i < BLOCK; i++, bits += stride) {
            x[i] = float_of(bits);
            if (f->binary) draw_pair(f->op, &state, &x[i], &y[i]);
        }
        entry((void *[]){x, y, out}, 0, BLOCK, NULL);
        for (int i = 0; i < BLOCK; i++) {
            double error = error_in_ulp(out[i], f->unary ? f->unary(x[i]) : f->binary(x[i], y[i]));
            if (error <= worst) continue;
            worst = error;
            worst_x = x[i];
            worst_y = y[i];
        }
    }
    printf("%-10s %6.2f ULP  %6.3f ns  at %a", f->name, worst, nanoseconds_each(entry, x, y, out),
           worst_x);
    if (f->binary) printf(", %a", worst_y);
    printf("\n");
    fflush(stdout);
}

int main(int count, char **arguments) {
    uint64_t stride = count > 2 ? strtoull(arguments[2], NULL, 10) : 0;
    codegen_target target;
    if (!stride || stride > UINT32_MAX || target_for_cpu(arguments[1], &target) ||
        !target_runs_here(&target)) {
        fprintf(stderr, "usage: ulp TARGET STRIDE [FUNCTION...], with a target that runs here\n");
        return 2;
    }
    for (int f = 0; f < COUNT_OF(functions); f++) {
        bool is_wanted = count == 3;
        for (int i = 3; i < count; i++) is_wanted |= !strcmp(arguments[i], functions[f].name);
        if (!is_wanted) continue;
        arena *memory = arena_create();
        mapping map = mapping_begin(memory, WF_F32, BLOCK);
        mapping_add_op(&map, functions[f].op);
        loaded_kernel loaded = mapping_load(&map, arguments[1], LANES);
        sweep(&functions[f], loaded.entry, stride);
        unload_kernel(&loaded);
        arena_release(memory);
    }
    return 0;
}
