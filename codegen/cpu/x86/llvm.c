/* What is special to x86 in LLVM IR. */
#include "codegen/cpu/llvm.h"

#include "codegen/cpu/x86/amx.h"
#include "codegen/cpu/x86/word_products.h"
#include "codegen/cpu/x86/x86.h"
#include "program/x86/features.h"
#include "support/integer.h"

#include <llvm-c/Target.h>
#include <stdio.h>

static LLVMValueRef call_avx512(emitter *e, const k_value *value, LLVMValueRef x, LLVMValueRef y,
                                int lanes) {
    int bits = 8 * lanes * dtype_size(value->dtype);
    const char *stem = value->op == K_SCALE ? "mask.scalef" : "rsqrt14";
    char name[64];
    snprintf(name, sizeof name, "llvm.x86.avx512.%s.p%c.%d", stem,
             value->dtype == WF_F32 ? 's' : 'd', bits);
    LLVMValueRef arguments[5] = {x};
    unsigned count = 1;
    if (value->op == K_SCALE) arguments[count++] = y;
    arguments[count++] = x;
    arguments[count++] = llvm_constant(e, lanes == 16 ? WF_U16 : WF_U8, -1);
    enum { CURRENT_ROUNDING = 4 };
    if (value->op == K_SCALE && bits == 512)
        arguments[count++] = llvm_constant(e, WF_I32, CURRENT_ROUNDING);
    return llvm_intrinsic(e, name, NULL, arguments, count);
}

/* An instruction with no generic intrinsic, on `lanes` lanes from `first`: in halves until they fit
 * a register, and repeated until they fill the smallest one. */
static LLVMValueRef emit_avx512(emitter *e, const k_value *value, int first, int lanes) {
    int size = dtype_size(value->dtype);
    if (lanes * size > 64) {
        LLVMValueRef low = emit_avx512(e, value, first, lanes / 2);
        LLVMValueRef high = emit_avx512(e, value, first + lanes / 2, lanes / 2);
        return llvm_lane_run(e, low, high, 0, lanes, lanes);
    }
    int filled = (int)max_i64(lanes, 16 / size);
    LLVMValueRef parts[2] = {llvm_operand(e, value, 0), llvm_operand(e, value, 1)};
    for (int i = 0; i < 2 && parts[i]; i++)
        parts[i] = lanes == 1 ? llvm_splat(e, parts[i], filled)
                              : llvm_lane_run(e, parts[i], parts[i], first, filled, value->lanes);
    LLVMValueRef result = call_avx512(e, value, parts[0], parts[1], filled);
    if (lanes == 1)
        return LLVMBuildExtractElement(e->builder, result, llvm_constant(e, WF_I32, 0), "");
    return llvm_lane_run(e, result, result, 0, lanes, lanes);
}

/* Empty assembly that claims to overwrite every vector register. */
static LLVMValueRef emit_clobber(emitter *e) {
    char clobbers[32 * sizeof "~{xmm00},"];
    size_t length = 0;
    for (int i = 0; i < e->target->vector_registers; i++)
        length += (size_t)snprintf(clobbers + length, sizeof clobbers - length, "%s~{xmm%d}",
                                   i ? "," : "", i);
    LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(e->context), NULL, 0, false);
    LLVMValueRef nothing = LLVMGetInlineAsm(type, "", 0, clobbers, length, true, false,
                                            LLVMInlineAsmDialectATT, false);
    return LLVMBuildCall2(e->builder, type, nothing, NULL, 0, "");
}

static LLVMValueRef emit_permute(emitter *e, const k_value *value) {
    LLVMValueRef picks = LLVMBuildBitCast(e->builder, llvm_operand(e, value, 1),
                                          llvm_type(e, WF_I32, value->lanes), "");
    return llvm_intrinsic(e, "llvm.x86.avx512.permvar.sf.512", NULL,
                          (LLVMValueRef[]){llvm_operand(e, value, 0), picks}, 2);
}

static LLVMValueRef emit(emitter *e, const k_value *value) {
    switch (value->op) {
    case K_SCALE:
    case K_RSQRT_14: return emit_avx512(e, value, 0, value->lanes);
    case K_PERMUTE: return emit_permute(e, value);
    case K_MATRIX_MULTIPLY: return x86_emit_word_products(e, value);
    case K_COMMAND: return x86_emit_amx(e, value);
    case K_REGROUP:
        return LLVMBuildBitCast(e->builder, llvm_operand(e, value, 0),
                                llvm_type(e, value->dtype, value->lanes), "");
    case K_FREE_REGISTERS: return emit_clobber(e);
    default: return cpu_emit_argument(e, value);
    }
}

static void declare(emitter *e, const kernel *k, const char *name) {
    cpu_declare(e, k, name);
    /* Tuned for some cores, LLVM would use half of each register. */
    LLVMAddTargetDependentFunctionAttr(e->function, "prefer-vector-width", "512");
}

static void list_features(const codegen_target *target, text *out) {
    static const struct {
        uint64_t bit;
        const char *name;
    } features[] = {
#define FEATURE(id, bit, name, ...) {X86_##id, name},
#include "program/x86/features.def"
#undef FEATURE
    };
    for (int i = 0; i < COUNT_OF(features); i++)
        if (target->isa.features & features[i].bit)
            text_format(out, "%s+%s", out->size ? "," : "", features[i].name);
}

const llvm_isa x86_llvm = {
    .triple = "x86_64-unknown-linux-gnu",
    .list_features = list_features,
    .limits_strength_reduction = true,
    .declare = declare,
    .emit = emit,
    .readable_address = cpu_readable_address,
    .masked_load = cpu_masked_load,
    .masked_store = cpu_masked_store,
};

void x86_register_with_llvm(void) {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
}
