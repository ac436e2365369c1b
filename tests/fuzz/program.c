/* Whatever the reader accepts verifies, prints as text that reads back, and compiles. */
#include "ir/passes.h"
#include "ir/text/text.h"
#include "runtime/objects/api.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

typedef struct {
    const char *data;
    size_t size;
    bool was_read;
} input;

static void read_and_print(arena *memory, void *data) {
    input *given = data;
    const ir_module *module = ir_read(memory, "fuzz", given->data, given->size);
    given->was_read = true;
    ir_verify(module);
    const char *printed = ir_print(module);
    ir_verify(ir_read(memory, "printed", printed, strlen(printed)));
}

static bool lowers(wf_jit *jit, const char *stage) {
    char *code = wf_jit_lower(jit, NULL, NULL, 0, stage, NULL);
    bool made = code;
    wf_string_release(code);
    return fuzz_accepted(made);
}

/* Malformed programs would crowd out those that reach the code generator. */
FUZZ_TARGET(DROP_REFUSED) {
    input given = {data, size, false};
    bool accepted = fuzz_accepted(!with_arena(read_and_print, &given));
    fuzz_require(accepted || !given.was_read, "what was read does not verify or read back");
    if (!accepted) return false;
    wf_jit *jit = wf_jit_from_text(fuzz_context(), data, size, "fuzz");
    accepted = fuzz_accepted(jit) && lowers(jit, "asm");
    wf_jit_release(jit);
    return accepted;
}
