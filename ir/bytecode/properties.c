/* The ops that have attributes of their own, or a later version than the first. Bytecode stores
 * these attributes in the alphabetical order of VHLO's names. Here they have StableHLO's, marked:
 *
 *     .name   a field of the row's structure
 *     @name   names a function, or several
 *     =name   a constant's elements
 *     ?name   may be absent */
#include "ir/bytecode/decoder.h"

#define OP(name, properties) {name, properties, NULL, ROLE_OP}
#define STRUCTURED(name, properties, structure) {name, properties, structure, ROLE_OP}
#define APPROXIMATE(name) OP(name, "result_accuracy")
#define CHANNELLED(name, properties) \
    STRUCTURED(name, properties, "channel_handle = #stablehlo.channel_handle<")

#define CONVOLUTION(name, padding)                                                                 \
    STRUCTURED(name,                                                                               \
               "batch_group_count feature_group_count .input_batch_dimension "                     \
               ".input_feature_dimension .input_spatial_dimensions "                               \
               ".kernel_input_feature_dimension .kernel_output_feature_dimension "                 \
               ".kernel_spatial_dimensions lhs_dilation .output_batch_dimension "                  \
               ".output_feature_dimension .output_spatial_dimensions " padding "precision_config " \
               "rhs_dilation window_reversal window_strides",                                      \
               "dimension_numbers = #stablehlo.conv<raw ")

#define DOT(name, scaling, sparsity)                                                      \
    STRUCTURED(name,                                                                      \
               ".accumulation_type .allow_imprecise_accumulation " scaling                \
               "lhs_batching_dimensions .lhs_component_count lhs_contracting_dimensions " \
               ".lhs_precision_type .num_primitive_operations precision_config "          \
               "rhs_batching_dimensions .rhs_component_count rhs_contracting_dimensions " \
               ".rhs_precision_type" sparsity,                                            \
               "algorithm = #stablehlo.dot_algorithm<")

#define CUSTOM_CALL(name, tilings)                                                               \
    OP(name, "api_version backend_config call_target_name @called_computations has_side_effect " \
             "operand_layouts output_operand_aliases result_layouts" tilings)

static const op_encoding builtin_ops[] = {
    OP("module", "?sym_name ?sym_visibility"),
    {"unrealized_conversion_cast", "", NULL, ROLE_CAST},
};

static const op_encoding sdy_ops[] = {
    OP("constant", "=value"),
    OP("manual_computation", "in_shardings manual_axes out_shardings"),
    OP("mesh", "mesh sym_name"),
    OP("propagation_barrier", "allowed_direction"),
    OP("reshard", "sharding"),
    OP("sharding_constraint", "sharding"),
    OP("sharding_group", "group_id"),
};

