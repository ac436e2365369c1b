/* Loads and stores as LLVM IR. */
#include "codegen/llvm/emitter.h"

#include "support/integer.h"

#include <llvm/Config/llvm-config.h>

/* In memory a bool is a byte. */
static LLVMTypeRef stored_type(const emitter *e, wf_dtype dtype, int lanes) {
    return llvm_type(e, dtype == WF_BOOL ? WF_U8 : dtype, lanes);
}

static LLVMValueRef address_of(emitter *e, const k_value *value) {
    LLVMValueRef offset = llvm_operand(e, value, 1);
    return LLVMBuildGEP2(e->builder, stored_type(e, value->dtype, 1), llvm_operand(e, value, 0),
                         &offset, 1, "");
}

/* How many low bits of an offset are sure to be zero. */
static int zero_bits(const k_value *x, int depth) {
    enum { ALL = 32, DEEPEST = 24 };
    if (x->op == K_CONSTANT)
        return x->number ? (int)min_i64(__builtin_ctzll((uint64_t)x->number), ALL) : ALL;
    if (depth > DEEPEST || (x->op != K_ADD && x->op != K_MUL)) return 0;
    int first = zero_bits(x->operands[0], depth + 1);
    int second = zero_bits(x->operands[1], depth + 1);
    return (int)min_i64(x->op == K_MUL ? first + second : min_i64(first, second), ALL);
}

/* A GPU moves a vector in one access only if it is aligned, as its buffers are. */
static int alignment_of(const emitter *e, const k_value *value) {
    int64_t size = dtype_size(value->dtype);
    if (e->target->kind != TARGET_PTX) return (int)size;
    int64_t alignment = min_i64(e->target->vector_bytes, size * value->lanes);
    for (; value->operands[0]; value = value->operands[0])
        alignment = min_i64(alignment, (int64_t)dtype_size(value->dtype)
                                           << zero_bits(value->operands[1], 0));
    return (int)alignment;
}

/* Somewhere that a scalar may be read from, in the address space of the access. */
static LLVMValueRef readable_address(const emitter *e, const k_value *value) {
    if (e->target->kind == TARGET_X86) return LLVMGetParam(e->function, 0);
    while (value->operands[0]) value = value->operands[0];
    return e->values[value->id];
}

/* `stored` is NULL for a load. The elements' alignment is an argument until LLVM 22, and from then
 * on an attribute of the address. Without it a lane may be moved a byte at a time. */
