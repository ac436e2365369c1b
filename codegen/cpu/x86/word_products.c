/* The instructions that multiply the narrow elements of two words, and add the products to a sum.
 * A target that lists one without having its feature gets plain code with the same meaning, so that
 * any processor can test the kernels around it. */
#include "codegen/cpu/x86/word_products.h"

#include "program/x86/features.h"

#include <stdio.h>
#include <string.h>

static const matrix_instruction *row_of(const emitter *e, const k_value *value) {
    return &e->target->matrix_instructions[value->number];
}

/* Calls an intrinsic on operands in that order, as the types that this version of LLVM declares. */
static LLVMValueRef call(emitter *e, const k_value *value, const char *name, const int *order) {
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    LLVMTypeRef type = LLVMIntrinsicGetType(e->context, id, NULL, 0), parameters[3];
    LLVMGetParamTypes(type, parameters);
    LLVMValueRef arguments[3];
    unsigned count = LLVMCountParamTypes(type);
    for (unsigned i = 0; i < count; i++)
        arguments[i] =
            LLVMBuildBitCast(e->builder, llvm_operand(e, value, order[i]), parameters[i], "");
    return llvm_intrinsic(e, name, NULL, arguments, count);
}

static LLVMValueRef call_accumulating(emitter *e, const k_value *value, const char *stem) {
    char name[64];
    snprintf(name, sizeof name, "llvm.x86.%s.%d", stem, 32 * value->lanes);
    return call(e, value, name, (int[]){2, 0, 1});
}

static LLVMValueRef emit_pmaddwd(emitter *e, const k_value *value) {
    const char *name = "llvm.x86.sse2.pmadd.wd";
    if (value->lanes == 8) name = "llvm.x86.avx2.pmadd.wd";
    if (value->lanes == 16) name = "llvm.x86.avx512.pmaddw.d.512";
    LLVMValueRef products = call(e, value, name, (int[]){0, 1, 2});
    return LLVMBuildAdd(e->builder, llvm_operand(e, value, 2), products, "");
}

/* The sums are pairs of i16. The caller sees to it that nothing saturates. */
static LLVMValueRef emit_pmaddubsw(emitter *e, const k_value *value) {
    LLVMBuilderRef b = e->builder;
    const char *name =
        value->lanes == 8 ? "llvm.x86.avx2.pmadd.ub.sw" : "llvm.x86.avx512.pmaddubs.w.512";
    LLVMValueRef products = call(e, value, name, (int[]){0, 1, 2}),
                 sums = llvm_operand(e, value, 2);
    LLVMValueRef halves = LLVMBuildBitCast(b, sums, LLVMTypeOf(products), "");
    return LLVMBuildBitCast(b, LLVMBuildAdd(b, halves, products, ""), LLVMTypeOf(sums), "");
}

/* Element `index` of each word of an operand, as the type of the sums. */
static LLVMValueRef element_of(emitter *e, const k_value *value, int operand, int index) {
    LLVMBuilderRef b = e->builder;
    int bits = 8 * dtype_size(row_of(e, value)->in);
    LLVMValueRef spare = llvm_splat(e, llvm_constant(e, WF_I32, 32 - bits), value->lanes);
    LLVMValueRef place =
        llvm_splat(e, llvm_constant(e, WF_I32, (int64_t)index * bits), value->lanes);
    LLVMValueRef x = LLVMBuildBitCast(b, llvm_operand(e, value, operand),
                                      llvm_type(e, WF_I32, value->lanes), "");
    x = LLVMBuildShl(b, LLVMBuildLShr(b, x, place, ""), spare, "");
    if (value->dtype == WF_F32)
        return LLVMBuildBitCast(b, x, llvm_type(e, WF_F32, value->lanes), "");
    return operand == 0 ? LLVMBuildLShr(b, x, spare, "") : LLVMBuildAShr(b, x, spare, "");
}

static LLVMValueRef emit_expanded(emitter *e, const k_value *value) {
    LLVMBuilderRef b = e->builder;
    LLVMValueRef sums = llvm_operand(e, value, 2);
    for (int i = row_of(e, value)->k - 1; i >= 0; i--) {
        LLVMValueRef x = element_of(e, value, 0, i), y = element_of(e, value, 1, i);
        if (value->dtype == WF_F32)
            sums = LLVMBuildFAdd(b, sums, LLVMBuildFMul(b, x, y, ""), "");
        else
            sums = LLVMBuildAdd(b, sums, LLVMBuildMul(b, x, y, ""), "");
    }
    return sums;
}

LLVMValueRef x86_emit_word_products(emitter *e, const k_value *value) {
    uint64_t features = e->target->isa.features;
    bool has_vnni = features & (X86_AVX512_VNNI | X86_AVX_VNNI);
    const matrix_instruction *row = row_of(e, value);
    if (row->out == WF_I16) return emit_pmaddubsw(e, value);
    if (row->in == WF_I16)
        return has_vnni ? call_accumulating(e, value, "avx512.vpdpwssd") : emit_pmaddwd(e, value);
    if (row->in == WF_I8 && has_vnni) return call_accumulating(e, value, "avx512.vpdpbusd");
    if (row->in == WF_BF16 && features & X86_AVX512_BF16)
        return call_accumulating(e, value, "avx512bf16.dpbf16ps");
    return emit_expanded(e, value);
}
