/* AMX has eight registers, whose shapes a thread must declare before it uses them. LLVM's
 * intrinsics that name registers leave that to us, and so need none of its passes for AMX. */
#include "codegen/cpu/x86/amx.h"

#include "codegen/cpu/products/unit.h"
#include "program/x86/features.h"

enum { REGISTERS = 8, ROWS = 16, ROW_BYTES = 64 };

void x86_add_amx(codegen_target *target) {
    int words = ROW_BYTES / 4;
    target->isa.features |= X86_AMX_TILE | X86_AMX_INT8 | X86_AMX_BF16;
    target_add_matrix_instruction(
        target,
        (matrix_instruction){WF_I8, WF_I32, ROWS, words, 4 * words, 4, .mixes_signs = EITHER_SIGN});
    target_add_matrix_instruction(target,
                                  (matrix_instruction){WF_BF16, WF_F32, ROWS, words, 2 * words, 2});
}

/* The operand of ldtilecfg, with every register at its largest. All other bytes must be zero. */
static LLVMValueRef configuration(const emitter *e) {
    enum { PALETTE_AT = 0, ROW_BYTES_AT = 16, ROWS_AT = 48, BYTES = 64 };
    LLVMValueRef global = LLVMGetNamedGlobal(e->module, "tile_shapes");
    if (global) return global;
    char bytes[BYTES] = {[PALETTE_AT] = 1};
    for (int i = 0; i < REGISTERS; i++) {
        bytes[ROW_BYTES_AT + 2 * i] = ROW_BYTES; /* the low byte of two */
        bytes[ROWS_AT + i] = ROWS;
    }
    LLVMValueRef contents = LLVMConstStringInContext2(e->context, bytes, BYTES, true);
    global = LLVMAddGlobal(e->module, LLVMTypeOf(contents), "tile_shapes");
    LLVMSetInitializer(global, contents);
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, LLVMPrivateLinkage);
    LLVMSetAlignment(global, BYTES);
    return global;
}

LLVMValueRef x86_emit_amx(emitter *e, const k_value *value) {
    static const char *const intrinsics[] = {
        [UNIT_OPEN] = "llvm.x86.ldtilecfg",         [UNIT_CLOSE] = "llvm.x86.tilerelease",
        [UNIT_ZERO] = "llvm.x86.tilezero",          [UNIT_LOAD] = "llvm.x86.tileloadd64",
        [UNIT_STORE] = "llvm.x86.tilestored64",     [UNIT_MULTIPLY_BF16] = "llvm.x86.tdpbf16ps",
        [UNIT_MULTIPLY_I8_I8] = "llvm.x86.tdpbssd", [UNIT_MULTIPLY_I8_U8] = "llvm.x86.tdpbsud",
        [UNIT_MULTIPLY_U8_I8] = "llvm.x86.tdpbusd", [UNIT_MULTIPLY_U8_U8] = "llvm.x86.tdpbuud",
    };
    LLVMValueRef arguments[K_MAX_OPERANDS];
    int count = 0;
    for (; value->operands[count]; count++) arguments[count] = llvm_operand(e, value, count);
    if (value->number == UNIT_OPEN) arguments[count++] = configuration(e);
    return llvm_intrinsic(e, intrinsics[value->number], NULL, arguments, (unsigned)count);
}
