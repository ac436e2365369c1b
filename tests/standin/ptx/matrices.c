/* The matrices whose fragments a warp holds: ldmatrix and mma. In every fragment, the four lanes
 * of a group share a row or a column. */
#include "ptx/thread.h"

#include <string.h>

enum { GROUP = 4, MATRIX_ROWS = 8, ROW_BYTES = 16 };

/* Lanes 8m to 8m + 7 give the addresses of the rows of matrix m. On sm_75 the addresses that are
 * not used must be valid too. */
CUresult warp_load_matrices(ptx_thread *lanes) {
    const ptx_instruction *i = lanes->at;
    uint16_t rows[PTX_WARP][ROW_BYTES / 2];
    int row_count = MATRIX_ROWS * i->count;
    int addresses = lanes->launch->kernel->capability < 80 ? PTX_WARP : row_count;
    for (int lane = 0; lane < addresses; lane++) {
        uint64_t address = *operand_of(&lanes[lane], i->count) + (uint64_t)i->offset;
        ptx_access a = {ACCESS_READ, i->space, address, ROW_BYTES, ROW_BYTES};
        TRY(lane < row_count ? thread_access(&lanes[lane], &a) : thread_locate(&lanes[lane], &a));
        if (a.space != SPACE_SHARED)
            return thread_fault(&lanes[lane], CUDA_ERROR_ILLEGAL_ADDRESS,
                                "a matrix is not in shared memory");
        memcpy(rows[lane], a.data, ROW_BYTES);
    }
    for (int m = 0; m < i->count; m++) {
        __auto_type matrix = rows + MATRIX_ROWS * m;
        for (int lane = 0; lane < PTX_WARP; lane++) {
            int group = lane / GROUP, first = 2 * (lane % GROUP);
            uint64_t *result = operand_of(&lanes[lane], m);
            if (i->flags & FLAG_TRANSPOSE)
                *result = matrix[first][group] | (uint64_t)matrix[first + 1][group] << 16;
            else
                *result = matrix[group][first] | (uint64_t)matrix[group][first + 1] << 16;
        }
    }
    return CUDA_SUCCESS;
}

/* Where each operand starts among an instruction's slots. */
enum { MATRIX_D = 0, MATRIX_A = 4, MATRIX_B = 8, MATRIX_C = 10 };
enum { MOST_DEPTH = 32 };

static int elements_in_register(const ptx_type *type) {
    return type->bits < 32 ? 32 / type->bits : 1;
}

/* A double holds every sum of bytes exactly. A tf32 is an f32 whose low bits are ignored. */
static double decode(const ptx_type *type, uint64_t bits) {
    if (type->format) return float_decode(type->format, bits);
    if (type->class == TYPE_BITS) return float_decode(&format_f32, bits & TF32_MASK);
    return (double)(int64_t)extend(type, bits);
}

static uint64_t encode(const ptx_instruction *i, double sum) {
    if (i->type->format == &format_f32) return bits_of_single((float)sum);
    if (i->type->format) return float_encode(i->type->format, sum, ROUND_NEAREST, false);
    if ((i->flags & FLAG_SATURATE) && sum > INT32_MAX) sum = INT32_MAX;
    if ((i->flags & FLAG_SATURATE) && sum < INT32_MIN) sum = INT32_MIN;
    return (uint32_t)(int64_t)sum;
}

/* A register holds a run of neighbours along k, and a group's four follow each other. `block`
 * counts such fours, and element k of group g goes to matrix[k][g]. */
static void read_fragment(const ptx_type *type, const uint64_t *registers, int block,
                          double matrix[MOST_DEPTH][MATRIX_ROWS]) {
    int count = elements_in_register(type);
    for (int lane = 0; lane < PTX_WARP; lane++)
        for (int n = 0; n < count; n++)
            matrix[count * (GROUP * block + lane % GROUP) + n][lane / GROUP] =
                decode(type, registers[lane] >> n * type->bits);
}

/* The upper eight rows, then the lower. The small shapes have zeros in the slots that they lack. */
void warp_multiply_matrices(ptx_thread *lanes) {
    const ptx_instruction *i = lanes->at;
    double a[2][MOST_DEPTH][MATRIX_ROWS], b[MOST_DEPTH][MATRIX_ROWS];
    double sums[2][MATRIX_ROWS][MATRIX_ROWS];
    for (int n = 0; n < 4; n++) {
        read_fragment(i->source, operand_of(lanes, MATRIX_A + n), n / 2, a[n % 2]);
        if (n < 2) read_fragment(i->second_source, operand_of(lanes, MATRIX_B + n), n, b);
        const uint64_t *c = operand_of(lanes, MATRIX_C + n);
        for (int lane = 0; lane < PTX_WARP; lane++)
            sums[n / 2][lane / GROUP][2 * (lane % GROUP) + n % 2] = decode(i->type, c[lane]);
    }
    int depth = 2 * GROUP * elements_in_register(i->source);
    for (int half = 0; half < 2; half++)
        for (int k = 0; k < depth; k++)
            for (int row = 0; row < MATRIX_ROWS; row++)
                for (int column = 0; column < MATRIX_ROWS; column++)
                    sums[half][row][column] += a[half][k][row] * b[k][column];
    for (int n = 0; n < 4; n++) {
        uint64_t *d = operand_of(lanes, MATRIX_D + n);
        for (int lane = 0; lane < PTX_WARP; lane++)
            d[lane] = encode(i, sums[n / 2][lane / GROUP][2 * (lane % GROUP) + n % 2]);
    }
}
