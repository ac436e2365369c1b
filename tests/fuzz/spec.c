/* The small languages of the API, a line each: a mesh, a sharding on it, groups of arguments, those
 * to donate, their shardings, and a setting. */
#include "ir/sharding.h"
#include "runtime/objects/api.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

enum { MESH, SHARDING, GROUPS, DONATED, SHARDINGS, SETTING, LINES };

static void parse_sharding(arena *memory, void *data) {
    const char **lines = data;
    const ir_mesh *mesh = ir_mesh_parse(memory, lines[MESH]);
    const ir_sharding *sharding = ir_sharding_parse(memory, mesh, lines[SHARDING], 3);
    ENSURE(ir_mesh_equal(mesh, ir_mesh_parse(memory, ir_mesh_text(memory, mesh))));
    const char *printed = ir_sharding_text(memory, sharding);
    ENSURE(ir_sharding_equal(sharding, ir_sharding_parse(memory, mesh, printed, 3)));
}

static void never_traced(const wf_value *in, wf_value *out, void *user) {
    (void)in, (void)out, (void)user;
}

static bool parse_jit_specs(const char **lines) {
    wf_jit *jit = wf_jit_create(fuzz_context(), never_traced, 6, 1, NULL);
    bool accepted = fuzz_accepted(!wf_jit_set_groups(jit, lines[GROUPS], NULL));
    accepted &= fuzz_accepted(!wf_jit_donate(jit, lines[DONATED]));
    accepted &= fuzz_accepted(!wf_jit_set_shardings(jit, lines[SHARDINGS], NULL));
    wf_jit_release(jit);
    return accepted;
}

/* The later settings win, so that no input can name a folder to write to. */
static bool parse_setting(const char *line) {
    const char *settings[] = {line, "cache=off", "dump=", "backend=cpu", "cpu_devices=1", NULL};
    wf_context *context = wf_context_create(settings);
    bool accepted = fuzz_accepted(context);
    wf_context_release(context);
    return accepted;
}

FUZZ_TARGET(KEEP_REFUSED) {
    char *copy = strndup(data, size), *rest = copy;
    const char *lines[LINES];
    for (int i = 0; i < LINES; i++) lines[i] = rest ? strsep(&rest, "\n") : "";
    bool accepted = fuzz_accepted(!with_arena(parse_sharding, lines));
    accepted &= parse_jit_specs(lines);
    accepted &= parse_setting(lines[SETTING]);
    free(copy);
    return accepted;
}
