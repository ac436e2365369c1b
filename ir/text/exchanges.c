/* A send and the receive that has its pairs of devices become one permute. */
#include "ir/text/exchanges.h"

#include "ir/expand/exchanges.h"
#include "ir/text/sdy.h"
#include "ir/text/spelling.h"

typedef struct transfer_half {
    const syntax_op *op;
    const ir_region *region;
    ir_ints pairs;
    int64_t channel;
    ir_values values; /* what is sent; or what is received, from permutes that have yet to be fed */
} transfer_half;

/* As XLA wrote them before the ops had them: "{{0,1},{1,2}}". */
static ir_ints read_frontend_pairs(scanner *in, const syntax_op *op) {
    syntax_attributes frontend = {0};
    if (seek_attribute(in, &op->attributes, "mhlo.frontend_attributes"))
        parse_dictionary(in, &frontend);
    if (!seek_attribute(in, &frontend, "_xla_send_recv_source_target_pairs"))
        scan_fail(in, op->position, WF_ERROR_UNSUPPORTED,
                  "%s without source_target_pairs is not supported; say which devices take part",
                  syntax_kind_name(op->kind));
    LIST(int64_t) pairs = {0};
    scan_expect(in, "\"{");
    for (int i = 0; scan_more(in, i, "}"); i++) {
        scan_expect(in, "{");
        for (int j = 0; scan_more(in, j, "}"); j++) PUSH(in->scratch, pairs, scan_integer(in));
    }
    return (ir_ints){pairs.count, pairs.at};
}

static transfer_half *read_half(scanner *in, const syntax_op *op) {
    transfer_half *half = NEW(in->scratch, transfer_half);
    half->op = op;
    if (seek_attribute(in, &op->attributes, "is_host_transfer") && !scan_accept(in, "false"))
        scan_fail(in, op->position, WF_ERROR_UNSUPPORTED,
                  "%s with the host is not supported; use arguments and results",
                  syntax_kind_name(op->kind));
    if (seek_attribute(in, &op->attributes, "channel_handle") &&
        scan_accept(in, "#stablehlo.channel_handle<handle") && scan_accept(in, "="))
        half->channel = scan_integer(in);
    if (seek_attribute(in, &op->attributes, "source_target_pairs")) half->pairs = read_integers(in);
    if (!half->pairs.count) half->pairs = read_frontend_pairs(in, op);
    in->cursor = op->position;
    return half;
}

/* The earliest that fits, and if any does, on the same channel: JAX's halves may have two. */
static transfer_half *take_other_half(open_transfers *open, const transfer_half *half) {
    int found = -1;
    for (int i = open->count - 1; i >= 0; i--) {
        const transfer_half *other = open->at[i];
        if (other->op->kind == half->op->kind || other->region != half->region ||
            !ir_ints_equal(other->pairs, half->pairs))
            continue;
        if (found < 0 || other->channel == half->channel ||
            open->at[found]->channel != half->channel)
            found = i;
    }
    if (found < 0) return NULL;
    transfer_half *other = open->at[found];
    for (open->count--; found < open->count; found++) open->at[found] = open->at[found + 1];
    return other;
}

static void join_halves(ir_builder *builder, ir_values sent, ir_values received) {
    bool fits = sent.count == received.count;
    for (int i = 0; fits && i < sent.count; i++)
        fits = ir_type_equal(sent.at[i]->type, received.at[i]->type);
    if (!fits) error_raise(WF_ERROR_TYPE, "what is sent and what is received differ in type");
    EACH (i, sent)
        if (!feed_earlier_permute(builder, received.at[i]->node, sent.at[i]))
            error_raise(WF_ERROR_UNSUPPORTED,
                        "a send that depends on its own recv is not supported; give each step of "
                        "the chain a send and a recv of its own");
}

