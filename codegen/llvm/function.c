/* A kernel as an LLVM function: its tables, variables and control flow. */
#include "codegen/llvm/isa.h"

#include <string.h>

static void emit_block(emitter *e, const k_block *block, LLVMBasicBlockRef exit);

LLVMBasicBlockRef llvm_new_block(emitter *e) {
    return LLVMAppendBasicBlockInContext(e->context, e->function, "");
}

void llvm_continue_at(emitter *e, LLVMBasicBlockRef block) {
    LLVMMoveBasicBlockAfter(block, LLVMGetInsertBlock(e->builder));
    LLVMPositionBuilderAtEnd(e->builder, block);
}

static bool runs_once(const k_value *loop) {
    const k_value *begin = loop->operands[0], *end = loop->operands[1];
    return begin->op == K_CONSTANT && end->op == K_CONSTANT && begin->number < end->number &&
           end->number - begin->number <= loop->number;
}

static bool holds_loop(const k_block *block) {
    EACH (i, block->values) {
        const k_value *value = block->values.at[i];
        if (!value->body || (value->op == K_IF && value->number)) continue;
        bool repeats = value->op == K_LOOP || (value->op == K_FOR && !runs_once(value));
        if (repeats || holds_loop(value->body)) return true;
    }
    return false;
}

/* Hides a counter from strength reduction, which is the slowest of LLVM's passes, and for an outer
 * loop spends registers that the inner one needs. The next counter is made from the hidden one, or
 * LLVM would still analyse the loop. */
static LLVMValueRef opaque(emitter *e, LLVMValueRef counter) {
    return LLVMBuildFreeze(e->builder,
                           LLVMBuildXor(e->builder, counter, llvm_constant(e, WF_I64, 0), ""), "");
}

/* Tested at the bottom, behind a guard where it may not run at all. */
static void emit_for(emitter *e, const k_value *loop) {
    LLVMBuilderRef b = e->builder;
    LLVMValueRef begin = llvm_operand(e, loop, 0);
    LLVMValueRef end = llvm_operand(e, loop, 1);
    if (runs_once(loop)) {
        e->values[loop->body->values.at[0]->id] = begin;
        emit_block(e, loop->body, NULL);
        return;
    }
    LLVMValueRef runs = LLVMBuildICmp(b, LLVMIntSLT, begin, end, "");
    LLVMBasicBlockRef before = LLVMGetInsertBlock(b);
    LLVMBasicBlockRef body = llvm_new_block(e);
    LLVMBasicBlockRef after = llvm_new_block(e);
    if (runs == llvm_constant(e, WF_BOOL, 1))
        LLVMBuildBr(b, body);
    else
        LLVMBuildCondBr(b, runs, body, after);
    llvm_continue_at(e, body);
    LLVMValueRef counter = LLVMBuildPhi(b, LLVMTypeOf(begin), "");
    bool hides = e->target->llvm->limits_strength_reduction &&
                 (holds_loop(loop->body) || !k_is_bound_by_addresses(loop->body));
    LLVMValueRef seen = hides ? opaque(e, counter) : counter;
    e->values[loop->body->values.at[0]->id] = seen;
    emit_block(e, loop->body, NULL);
    LLVMValueRef next = LLVMBuildNSWAdd(b, seen, llvm_constant(e, WF_I64, loop->number), "");
    LLVMAddIncoming(counter, (LLVMValueRef[]){begin, next},
                    (LLVMBasicBlockRef[]){before, LLVMGetInsertBlock(b)}, 2);
    LLVMBuildCondBr(b, LLVMBuildICmp(b, LLVMIntSLT, next, end, ""), body, after);
    llvm_continue_at(e, after);
}

static void emit_loop(emitter *e, const k_value *loop) {
    LLVMBasicBlockRef body = llvm_new_block(e);
    LLVMBasicBlockRef after = llvm_new_block(e);
    LLVMBuildBr(e->builder, body);
    llvm_continue_at(e, body);
    emit_block(e, loop->body, after);
    LLVMBuildBr(e->builder, body);
    llvm_continue_at(e, after);
}

static void mark_rare(emitter *e, LLVMValueRef branch) {
    static const char kind[] = "branch_weights";
    LLVMMetadataRef weights[] = {LLVMMDStringInContext2(e->context, kind, strlen(kind)),
                                 LLVMValueAsMetadata(llvm_constant(e, WF_I32, 1)),
                                 LLVMValueAsMetadata(llvm_constant(e, WF_I32, 2000))};
    LLVMMetadataRef node = LLVMMDNodeInContext2(e->context, weights, 3);
    LLVMSetMetadata(branch, LLVMGetMDKindIDInContext(e->context, "prof", 4),
                    LLVMMetadataAsValue(e->context, node));
}

static void emit_if(emitter *e, const k_value *choice) {
    LLVMBasicBlockRef body = llvm_new_block(e);
    LLVMBasicBlockRef after = llvm_new_block(e);
    LLVMValueRef branch = LLVMBuildCondBr(e->builder, llvm_operand(e, choice, 0), body, after);
    if (choice->number) mark_rare(e, branch);
    llvm_continue_at(e, body);
    emit_block(e, choice->body, NULL);
    LLVMBuildBr(e->builder, after);
    llvm_continue_at(e, after);
}

