/* A CPU's functions in LLVM IR: their arguments, and ways round masks where those are slow. */
#include "codegen/cpu/llvm.h"

enum { BUFFERS_PARAMETER, BEGIN_PARAMETER, END_PARAMETER, SCRATCH_PARAMETER, PARAMETER_COUNT };

void cpu_declare(emitter *e, const kernel *k, const char *name) {
    (void)k;
    LLVMTypeRef pointer = LLVMPointerTypeInContext(e->context, 0);
    LLVMTypeRef row = llvm_type(e, WF_I64, 1);
    LLVMTypeRef parameters[PARAMETER_COUNT] = {pointer, row, row, pointer};
    LLVMTypeRef type =
        LLVMFunctionType(LLVMVoidTypeInContext(e->context), parameters, PARAMETER_COUNT, false);
    e->function = LLVMAddFunction(e->module, name, type);
    e->scratch = LLVMGetParam(e->function, SCRATCH_PARAMETER);

    if (e->target->sanitize) llvm_add_flag(e, "sanitize_address");
    LLVMAddTargetDependentFunctionAttr(e->function, "tune-cpu", e->target->tuned_for);
    LLVMAddTargetDependentFunctionAttr(e->function, "no-builtins", "");
}

LLVMValueRef cpu_emit_argument(emitter *e, const k_value *value) {
    if (value->op == K_PARAMETER)
        return LLVMGetParam(e->function, BEGIN_PARAMETER + (unsigned)value->number);
    ENSURE(value->op == K_BUFFER || value->op == K_CONSTANT_BUFFER);
    LLVMTypeRef pointer = LLVMPointerTypeInContext(e->context, 0);
    LLVMValueRef position = llvm_constant(e, WF_I64, value->number);
    LLVMValueRef item = LLVMBuildGEP2(
        e->builder, pointer, LLVMGetParam(e->function, BUFFERS_PARAMETER), &position, 1, "");
    return LLVMBuildLoad2(e->builder, pointer, item, "");
}

LLVMValueRef cpu_readable_address(const emitter *e, const k_value *load) {
    (void)load;
    return LLVMGetParam(e->function, BUFFERS_PARAMETER);
}

/* As many bytes as the widest load takes. */
static LLVMValueRef blank_vector(const emitter *e) {
    LLVMValueRef blank = LLVMGetNamedGlobal(e->module, "blank");
    if (blank) return blank;
    LLVMTypeRef type = llvm_type(e, WF_I64, K_MAX_LANES);
    blank = LLVMAddGlobal(e->module, type, "blank");
    LLVMSetInitializer(blank, LLVMConstNull(type));
    LLVMSetGlobalConstant(blank, true);
    LLVMSetLinkage(blank, LLVMPrivateLinkage);
    LLVMSetAlignment(blank, 64);
    return blank;
}

/* What is masked out whole is read from elsewhere instead. That needs no branch, and a masked load
 * from memory that is not mapped takes hundreds of cycles. */
LLVMValueRef cpu_masked_load(emitter *e, const k_value *load, LLVMValueRef address) {
    const k_value *mask = load->operands[2];
    const k_value *last = mask->op == K_AND ? mask->operands[1] : mask;
    if (last->op != K_SPLAT) return llvm_masked_load(e, load, address);
    address = LLVMBuildSelect(e->builder, llvm_operand(e, last, 0), address, blank_vector(e), "");
    if (last == mask) return llvm_unmasked_load(e, load, address);
    k_value by_lane = *load;
    by_lane.operands[2] = mask->operands[0];
    return llvm_masked_load(e, &by_lane, address);
}

/* A masked store takes AMD's cores a dozen cycles or more, and most masks are full. */
static void emit_store_unless_partial(emitter *e, const k_value *value, LLVMValueRef x,
                                      LLVMValueRef address) {
    LLVMBuilderRef b = e->builder;
    LLVMTypeRef word = LLVMIntTypeInContext(e->context, (unsigned)value->lanes);
    LLVMValueRef bits =
        LLVMBuildBitCast(b, LLVMBuildFreeze(b, llvm_operand(e, value, 2), ""), word, "");
    LLVMBasicBlockRef whole = llvm_new_block(e);
    LLVMBasicBlockRef partial = llvm_new_block(e);
    LLVMBasicBlockRef after = llvm_new_block(e);
    LLVMBuildCondBr(b, LLVMBuildICmp(b, LLVMIntEQ, bits, LLVMConstAllOnes(word), ""), whole,
                    partial);
    llvm_continue_at(e, whole);
    llvm_aligned_store(e, x, address, dtype_size(value->dtype));
    LLVMBuildBr(b, after);
    llvm_continue_at(e, partial);
    llvm_masked_store(e, value, x, address);
    LLVMBuildBr(b, after);
    llvm_continue_at(e, after);
}

/* How many lanes a constant mask lets through, if they are the first ones; or else -1. */
static int leading_lanes(LLVMValueRef mask, int lanes) {
    int count = 0;
    for (int i = 0; i < lanes; i++) {
        LLVMValueRef lane =
            LLVMIsConstant(mask) ? LLVMGetAggregateElement(mask, (unsigned)i) : NULL;
        if (!lane || !LLVMIsAConstantInt(lane)) return -1;
        if (LLVMConstIntGetZExtValue(lane) && count++ < i) return -1;
    }
    return count;
}

/* The first lanes, as plain stores of a power of two each. */
static void emit_leading_lanes(emitter *e, const k_value *value, LLVMValueRef x,
                               LLVMValueRef address, int count) {
    for (int first = 0, lanes = value->lanes; lanes; lanes /= 2) {
        if (!(count & lanes)) continue;
        LLVMValueRef offset = llvm_constant(e, WF_I64, first);
        llvm_aligned_store(e, llvm_lane_run(e, x, x, first, lanes, value->lanes),
                           LLVMBuildGEP2(e->builder, llvm_stored_type(e, value->dtype, 1), address,
                                         &offset, 1, ""),
                           dtype_size(value->dtype));
        first += lanes;
    }
}

void cpu_masked_store(emitter *e, const k_value *store, LLVMValueRef x, LLVMValueRef address) {
    if (target_has(e->target, HAS_MASK_REGISTERS)) {
        llvm_masked_store(e, store, x, address);
        return;
    }
    int count = leading_lanes(llvm_operand(e, store, 2), store->lanes);
    if (count < 0)
        emit_store_unless_partial(e, store, x, address);
    else
        emit_leading_lanes(e, store, x, address, count);
}
