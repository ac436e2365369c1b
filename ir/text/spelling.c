/* How each op's attributes are written. */
#include "ir/text/spelling.h"

/* In the order of the enums in ops.h. */
static const char *const directions[] = {
    "comparison_direction", "EQ", "NE", "LT", "LE", "GT", "GE", NULL};
static const char *const fft_kinds[] = {"fft_type", "FFT", "IFFT", "RFFT", "IRFFT", NULL};
static const char *const transposes[] = {"transpose", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT", NULL};
static const char *const distributions[] = {"rng_distribution", "UNIFORM", "NORMAL", NULL};

/* The reader takes the cases after the second as the first. */
static const char *const orders[] = {"comparison_type", "NOTYPE",   "TOTALORDER", "FLOAT",
                                     "SIGNED",          "UNSIGNED", NULL};

#define SPELL(name, pretty, form, absent) {name, pretty, FORM_##form, ABSENT_##absent, 0, NULL}
#define PART(name, pretty, form, absent, part) \
    {name, pretty, FORM_##form, ABSENT_##absent, part, NULL}
#define WORD(name, pretty, absent, words) {name, pretty, FORM_ENUM, ABSENT_##absent, 0, words}
#define FIELD(name) SPELL(name, NULL, ARRAY, EMPTY)
#define GATHER_FIELDS                                                                    \
    FIELD("offset_dims"), FIELD("collapsed_slice_dims"), FIELD("operand_batching_dims"), \
        FIELD("start_indices_batching_dims"), FIELD("start_index_map"),                  \
        SPELL("index_vector_dim", NULL, NUMBER, ZERO)
#define CONVOLUTION_SPELLINGS                                                                      \
    PART("dimension_numbers", "dim_numbers", LAYOUT, ERROR, 0),                                    \
        PART("dimension_numbers", "dim_numbers", LAYOUT, ERROR, 1),                                \
        PART("dimension_numbers", "dim_numbers", LAYOUT, ERROR, 2),                                \
        SPELL("window_strides", "stride", ARRAY, ONE), PART("padding", "pad", PADDING, ZERO, 0),   \
        PART("padding", "pad", PADDING, ZERO, 1), SPELL("lhs_dilation", "lhs_dilate", ARRAY, ONE), \
        SPELL("rhs_dilation", "rhs_dilate", ARRAY, ONE),                                           \
        SPELL("window_reversal", "reverse", FLAGS, ZERO),                                          \
        SPELL("feature_group_count", NULL, NUMBER, ONE),                                           \
        SPELL("batch_group_count", NULL, NUMBER, ONE)

const op_spelling op_spellings[IMPORT_KIND_LIMIT] = {
    [IR_IOTA].at = {SPELL("iota_dimension", "dim", NUMBER, ERROR)},
    [IR_COMPARE].at = {WORD("comparison_direction", "", ERROR, directions),
                       WORD("compare_type", "", ZERO, orders)},
    [IR_REDUCE_PRECISION].at = {PART("exponent_bits", "format", INT32, ERROR, 0),
                                PART("mantissa_bits", "format", INT32, ERROR, 1)},
    [IR_BROADCAST].at = {SPELL("broadcast_dimensions", "dims", ARRAY, ERROR)},
    [IR_TRANSPOSE].at = {SPELL("permutation", "dims", ARRAY, ERROR)},
    [IR_SLICE].at = {PART("start_indices", "", RANGES, ERROR, 0),
                     PART("limit_indices", "", RANGES, ERROR, 1),
                     PART("strides", "", RANGES, ERROR, 2)},
    [IR_REVERSE].at = {SPELL("dimensions", "dims", ARRAY, ERROR)},
    [IR_PAD].at = {SPELL("edge_padding_low", "low", ARRAY, ERROR),
                   SPELL("edge_padding_high", "high", ARRAY, ERROR),
                   SPELL("interior_padding", "interior", ARRAY, ERROR)},
    [IR_CONCATENATE].at = {SPELL("dimension", "dim", NUMBER, ERROR)},
    [IR_DYNAMIC_SLICE].at = {SPELL("slice_sizes", "sizes", ARRAY, ERROR)},
    [IR_GATHER] = {{GATHER_FIELDS, SPELL("slice_sizes", NULL, ARRAY, ERROR)},
                   "dimension_numbers = #stablehlo.gather",
                   INDEXING_ATTRS},
    [IR_SCATTER] = {{FIELD("update_window_dims"), FIELD("inserted_window_dims"),
                     FIELD("input_batching_dims"), FIELD("scatter_indices_batching_dims"),
                     FIELD("scatter_dims_to_operand_dims"),
                     SPELL("index_vector_dim", NULL, NUMBER, ZERO),
                     SPELL("indices_are_sorted", NULL, PROMISE, EMPTY),
                     SPELL("unique_indices", NULL, PROMISE, EMPTY)},
                    "scatter_dimension_numbers = #stablehlo.scatter",
                    INDEXING_ATTRS},
    [IR_REDUCE].at = {SPELL("dimensions", NULL, ARRAY, ERROR)},
    [IR_REDUCE_WINDOW].at = {SPELL("window_dimensions", NULL, ARRAY, ERROR),
                             SPELL("window_strides", NULL, ARRAY, ONE),
                             PART("padding", NULL, PADDING, ZERO, 0),
                             PART("padding", NULL, PADDING, ZERO, 1),
                             SPELL("base_dilations", NULL, ARRAY, ONE),
                             SPELL("window_dilations", NULL, ARRAY, ONE)},
    [IR_SELECT_AND_SCATTER].at = {SPELL("window_dimensions", NULL, ARRAY, ERROR),
                                  SPELL("window_strides", NULL, ARRAY, ONE),
                                  PART("padding", NULL, PADDING, ZERO, 0),
                                  PART("padding", NULL, PADDING, ZERO, 1),
                                  SPELL(NULL, NULL, ARRAY, ONE), SPELL(NULL, NULL, ARRAY, ONE)},
    [IR_SORT].at = {SPELL("dimension", NULL, NUMBER, LAST)},
    [IR_TOP_K].at = {SPELL("k", NULL, NUMBER, ERROR)},
    [IR_DOT] = {{PART("lhs_batching_dimensions", "batching_dims", PAIRED, EMPTY, 0),
                 PART("rhs_batching_dimensions", "batching_dims", PAIRED, EMPTY, 1),
                 PART("lhs_contracting_dimensions", "contracting_dims", PAIRED, EMPTY, 0),
                 PART("rhs_contracting_dimensions", "contracting_dims", PAIRED, EMPTY, 1),
                 SPELL("algorithm", "algorithm", ALGORITHM, ZERO)},
                "dot_dimension_numbers = #stablehlo.dot",
                DOT_ALLOW_TF32},
    [IR_CONVOLUTION].at = {CONVOLUTION_SPELLINGS},
    [IR_FFT].at = {WORD("fft_type", "type", ERROR, fft_kinds),
                   SPELL("fft_length", "length", ARRAY, ERROR)},
    [IR_TRIANGULAR_SOLVE].at = {SPELL("left_side", NULL, FLAG, ERROR),
                                SPELL("lower", NULL, FLAG, ERROR),
                                SPELL("unit_diagonal", NULL, FLAG, ERROR),
                                WORD("transpose_a", NULL, ERROR, transposes)},
    [IR_CHOLESKY].at = {SPELL("lower", "lower", FLAG, ZERO)},
    [IR_REFLECT].at = {SPELL("adjoint", NULL, FLAG, ZERO), SPELL("triangular", NULL, FLAG, ZERO)},
    [IR_TRIDIAGONAL_SOLVE].at = {SPELL("perturbs", NULL, FLAG, ZERO)},
    [IR_EIGH].at = {SPELL("vectors", NULL, NUMBER, ERROR)},
    [IR_SVD].at = {SPELL("vectors", NULL, NUMBER, ERROR)},
    [IR_ALL_GATHER].at = {SPELL("all_gather_dim", NULL, NUMBER, ERROR)},
    [IR_REDUCE_SCATTER].at = {SPELL("scatter_dimension", NULL, NUMBER, ERROR)},
    [IR_ALL_TO_ALL].at = {SPELL("split_dimension", NULL, NUMBER, ERROR),
                          SPELL("concat_dimension", NULL, NUMBER, ERROR)},
    [IR_PERMUTE].at = {SPELL(NULL, NULL, ARRAY, EMPTY)}, /* see read_sdy.c */

    [IMPORT_DIMENSION_SIZE].at = {SPELL("dimension", "dim", NUMBER, ERROR)},
    [IMPORT_BATCH_NORM_INFERENCE].at = {SPELL("feature_index", NULL, NUMBER, ERROR)},
    [IMPORT_BATCH_NORM_TRAINING].at = {SPELL("feature_index", NULL, NUMBER, ERROR)},
    [IMPORT_BATCH_NORM_GRAD].at = {SPELL("feature_index", NULL, NUMBER, ERROR)},
    [IMPORT_DYNAMIC_BROADCAST].at = {SPELL("broadcast_dimensions", "dims", ARRAY, ERROR),
                                     FIELD("known_expanding_dimensions"),
                                     FIELD("known_nonexpanding_dimensions")},
    [IMPORT_DYNAMIC_IOTA].at = {SPELL("iota_dimension", "dim", NUMBER, ERROR)},
    [IMPORT_DYNAMIC_GATHER].at = {GATHER_FIELDS},
    [IMPORT_DYNAMIC_CONVOLUTION].at = {CONVOLUTION_SPELLINGS},
    [IMPORT_RAGGED_DOT].at = {FIELD("lhs_batching_dimensions"), FIELD("rhs_batching_dimensions"),
                              FIELD("lhs_contracting_dimensions"),
                              FIELD("rhs_contracting_dimensions"), FIELD("lhs_ragged_dimensions"),
                              FIELD("rhs_group_dimensions")},
    [IMPORT_SCAN].at = {SPELL("dimension", NULL, NUMBER, ERROR),
                        SPELL("is_reverse", NULL, FLAG, ZERO),
                        SPELL("is_associative", NULL, FLAG, ZERO), FIELD("operandSegmentSizes"),
                        FIELD("resultSegmentSizes"), SPELL("scan_dim_size", NULL, NUMBER, ZERO)},
    [IMPORT_RNG].at = {WORD("rng_distribution", "distribution", ERROR, distributions)},
};