static LLVMValueRef emit_masked(emitter *e, const k_value *value, LLVMValueRef address,
                                LLVMValueRef stored) {
    static const char *const names[2][2] = {{"llvm.masked.load", "llvm.masked.store"},
                                            {"llvm.masked.gather", "llvm.masked.scatter"}};
    LLVMTypeRef type = stored_type(e, value->dtype, value->lanes);
    LLVMValueRef mask = llvm_operand(e, value, 2);
    LLVMValueRef arguments[4];
    unsigned count = 0;
    if (stored) arguments[count++] = stored;
    arguments[count++] = address;
    LLVMAttributeIndex address_index = count; /* these start at 1 */
    int alignment = dtype_size(value->dtype);
    if (LLVM_VERSION_MAJOR < 22) arguments[count++] = llvm_constant(e, WF_I32, alignment);
    arguments[count++] = mask ? mask : LLVMConstAllOnes(llvm_type(e, WF_BOOL, value->lanes));
    if (!stored) arguments[count++] = LLVMConstNull(type);
    LLVMValueRef call =
        llvm_intrinsic(e, names[value->operands[1]->lanes > 1][stored != NULL],
                       (LLVMTypeRef[]){type, LLVMTypeOf(address), NULL}, arguments, count);
    if (LLVM_VERSION_MAJOR >= 22)
        LLVMAddCallSiteAttribute(call, address_index, llvm_attribute(e, "align", alignment));
    return call;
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

static bool lacks_mask_registers(const emitter *e) {
    return e->target->kind == TARGET_X86 && e->target->level < 4;
}

static LLVMValueRef emit_load(emitter *e, const k_value *value, LLVMValueRef address) {
    LLVMValueRef mask = llvm_operand(e, value, 2);
    bool is_gather = value->operands[1]->lanes > 1;
    /* What is masked out whole is read from elsewhere instead, which needs no branch. */
    if (mask && !is_gather && value->operands[2]->op == K_SPLAT && lacks_mask_registers(e))
        address = LLVMBuildSelect(e->builder, llvm_operand(e, value->operands[2], 0), address,
                                  blank_vector(e), "");
    else if (is_gather || (mask && value->lanes > 1))
        return emit_masked(e, value, address, NULL);
    else if (mask)
        address = LLVMBuildSelect(e->builder, mask, address, readable_address(e, value), "");
    LLVMValueRef load =
        LLVMBuildLoad2(e->builder, stored_type(e, value->dtype, value->lanes), address, "");
    LLVMSetAlignment(load, (unsigned)alignment_of(e, value));
    return load;
}

static LLVMValueRef aligned_store(emitter *e, LLVMValueRef x, LLVMValueRef address, int alignment) {
    LLVMValueRef store = LLVMBuildStore(e->builder, x, address);
    LLVMSetAlignment(store, (unsigned)alignment);
    return store;
}

/* A caller's buffer need not be aligned, so the address decides. */
static LLVMValueRef emit_streaming_store(emitter *e, const k_value *value, LLVMValueRef x,
                                         LLVMValueRef address) {
    LLVMBuilderRef b = e->builder;
    int alignment = e->target->vector_bytes;
    LLVMValueRef low_bits =
        LLVMBuildAnd(b, LLVMBuildPtrToInt(b, address, llvm_type(e, WF_I64, 1), ""),
                     llvm_constant(e, WF_I64, alignment - 1), "");
    LLVMBasicBlockRef streaming = llvm_new_block(e);
    LLVMBasicBlockRef plain = llvm_new_block(e);
    LLVMBasicBlockRef after = llvm_new_block(e);
    LLVMBuildCondBr(b, LLVMBuildIsNotNull(b, low_bits, ""), plain, streaming);
    llvm_continue_at(e, streaming);
    LLVMValueRef one = llvm_constant(e, WF_I32, 1);
    LLVMSetMetadata(aligned_store(e, x, address, alignment),
                    LLVMGetMDKindIDInContext(e->context, "nontemporal", 11),
                    LLVMMDNodeInContext(e->context, &one, 1));
    LLVMBuildBr(b, after);
    llvm_continue_at(e, plain);
    /* Volatile, or LLVM would merge the two stores into one. */
    LLVMSetVolatile(aligned_store(e, x, address, dtype_size(value->dtype)), true);
    LLVMBuildBr(b, after);
    llvm_continue_at(e, after);
    return NULL;
}

/* AVX2's masked store takes AMD's cores a dozen cycles or more, and most masks are full. */
static LLVMValueRef emit_store_unless_partial(emitter *e, const k_value *value, LLVMValueRef x,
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
    aligned_store(e, x, address, dtype_size(value->dtype));
    LLVMBuildBr(b, after);
    llvm_continue_at(e, partial);
    emit_masked(e, value, address, x);
    LLVMBuildBr(b, after);
    llvm_continue_at(e, after);
    return NULL;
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
static LLVMValueRef emit_leading_lanes(emitter *e, const k_value *value, LLVMValueRef x,
                                       LLVMValueRef address, int count) {
    for (int first = 0, lanes = value->lanes; lanes; lanes /= 2) {
        if (!(count & lanes)) continue;
        LLVMValueRef offset = llvm_constant(e, WF_I64, first);
        aligned_store(
            e, llvm_lane_run(e, x, x, first, lanes, value->lanes),
            LLVMBuildGEP2(e->builder, stored_type(e, value->dtype, 1), address, &offset, 1, ""),
            dtype_size(value->dtype));
        first += lanes;
    }
    return NULL;
}

static LLVMValueRef emit_store(emitter *e, const k_value *value, LLVMValueRef address) {
    LLVMValueRef x = llvm_operand(e, value, 3);
    if (value->dtype == WF_BOOL)
        x = LLVMBuildZExt(e->builder, x, stored_type(e, WF_BOOL, value->lanes), "");
    bool is_scattered = value->operands[1]->lanes > 1;
    if (!is_scattered && value->operands[2] && lacks_mask_registers(e)) {
        int count = leading_lanes(llvm_operand(e, value, 2), value->lanes);
        return count < 0 ? emit_store_unless_partial(e, value, x, address)
                         : emit_leading_lanes(e, value, x, address, count);
    }
    if (is_scattered || value->operands[2]) return emit_masked(e, value, address, x);
    return value->number ? emit_streaming_store(e, value, x, address)
                         : aligned_store(e, x, address, alignment_of(e, value));
}

static LLVMValueRef emit_prefetch(emitter *e, int64_t level, LLVMValueRef address) {
    enum { FOR_READING = 0, DATA = 1 };
    LLVMValueRef arguments[] = {address, llvm_constant(e, WF_I32, FOR_READING),
                                llvm_constant(e, WF_I32, 4 - level),
                                llvm_constant(e, WF_I32, DATA)};
    return llvm_intrinsic(e, "llvm.prefetch", (LLVMTypeRef[]){LLVMTypeOf(address), NULL}, arguments,
                          4);
}

LLVMValueRef llvm_emit_access(emitter *e, const k_value *value) {
    LLVMValueRef address = address_of(e, value);
    if (value->op == K_ADVANCE) return address;
    if (value->op == K_PREFETCH) return emit_prefetch(e, value->number, address);
    if (value->op == K_STORE) return emit_store(e, value, address);
    LLVMValueRef loaded = emit_load(e, value, address);
    if (value->dtype != WF_BOOL) return loaded;
    return LLVMBuildICmp(e->builder, LLVMIntNE, loaded, LLVMConstNull(LLVMTypeOf(loaded)), "");
}
