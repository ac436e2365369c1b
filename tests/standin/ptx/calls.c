/* The one function that a kernel may call, which the driver supplies: cudaGraphSetConditional. */
#include "driver/driver.h"
#include "ptx/reader.h"

static const char callee[] = "cudaGraphSetConditional";

static void read_formal(reader *r, const char *before, const char *type) {
    reader_expect(r, before);
    reader_expect(r, ".param");
    reader_expect(r, type);
    reader_name(r);
}

void read_prototype(reader *r) {
    reader_expect(r, callee);
    read_formal(r, "(", ".b64");
    read_formal(r, ",", ".b32");
    reader_expect(r, ")");
    reader_expect(r, ";");
    r->has_prototype = true;
}

void read_callee(reader *r) {
    if (!r->has_prototype) reader_fail(r, "no function has been declared");
    reader_expect(r, callee);
}

COMPUTE(set_condition) {
    graph_set_condition(a, (uint32_t)b);
    return 0;
}
