/* Whatever bytecode or export is accepted verifies, and prints as text that reads back. */
#include "ir/bytecode/bytecode.h"
#include "ir/passes.h"
#include "ir/text/text.h"
#include "runtime/objects/api.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

typedef struct {
    ir_source source;
    bool was_read;
} input;

static bool is_mine(const char *name) {
    return !strcmp(name, "mine") || !strncmp(name, "weft.", 5);
}

static void read_and_print(arena *memory, void *data) {
    input *given = data;
    ir_source source = given->source;
    const ir_module *module = ir_read_any(
        memory, &(ir_source){source.file, source.text, source.size, .can_call = is_mine});
    given->was_read = true;
    ir_verify(module);
    source.text = ir_print(module);
    source.size = strlen(source.text);
    ir_verify(ir_read_source(memory, &source));
}

FUZZ_TARGET(KEEP_REFUSED) {
    input given = {{"fuzz", data, size, is_mine, NULL}, false};
    bool accepted = fuzz_accepted(!with_arena(read_and_print, &given));
    fuzz_require(accepted || !given.was_read, "what was read does not verify or read back");
    return accepted;
}
