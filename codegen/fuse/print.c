/* Stages and launches as text, for dumps. */
#include "codegen/fuse/passes.h"

#include <inttypes.h>

static void print_launches(text *out, const fusion *fused, launch_list launches, int indent);

static void print_stage(text *out, const fusion *fused, const stage *s, int indent) {
    text_format(out, "%*s%s", indent, "", stage_name(s));
    EACH (d, s->domain)
        text_format(out, "%s%" PRId64 "%s", d ? "x" : " over ", s->domain.at[d],
                    s->reduced >> d & 1 ? "r" : "");
    if (s->kernel_op && s->kernel_op->print) s->kernel_op->print(out, s->node);
    if (s->kind == STAGE_SCALAR_WHILE) text_format(out, " in registers");
    text_format(out, ":");
    EACH (i, s->inputs) text_format(out, " #%d", s->inputs.at[i]->id);
    text_format(out, " ->");
    EACH (i, s->outputs) {
        const ir_value *output = s->outputs.at[i];
        text_format(out, " #%d:%s%s", output->id, ir_type_name(output->type).text,
                    fused->facts[output->id].in_block ? " (block)" : "");
    }
    text_format(out, "\n");
    for (int r = 0; s->bodies && r < s->node->region_count; r++) {
        text_format(out, "%*sregion %d\n", indent + 2, "", r);
        print_launches(out, fused, s->bodies[r], indent + 4);
    }
}

static void print_launches(text *out, const fusion *fused, launch_list launches, int indent) {
    EACH (i, launches) {
        const launch *l = launches.at[i];
        if (l->part)
            text_format(out, "%*s%s ", indent, "", l->part == LAUNCH_START ? "start" : "wait for");
        if (l->rows) text_format(out, "%*sin blocks of %" PRId64 " rows\n", indent, "", l->rows);
        int stage_indent = l->part ? 0 : indent + (l->rows ? 2 : 0);
        EACH (j, l->stages) print_stage(out, fused, l->stages.at[j], stage_indent);
    }
}

void fusion_print(text *out, const fusion *fused) {
    text_format(out, "arguments:");
    EACH (i, fused->module->main->parameters)
        text_format(out, " #%d", fused->module->main->parameters.at[i]->id);
    text_format(out, "\n");
    print_launches(out, fused, fused->main, 0);
}
