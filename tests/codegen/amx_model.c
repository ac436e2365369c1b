/* The instructions as Intel's manual defines them, for registers of any shape. Beyond that, a
 * register must be written before it is read, and each configuration must be released. */
#include "tests/codegen/amx_model.h"

#include "codegen/cpu/x86/amx.h"
#include "codegen/cpu/x86/x86.h"
#include "codegen/llvm/isa.h"
#include "support/integer.h"

#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TILES = 8, MOST_ROWS = 16, MOST_ROW_BYTES = 64 };

typedef struct {
    int rows, row_bytes; /* both 0 unless it is configured */
    bool is_written;
    uint8_t bytes[MOST_ROWS][MOST_ROW_BYTES];
} tile;

static _Thread_local tile tiles[TILES];
static atomic_long multiplications, configurations;

static void require(bool holds, const char *rule) {
    if (holds) return;
    fprintf(stderr, "AMX: %s\n", rule);
    abort();
}

static void ldtilecfg(const uint8_t *bytes) {
    require(bytes[0] == 1, "the palette must be 1");
    for (int i = 1; i < 64; i++) {
        bool is_shape = (i >= 16 && i < 32) || (i >= 48 && i < 56);
        require(is_shape || !bytes[i], "the starting row and reserved bytes must be 0");
    }
    for (int i = 0; i < TILES; i++) {
        tile *t = &tiles[i];
        *t = (tile){bytes[48 + i], bytes[16 + 2 * i] | bytes[17 + 2 * i] << 8};
        require(t->rows <= MOST_ROWS && t->row_bytes <= MOST_ROW_BYTES, "a tile is too large");
        require(!t->rows == !t->row_bytes && t->row_bytes % 4 == 0, "a tile's shape is invalid");
    }
    configurations++;
}

static void tilerelease(void) {
    memset(tiles, 0, sizeof tiles);
    configurations--;
}

/* The caller sets only the low byte of the number. */
static tile *tile_at(unsigned number) {
    number &= UINT8_MAX;
    require(number < TILES && tiles[number].rows, "a tile is not configured");
    return &tiles[number];
}

static tile *written_tile(unsigned number) {
    require(tile_at(number)->is_written, "a tile is read before it is written");
    return tile_at(number);
}

static void tilezero(unsigned number) {
    tile *t = tile_at(number);
    memset(t->bytes, 0, sizeof t->bytes);
    t->is_written = true;
}

static void tileloadd(unsigned number, const char *base, int64_t stride) {
    tilezero(number);
    tile *t = tile_at(number);
    for (int r = 0; r < t->rows; r++) memcpy(t->bytes[r], base + r * stride, (size_t)t->row_bytes);
}

static void tilestored(unsigned number, char *base, int64_t stride) {
    const tile *t = written_tile(number);
    for (int r = 0; r < t->rows; r++) memcpy(base + r * stride, t->bytes[r], (size_t)t->row_bytes);
}

/* Adds to the word at `sum` the product of a row of x with the words at `column` in y's rows. */
typedef void dot_product(uint8_t *sum, const uint8_t *row, const tile *y, int column, int signs);

static void multiply(unsigned to, unsigned left, unsigned right, dot_product *dot, int signs) {
    tile *sums = written_tile(to);
    const tile *x = written_tile(left), *y = written_tile(right);
    require(sums != x && sums != y && x != y, "the three tiles must differ");
    require(sums->rows == x->rows && sums->row_bytes == y->row_bytes && x->row_bytes == 4 * y->rows,
            "the shapes do not agree");
    for (int r = 0; r < sums->rows; r++)
        for (int column = 0; column < sums->row_bytes; column += 4)
            dot(&sums->bytes[r][column], x->bytes[r], y, column, signs);
    multiplications++;
}

enum { LEFT_SIGNED = 1, RIGHT_SIGNED = 2 };

static int32_t extended(uint8_t byte, bool is_signed) {
    return is_signed && byte > INT8_MAX ? byte - 256 : byte;
}