static const op_encoding vhlo_ops[] = {
    {"func_v1", "arg_attrs function_type res_attrs sym_name sym_visibility", NULL, ROLE_FUNCTION},
    {"return_v1", "", NULL, ROLE_RETURN},
    {"call_v1", "@callee", NULL, ROLE_CALL},
    CHANNELLED("all_gather_v1", "all_gather_dim .handle replica_groups use_global_device_ids"),
    CHANNELLED("all_gather_v2", "all_gather_dim .handle replica_groups use_global_device_ids"),
    CHANNELLED("all_reduce_v1", ".handle replica_groups use_global_device_ids"),
    CHANNELLED("all_reduce_v2", ".handle replica_groups use_global_device_ids"),
    CHANNELLED("all_to_all_v1",
               ".handle concat_dimension replica_groups split_count split_dimension"),
    CHANNELLED("all_to_all_v2",
               ".handle concat_dimension replica_groups split_count split_dimension"),
    OP("batch_norm_grad_v1", "epsilon feature_index"),
    OP("batch_norm_inference_v1", "epsilon feature_index"),
    OP("batch_norm_training_v1", "epsilon feature_index"),
    OP("broadcast_in_dim_v1", "broadcast_dimensions"),
    OP("broadcast_v1", "broadcast_sizes"),
    APPROXIMATE("cbrt_v2"),
    OP("cholesky_v1", "lower"),
    CHANNELLED("collective_broadcast_v1", ".handle replica_groups"),
    CHANNELLED("collective_broadcast_v2", ".handle has_dynamic_root replica_groups"),
    CHANNELLED("collective_permute_v1", ".handle source_target_pairs"),
    CHANNELLED("collective_reduce_v1",
               ".handle has_dynamic_root replica_groups use_global_device_ids"),
    OP("compare_v1", "compare_type comparison_direction"),
    OP("composite_v1", "composite_attributes @decomposition name version"),
    OP("composite_v2", "composite_attributes @decomposition name version"),
    OP("concatenate_v1", "dimension"),
    OP("constant_v1", "=value"),
    CONVOLUTION("convolution_v1", "padding "),
    APPROXIMATE("cosine_v2"),
    CUSTOM_CALL("custom_call_v1", ""),
    CUSTOM_CALL("custom_call_v2", " result_tilings"),
    OP("dot_general_v1", "lhs_batching_dimensions lhs_contracting_dimensions precision_config "
                         "rhs_batching_dimensions rhs_contracting_dimensions"),
    DOT("dot_general_v2", "", ""),
    DOT("dot_general_v3", "block_scaling_config ", " sparsity_config"),
    OP("dot_v1", "precision_config"),
    OP("dynamic_broadcast_in_dim_v1",
       "broadcast_dimensions known_expanding_dimensions known_nonexpanding_dimensions"),
    CONVOLUTION("dynamic_conv_v2", ""),
    OP("dynamic_gather_v1",
       "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims start_index_map"),
    OP("dynamic_gather_v2", "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims "
                            "operand_batching_dims start_index_map start_indices_batching_dims"),
    OP("dynamic_iota_v1", "iota_dimension"),
    OP("dynamic_slice_v1", "slice_sizes"),
    OP("einsum_v1", "einsum_config"),
    APPROXIMATE("exp2_v1"),
    APPROXIMATE("exponential_minus_one_v2"),
    APPROXIMATE("exponential_v2"),
    OP("fft_v1", "fft_length fft_type"),
    OP("gather_v1", "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims "
                    "slice_sizes start_index_map"),
    OP("gather_v2", "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims "
                    "operand_batching_dims slice_sizes start_index_map "
                    "start_indices_batching_dims"),
    OP("get_dimension_size_v1", "dimension"),
    OP("get_tuple_element_v1", "index"),
    OP("infeed_v1", "infeed_config layout"),
    OP("iota_v1", "iota_dimension"),
    APPROXIMATE("log2_v1"),
    APPROXIMATE("log_plus_one_v2"),
    APPROXIMATE("log_v2"),
    APPROXIMATE("logistic_v2"),
    OP("map_v1", "dimensions"),
    OP("outfeed_v1", "outfeed_config"),
    OP("pad_v1", "edge_padding_high edge_padding_low interior_padding"),
    CHANNELLED("recv_v1", ".handle .type is_host_transfer"),
    CHANNELLED("recv_v2", ".handle .type is_host_transfer source_target_pairs"),
    OP("reduce_precision_v1", "exponent_bits mantissa_bits"),
    CHANNELLED("reduce_scatter_v1",
               ".handle replica_groups scatter_dimension use_global_device_ids"),
    OP("reduce_v1", "dimensions"),
    OP("reduce_window_v1",
       "base_dilations padding window_dilations window_dimensions window_strides"),
    OP("reverse_v1", "dimensions"),
    OP("rng_bit_generator_v1", "rng_algorithm"),
    OP("rng_v1", "rng_distribution"),
    APPROXIMATE("rsqrt_v2"),
    OP("scatter_v1", "index_vector_dim indices_are_sorted inserted_window_dims "
                     "scatter_dims_to_operand_dims unique_indices update_window_dims"),
    OP("scatter_v2", "index_vector_dim indices_are_sorted input_batching_dims inserted_window_dims "
                     "scatter_dims_to_operand_dims scatter_indices_batching_dims unique_indices "
                     "update_window_dims"),
    OP("select_and_scatter_v1", "padding window_dimensions window_strides"),
    CHANNELLED("send_v1", ".handle .type is_host_transfer"),
    CHANNELLED("send_v2", ".handle .type is_host_transfer source_target_pairs"),
    OP("set_dimension_size_v1", "dimension"),
    APPROXIMATE("sine_v2"),
    OP("slice_v1", "limit_indices start_indices strides"),
    OP("sort_v1", "dimension is_stable"),
    APPROXIMATE("sqrt_v2"),
    APPROXIMATE("tan_v2"),
    APPROXIMATE("tanh_v2"),
    OP("torch_index_select_v1", "batch_dims dim"),
    OP("transpose_v1", "permutation"),
    OP("triangular_solve_v1", "left_side lower transpose_a unit_diagonal"),
    OP("unary_einsum_v1", "einsum_config"),
};

const op_encoding *find_encoding(const op_name *name) {
    static const struct {
        const op_encoding *at;
        int count;
    } tables[DIALECT_OTHER + 1] = {{builtin_ops, COUNT_OF(builtin_ops)},
                                   {vhlo_ops, COUNT_OF(vhlo_ops)},
                                   {sdy_ops, COUNT_OF(sdy_ops)}};
    const op_encoding *rows = tables[name->dialect->kind].at;
    EACH (i, tables[name->dialect->kind])
        if (span_is(name->name, rows[i].name)) return &rows[i];
    return NULL;
}

/* Writes either the structure's fields or the rest, and returns how many. `opening` comes before
 * the first. */
static int put_some(decoder *state, const char *names, byte_range in, bool of_structure,
                    const char *opening) {
    text *out = &state->out;
    int written = 0;
    while (*names) {
        char mark = *names < 'a' ? *names++ : (char)0;
        span name = {names, (int)strcspn(names, " ")};
        names += name.size + (names[name.size] == ' ');
        entry *value = mark == '?' ? take_optional_attribute(&state->file, &in)
                                   : take_attribute(&state->file, &in);
        if ((mark == '.') != of_structure || !value || is_left_out(state, value)) continue;
        put(state, out, written++ ? ", " : opening);
        put_span(state, out, name);
        put(state, out, " = ");
        if (mark == '@')
            put_symbols(state, out, value);
        else if (mark == '=')
            put_constant(state, out, value);
        else
            put_plain(state, out, value);
    }
    if (bytes_left(&in)) fail_damaged(&in, "an op has more attributes than its version");
    return written;
}

void put_properties(decoder *state, const op_encoding *encoding, byte_range in) {
    put(state, &state->out, " <{");
    bool has_fields =
        encoding->structure && put_some(state, encoding->properties, in, true, encoding->structure);
    if (has_fields) put(state, &state->out, ">");
    put_some(state, encoding->properties, in, false, has_fields ? ", " : "");
    put(state, &state->out, "}>");
}
