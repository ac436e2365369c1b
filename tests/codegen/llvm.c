/* What must hold in LLVM's output, whichever version it is. */
#include "codegen/llvm/object.h"

#include "codegen/registry.h"

#include <criterion/criterion.h>
#include <string.h>

/* On a GPU, LLVM moves an element whose alignment it does not know as single bytes. */
static void assert_copied_in_words(int64_t stride, bool is_masked) {
    enum { LANES = 4 };
    arena *memory = arena_create();
    codegen_target target;
    cr_assert_eq(target_named("sm_80", &target), WF_OK);
    kernel *k = k_create(memory, &target);
    k_address address = {k_buffer(k, 0, false), k_int(k, WF_I64, 0), NULL, stride, LANES};
    k_value *count = k_load(WF_I32, (k_address){address.buffer, address.offset, .lanes = 1});
    if (is_masked) address.mask = k_compare(IR_LT, k_lane_steps(k, WF_I32, LANES, 1), count);
    k_value *elements = k_load(WF_F32, address);
    address.buffer = k_buffer(k, 1, false);
    k_store(address, elements);
    k_finish(k);

    llvm_unit unit = {.target = &target};
    PUSH(memory, unit.kernels, (named_kernel){.body = k, .name = "copy"});
    text out = {.memory = memory};
    llvm_compile(&unit, OUTPUT_ASSEMBLY, &out);
    const char *ptx = text_string(&out);
    cr_assert(strstr(ptx, "ld.global") && strstr(ptx, "st.global"), "%s", ptx);
    cr_assert(!strstr(ptx, ".b8") && !strstr(ptx, ".u8"), "%s", ptx);
    arena_release(memory);
}

Test(llvm, strided_accesses_keep_their_alignment) {
    assert_copied_in_words(3, false);
}

Test(llvm, masked_accesses_keep_their_alignment) {
    assert_copied_in_words(1, true);
}