static void dot_bytes(uint8_t *sum, const uint8_t *row, const tile *y, int column, int signs) {
    uint32_t total;
    memcpy(&total, sum, sizeof total);
    for (int k = 0; k < 4 * y->rows; k++)
        total += (uint32_t)(extended(row[k], signs & LEFT_SIGNED) *
                            extended(y->bytes[k / 4][column + k % 4], signs & RIGHT_SIGNED));
    memcpy(sum, &total, sizeof total);
}

static float flushed(float x) {
    return fpclassify(x) == FP_SUBNORMAL ? copysignf(0, x) : x;
}

static float from_bf16(const uint8_t *bytes) {
    float x;
    memcpy(&x, (uint8_t[]){0, 0, bytes[0], bytes[1]}, sizeof x);
    return flushed(x);
}

/* The even and the odd terms are summed apart. */
static void dot_bf16(uint8_t *sum, const uint8_t *row, const tile *y, int column, int signs) {
    (void)signs;
    float total, parts[2] = {0};
    for (int k = 0; k < 2 * y->rows; k++, row += 2) {
        float factor = from_bf16(&y->bytes[k / 2][column + k % 2 * 2]);
        parts[k % 2] = flushed(fmaf(from_bf16(row), factor, parts[k % 2]));
    }
    memcpy(&total, sum, sizeof total);
    total = flushed(flushed(total) + flushed(parts[0] + parts[1]));
    memcpy(sum, &total, sizeof total);
}

#define MULTIPLICATION(name, dot, signs)                           \
    static void name(unsigned to, unsigned left, unsigned right) { \
        multiply(to, left, right, dot, signs);                     \
    }
MULTIPLICATION(tdpbssd, dot_bytes, LEFT_SIGNED | RIGHT_SIGNED)
MULTIPLICATION(tdpbsud, dot_bytes, LEFT_SIGNED)
MULTIPLICATION(tdpbusd, dot_bytes, RIGHT_SIGNED)
MULTIPLICATION(tdpbuud, dot_bytes, 0)
MULTIPLICATION(tdpbf16ps, dot_bf16, 0)

static uintptr_t model_of(const char *intrinsic) {
    const struct {
        const char *intrinsic;
        uintptr_t address;
    } models[] = {
        {"llvm.x86.ldtilecfg", (uintptr_t)ldtilecfg},
        {"llvm.x86.tilerelease", (uintptr_t)tilerelease},
        {"llvm.x86.tilezero", (uintptr_t)tilezero},
        {"llvm.x86.tileloadd64", (uintptr_t)tileloadd},
        {"llvm.x86.tilestored64", (uintptr_t)tilestored},
        {"llvm.x86.tdpbssd", (uintptr_t)tdpbssd},
        {"llvm.x86.tdpbsud", (uintptr_t)tdpbsud},
        {"llvm.x86.tdpbusd", (uintptr_t)tdpbusd},
        {"llvm.x86.tdpbuud", (uintptr_t)tdpbuud},
        {"llvm.x86.tdpbf16ps", (uintptr_t)tdpbf16ps},
    };
    for (int i = 0; i < COUNT_OF(models); i++)
        if (!strcmp(models[i].intrinsic, intrinsic)) return models[i].address;
    require(false, "an instruction has no model");
    return 0;
}

static LLVMValueRef emit_modelled(emitter *e, const k_value *value) {
    LLVMValueRef call = x86_llvm.emit(e, value);
    if (value->op != K_COMMAND) return call;
    LLVMValueRef intrinsic = LLVMGetCalledValue(call);
    uintptr_t model = model_of(LLVMGetValueName2(intrinsic, &(size_t){0}));
    LLVMSetOperand(
        call, LLVMGetNumArgOperands(call),
        LLVMConstIntToPtr(llvm_constant(e, WF_I64, (int64_t)model), LLVMTypeOf(intrinsic)));
    return call;
}

void add_modelled_amx(codegen_target *target) {
    static llvm_isa modelled;
    modelled = x86_llvm;
    modelled.emit = emit_modelled;
    program_isa real = target->isa;
    x86_add_amx(target);
    target->isa = real;
    target->llvm = &modelled;
}

int64_t modelled_multiplications(void) {
    require(configurations == 0, "a kernel has not released its tiles");
    return atomic_exchange(&multiplications, 0);
}