/* A stack slot at the entry, which mem2reg turns into registers. */
static LLVMValueRef emit_variable(emitter *e, const k_value *variable) {
    LLVMBasicBlockRef here = LLVMGetInsertBlock(e->builder);
    LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(e->function);
    LLVMPositionBuilder(e->builder, entry, LLVMGetFirstInstruction(entry));
    LLVMValueRef slot =
        LLVMBuildAlloca(e->builder, llvm_type(e, variable->dtype, variable->lanes), "");
    LLVMPositionBuilderAtEnd(e->builder, here);
    e->has_variables = true;
    return slot;
}

static LLVMValueRef emit_table(emitter *e, const k_value *value) {
    size_t size = (size_t)dtype_size(value->dtype);
    LLVMValueRef items = LLVMConstStringInContext2(e->context, (const char *)value->list,
                                                   (size_t)value->number * size, true);
    LLVMValueRef global = LLVMAddGlobalInAddressSpace(e->module, LLVMTypeOf(items), "table",
                                                      e->target->llvm->table_address_space);
    LLVMSetInitializer(global, items);
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, LLVMPrivateLinkage);
    LLVMSetAlignment(global, 16);
    return global;
}

static LLVMValueRef emit_scratch(emitter *e, const k_value *value) {
    LLVMValueRef offset = llvm_constant(e, WF_I64, value->number);
    return LLVMBuildGEP2(e->builder, llvm_type(e, WF_U8, 1), e->scratch, &offset, 1, "");
}

/* Returns NULL for a statement. `exit` follows the innermost k_loop. */
static LLVMValueRef emit_value(emitter *e, const k_value *value, LLVMBasicBlockRef exit) {
    LLVMBuilderRef b = e->builder;
    if (k_op_is(value->op, K_BY_TARGET)) return e->target->llvm->emit(e, value);
    const llvm_isa *isa = e->target->llvm;
    LLVMValueRef better = isa->emit_better ? isa->emit_better(e, value) : NULL;
    if (better) return better;
    switch (value->op) {
    case K_SCRATCH: return emit_scratch(e, value);
    case K_TABLE: return emit_table(e, value);
    case K_ADVANCE:
    case K_LOAD:
    case K_STORE:
    case K_PREFETCH: return llvm_emit_access(e, value);
    case K_VARIABLE: return emit_variable(e, value);
    case K_GET:
        return LLVMBuildLoad2(b, llvm_type(e, value->dtype, value->lanes),
                              llvm_operand(e, value, 0), "");
    case K_SET: return LLVMBuildStore(b, llvm_operand(e, value, 1), llvm_operand(e, value, 0));
    case K_COUNTER: return e->values[value->id];
    case K_FOR: emit_for(e, value); return NULL;
    case K_LOOP: emit_loop(e, value); return NULL;
    case K_IF: emit_if(e, value); return NULL;
    case K_LEAVE_UNLESS: {
        LLVMBasicBlockRef rest = llvm_new_block(e);
        LLVMBuildCondBr(b, llvm_operand(e, value, 0), rest, exit);
        llvm_continue_at(e, rest);
        return NULL;
    }
    default: return llvm_emit_arithmetic(e, value);
    }
}

/* Strength reduction is quicker if it cannot see into these. It should see a constant that is added
 * last, which costs an address nothing. */
static bool is_partial_offset(const k_value *value) {
    return k_is_index_arithmetic(value) &&
           (value->op != K_ADD || value->operands[1]->op != K_CONSTANT);
}

static void emit_block(emitter *e, const k_block *block, LLVMBasicBlockRef exit) {
    bool is_outer = e->target->llvm->limits_strength_reduction && holds_loop(block);
    EACH (i, block->values) {
        const k_value *value = block->values.at[i];
        LLVMValueRef x = emit_value(e, value, exit);
        bool hides = is_outer && is_partial_offset(value) && !LLVMIsConstant(x);
        e->values[value->id] = hides ? LLVMBuildFreeze(e->builder, x, "") : x;
    }
}

LLVMAttributeRef llvm_attribute(const emitter *e, const char *name, int number) {
    unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
    return LLVMCreateEnumAttribute(e->context, kind, (uint64_t)number);
}

void llvm_add_flag(emitter *e, const char *name) {
    LLVMAddAttributeAtIndex(e->function, (LLVMAttributeIndex)LLVMAttributeFunctionIndex,
                            llvm_attribute(e, name, 0));
}

void llvm_emit_function(emitter *e, const kernel *k, const char *name) {
    e->target->llvm->declare(e, k, name);
    llvm_add_flag(e, "nounwind");
    LLVMPositionBuilderAtEnd(e->builder, llvm_new_block(e));
    emit_block(e, k->top, NULL);
    LLVMBuildRetVoid(e->builder);
}
