/* Loads and stores as LLVM IR. */
#include "codegen/llvm/isa.h"

#include "support/integer.h"

#include <llvm/Config/llvm-config.h>

LLVMTypeRef llvm_stored_type(const emitter *e, wf_dtype dtype, int lanes) {
    return llvm_type(e, dtype == WF_BOOL ? WF_U8 : dtype, lanes);
}

LLVMValueRef llvm_address(emitter *e, const k_value *value) {
    LLVMValueRef offset = llvm_operand(e, value, 1);
    return LLVMBuildGEP2(e->builder, llvm_stored_type(e, value->dtype, 1),
                         llvm_operand(e, value, 0), &offset, 1, "");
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

/* Some targets move a vector in one access only if it is aligned, as their buffers are. LLVM
 * then joins neighbouring scalars too, such as the parts of a complex number. */
static int alignment_of(const emitter *e, const k_value *value) {
    int64_t size = dtype_size(value->dtype);
    if (!target_has(e->target, HAS_ALIGNED_BUFFERS)) return (int)size;
    int64_t alignment = e->target->vector_bytes;
    for (; value->operands[0]; value = value->operands[0])
        alignment = min_i64(alignment, (int64_t)dtype_size(value->dtype)
                                           << zero_bits(value->operands[1], 0));
    return (int)alignment;
}

/* `stored` is NULL for a load. The elements' alignment is an argument until LLVM 22, and from then
 * on an attribute of the address. Without it a lane may be moved a byte at a time. */
static LLVMValueRef emit_masked(emitter *e, const k_value *value, LLVMValueRef address,
                                LLVMValueRef stored) {
    static const char *const names[2][2] = {{"llvm.masked.load", "llvm.masked.store"},
                                            {"llvm.masked.gather", "llvm.masked.scatter"}};
    LLVMTypeRef type = llvm_stored_type(e, value->dtype, value->lanes);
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

LLVMValueRef llvm_masked_load(emitter *e, const k_value *load, LLVMValueRef address) {
    return emit_masked(e, load, address, NULL);
}

void llvm_masked_store(emitter *e, const k_value *store, LLVMValueRef x, LLVMValueRef address) {
    emit_masked(e, store, address, x);
}

LLVMValueRef llvm_unmasked_load(emitter *e, const k_value *load, LLVMValueRef address) {
    LLVMValueRef loaded =
        LLVMBuildLoad2(e->builder, llvm_stored_type(e, load->dtype, load->lanes), address, "");
    LLVMSetAlignment(loaded, (unsigned)alignment_of(e, load));
    return loaded;
}

static LLVMValueRef emit_load_if(emitter *e, const k_value *load, LLVMValueRef condition,
                                 LLVMValueRef address) {
    LLVMBasicBlockRef ways[] = {LLVMGetInsertBlock(e->builder), llvm_new_block(e)};
    LLVMBasicBlockRef after = llvm_new_block(e);
    LLVMBuildCondBr(e->builder, condition, ways[1], after);
    llvm_continue_at(e, ways[1]);
    LLVMValueRef loaded = llvm_unmasked_load(e, load, address);
    LLVMBuildBr(e->builder, after);
    llvm_continue_at(e, after);
    LLVMValueRef either = LLVMBuildPhi(e->builder, LLVMTypeOf(loaded), "");
    LLVMAddIncoming(either, (LLVMValueRef[]){LLVMConstNull(LLVMTypeOf(loaded)), loaded}, ways, 2);
    return either;
}

static LLVMValueRef emit_load(emitter *e, const k_value *value, LLVMValueRef address) {
    const llvm_isa *isa = e->target->llvm;
    LLVMValueRef mask = llvm_operand(e, value, 2);
    bool is_gather = value->operands[1]->lanes > 1;
    if (is_gather) return llvm_masked_load(e, value, address);
    if (mask && value->lanes > 1) return isa->masked_load(e, value, address);
    if (!mask) return llvm_unmasked_load(e, value, address);
    LLVMValueRef elsewhere = isa->readable_address(e, value);
    if (!elsewhere) return emit_load_if(e, value, mask, address);
    return llvm_unmasked_load(e, value, LLVMBuildSelect(e->builder, mask, address, elsewhere, ""));
}

LLVMValueRef llvm_aligned_store(emitter *e, LLVMValueRef x, LLVMValueRef address, int alignment) {
    LLVMValueRef store = LLVMBuildStore(e->builder, x, address);
    LLVMSetAlignment(store, (unsigned)alignment);
    return store;
}

/* A caller's buffer need not be aligned, so the address decides. */
static void emit_streaming_store(emitter *e, const k_value *value, LLVMValueRef x,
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
    LLVMSetMetadata(llvm_aligned_store(e, x, address, alignment),
                    LLVMGetMDKindIDInContext(e->context, "nontemporal", 11),
                    LLVMMDNodeInContext(e->context, &one, 1));
    LLVMBuildBr(b, after);
    llvm_continue_at(e, plain);
    /* Volatile, or LLVM would merge the two stores into one. */
    LLVMSetVolatile(llvm_aligned_store(e, x, address, dtype_size(value->dtype)), true);
    LLVMBuildBr(b, after);
    llvm_continue_at(e, after);
}

static void emit_store(emitter *e, const k_value *value, LLVMValueRef address) {
    LLVMValueRef x = llvm_operand(e, value, 3);
    if (value->dtype == WF_BOOL)
        x = LLVMBuildZExt(e->builder, x, llvm_stored_type(e, WF_BOOL, value->lanes), "");
    bool is_scattered = value->operands[1]->lanes > 1;
    if (is_scattered)
        llvm_masked_store(e, value, x, address);
    else if (value->operands[2])
        e->target->llvm->masked_store(e, value, x, address);
    else if (value->number)
        emit_streaming_store(e, value, x, address);
    else
        llvm_aligned_store(e, x, address, alignment_of(e, value));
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
    LLVMValueRef address = llvm_address(e, value);
    if (value->op == K_ADVANCE) return address;
    if (value->op == K_PREFETCH) return emit_prefetch(e, value->number, address);
    if (value->op == K_STORE) {
        emit_store(e, value, address);
        return NULL;
    }
    LLVMValueRef loaded = emit_load(e, value, address);
    if (value->dtype != WF_BOOL) return loaded;
    return LLVMBuildICmp(e->builder, LLVMIntNE, loaded, LLVMConstNull(LLVMTypeOf(loaded)), "");
}