/* Each op's last operand and last result is a token. */
static ir_values build_transfer(scanner *in, ir_builder *builder, open_transfers *open,
                                const syntax_op *op, const ir_mesh *mesh, ir_values operands) {
    bool sends = op->kind == SYNTAX_SEND;
    if (!operands.count || !op->result_count || (sends ? op->result_count : operands.count) != 1)
        error_raise(WF_ERROR_TYPE, "%s takes a token and gives one", syntax_kind_name(op->kind));
    transfer_half *half = read_half(in, op);
    half->region = builder->region;
    ir_request permute = {.op = IR_PERMUTE};
    permute_between(in, mesh, half->pairs, &permute);
    ir_value **results = NEW_ARRAY(in->scratch, ir_value *, op->result_count);
    for (int i = 0; i < op->result_count - 1; i++) {
        ir_value *nothing_yet = ir_fill_int(builder, *op->results[i].type, 0);
        permute.operands = (ir_values){1, &nothing_yet};
        results[i] = ir_build(builder, &permute)->results.at[0];
    }
    results[op->result_count - 1] = ir_constant(builder, token_type, NULL);
    half->values = sends ? (ir_values){operands.count - 1, operands.at}
                         : (ir_values){op->result_count - 1, results};
    const transfer_half *other = take_other_half(open, half);
    if (!other)
        PUSH(in->scratch, *open, half);
    else if (sends)
        join_halves(builder, half->values, other->values);
    else
        join_halves(builder, other->values, half->values);
    return (ir_values){op->result_count, results};
}

void refuse_open_transfers(scanner *in, const open_transfers *open) {
    EACH (i, *open)
        scan_refuse(in, open->at[i]->op->position,
                    "%s without its other half is not supported; put a send and a recv with the "
                    "same source_target_pairs in one loop's body or branch",
                    syntax_kind_name(open->at[i]->op->kind));
}

static ir_values build_broadcast(syntax_module *source, ir_builder *builder, const syntax_op *op,
                                 const ir_mesh *mesh, ir_values operands) {
    scanner *in = &source->in;
    if (seek_attribute(in, &op->attributes, "has_dynamic_root") && !scan_accept(in, "false"))
        error_raise(WF_ERROR_UNSUPPORTED, "a broadcast from a computed root is not supported; "
                                          "use an all_reduce of a select");
    require_attribute(in, op, "replica_groups", NULL);
    int64_t size;
    ir_ints rows = read_group_rows(source, mesh, &size);
    ir_value **results = NEW_ARRAY(in->scratch, ir_value *, operands.count);
    EACH (i, operands)
        results[i] = build_collective_broadcast(builder, operands.at[i], mesh, rows, size);
    return (ir_values){operands.count, results};
}

static ir_values build_ragged(syntax_module *source, ir_builder *builder, const syntax_op *op,
                              const ir_mesh *mesh, ir_values operands) {
    scanner *in = &source->in;
    syntax_op settings = {op->kind, op->position, .location = NULL};
    require_attribute(in, op, "mhlo.backend_config", "backend_config");
    parse_dictionary(in, &settings.attributes);
    require_attribute(in, &settings, "replica_groups", NULL);
    int64_t size;
    ir_ints rows = read_group_rows(source, mesh, &size);
    const ir_spmd *group = ir_spmd_from_groups(in->memory, mesh, rows, size);
    check_group_span(group, mesh->size);
    in->cursor = op->position;
    ir_value *result = build_ragged_all_to_all(builder, operands, group);
    return (ir_values){1, COPY_ARRAY(in->scratch, ir_value *, (void *)&result, 1)};
}

ir_values build_exchange(syntax_module *source, ir_builder *builder, open_transfers *open,
                         const syntax_op *op, const ir_mesh *mesh, ir_values operands) {
    if (!mesh) error_raise(WF_ERROR_SHARDING, "%s needs a mesh", syntax_kind_name(op->kind));
    switch (op->kind) {
    case SYNTAX_COLLECTIVE_BROADCAST: return build_broadcast(source, builder, op, mesh, operands);
    case SYNTAX_RAGGED_ALL_TO_ALL: return build_ragged(source, builder, op, mesh, operands);
    default: return build_transfer(&source->in, builder, open, op, mesh, operands);
    }
}
