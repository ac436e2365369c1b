/* A tile in a matrix unit. Its copied rows and its panel are laid out as the unit reads them, and
 * the depth is whole squares, so every register has its full shape. */
#include "codegen/cpu/products/unit.h"

#include "codegen/cpu/products/tile_writer.h"
#include "codegen/kernel/place.h"
#include "support/integer.h"

enum { WORD_BYTES = 4 };
enum { FIRST_LEFT = UNIT_SIDE * UNIT_SIDE, FIRST_RIGHT = FIRST_LEFT + UNIT_SIDE }; /* registers */

/* By Intel's optimisation manual, a multiplication issues in a cycle for each row, and a load from
 * L2 takes as long. They are taken not to overlap, as none of this has been timed. */
double unit_cycles(const matrix_instruction *instruction, int64_t m, int64_t n, int64_t depth) {
    int64_t rows = ceil_divide(m, instruction->m), columns = ceil_divide(n, instruction->n);
    double loads = (double)rows * (double)ceil_divide(columns, UNIT_SIDE) +
                   (double)columns * (double)ceil_divide(rows, UNIT_SIDE);
    double steps = (double)ceil_divide(depth, instruction->k);
    return steps * ((double)rows * (double)columns + loads) * instruction->m;
}

static void command(contraction *c, unit_command which, k_value *x, k_value *y, k_value *z) {
    k_place_here(c->k, (k_value){.op = K_COMMAND, .number = which, .operands = {x, y, z}});
}

static k_value *unit_register(contraction *c, int number) {
    return k_int(c->k, WF_U8, number);
}

static k_value *sums_register(contraction *c, int row, int column) {
    return unit_register(c, row * UNIT_SIDE + column);
}

/* The offset and the stride are in words. */
static void move_square(contraction *c, unit_command which, k_value *square, k_value *buffer,
                        k_value *offset, int64_t stride) {
    command(c, which, square, k_advance(WF_I32, buffer, offset),
            k_index(c->k, stride * WORD_BYTES));
}

static unit_command multiplication(const contraction *c) {
    if (c->instruction->in == WF_BF16) return UNIT_MULTIPLY_BF16;
    if (is_signed(c->lhs)) return is_signed(c->rhs) ? UNIT_MULTIPLY_I8_I8 : UNIT_MULTIPLY_I8_U8;
    return is_signed(c->rhs) ? UNIT_MULTIPLY_U8_I8 : UNIT_MULTIPLY_U8_U8;
}

static void load_columns(contraction *c, k_value *word, int column) {
    index_space *space = &c->e->space;
    affine index[] = {c->batch, c->panel, index_below(c, word, c->rhs->type.dims[2]),
                      affine_constant((int64_t)column * c->lanes)};
    k_value *offset =
        affine_emit(space, affine_flatten(space, ir_shape(c->rhs->type), index), WF_I64);
    move_square(c, UNIT_LOAD, unit_register(c, FIRST_RIGHT + column),
                evaluator_buffer(c->e, c->rhs), offset, c->width);
}

/* Each factor is loaded just before its first use, so that loads overlap multiplications. */
static void multiply_squares(contraction *c, k_value *word, k_value *copied_word) {
    int side = c->instruction->m;
    for (int r = 0; r < c->rows / side; r++) {
        k_value *left = unit_register(c, FIRST_LEFT + r);
        k_value *offset = k_add(copied_word, k_index(c->k, copied_stride(c) * side * r));
        move_square(c, UNIT_LOAD, left, copied_start(c), offset, copied_stride(c));
        for (int v = 0; v < c->vectors; v++) {
            if (r == 0) load_columns(c, word, v);
            command(c, multiplication(c), sums_register(c, r, v), left,
                    unit_register(c, FIRST_RIGHT + v));
        }
    }
}

void open_unit(contraction *c) {
    ENSURE(c->lhs->type.dims[3] % c->instruction->k == 0);
    command(c, UNIT_OPEN, NULL, NULL, NULL);
}

k_value *multiply_in_unit(contraction *c, span depth) {
    int side = c->instruction->m, step = words_at_once(c->instruction);
    for (int r = 0; r < c->rows / side; r++)
        for (int v = 0; v < c->vectors; v++)
            command(c, UNIT_ZERO, sums_register(c, r, v), NULL, NULL);

    /* The runs of an outer depth follow one another, in the rows as in the panel. */
    int64_t run = c->outer_depth > 1 ? c->inner_depth : 1;
    int64_t words = (c->chunk ? c->chunk : depth_steps(c)) * run;
    k_value *first = k_mul(depth.first, k_index(c->k, run));
    k_value *word = k_for_about(first, k_mul(depth.end, k_index(c->k, run)), step, words / step);
    multiply_squares(c, word, k_sub(word, first));
    k_end(c->k);

    k_value *tile = k_scratch(c->k, c->rows * c->width * WORD_BYTES);
    for (int r = 0; r < c->rows / side; r++)
        for (int v = 0; v < c->vectors; v++)
            move_square(c, UNIT_STORE, sums_register(c, r, v), tile,
                        k_index(c->k, c->width * side * r + (int64_t)c->lanes * v), c->width);
    return tile;
}

/* While it is open, each switch of threads saves its registers, and the core cannot sleep deeply.
 */
void close_unit(contraction *c) {
    command(c, UNIT_CLOSE, NULL, NULL, NULL);
}
