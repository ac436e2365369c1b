/* Appends steps to the program. */
#include "codegen/plan/planner.h"

#include "ir/query.h"

#include <math.h>
#include <string.h>

program_span add_buffers(planner *p, int count, storage *const *buffers) {
    program_span span = {p->out->numbers.count, count};
    for (int i = 0; i < count; i++) {
        PUSH(p->memory, p->references, (buffer_reference){p->out->numbers.count, buffers[i]});
        PUSH(p->memory, p->out->numbers, 0);
    }
    return span;
}

program_span add_numbers(planner *p, ir_ints numbers) {
    program_span span = {p->out->numbers.count, numbers.count};
    EACH (i, numbers) PUSH(p->memory, p->out->numbers, numbers.at[i]);
    return span;
}

int add_step(planner *p, program_step_kind kind, int buffer_count, storage *const *buffers) {
    int step = p->out->steps.count;
    PUSH(p->memory, p->out->steps,
         (program_step){(int32_t)kind, step + 1, .buffers = add_buffers(p, buffer_count, buffers)});
    PUSH(p->memory, p->origins, (step_origin){NULL, p->time, p->time});
    return step;
}

void end_step(planner *p, int step) {
    p->out->steps.at[step].end = p->out->steps.count;
    p->origins.at[step].last_time = p->time;
}

void add_copy(planner *p, storage *from, storage *to) {
    storage *buffers[] = {touch(p, from), touch(p, to)};
    if (!from->buffer.bytes) return;
    int step = add_step(p, STEP_COPY, 2, buffers);
    p->out->steps.at[step].copied_bytes = from->buffer.bytes;
}

int32_t add_string(planner *p, const char *string) {
    int32_t at = (int32_t)p->strings.size;
    text_append(&p->strings, string, strlen(string) + 1);
    return at;
}

enum { MOST_SOURCE_LINES = 6 };

typedef struct {
    const char *file; /* the first that is met */
    int count, at[MOST_SOURCE_LINES];
} line_set;

static void add_line(line_set *lines, const ir_node *node) {
    ir_location next = node->location;
    if (!lines->file) lines->file = next.file;
    if (!next.file || strcmp(lines->file, next.file) != 0) return;
    EACH (i, *lines)
        if (lines->at[i] == next.line) return;
    if (lines->count < MOST_SOURCE_LINES) lines->at[lines->count++] = next.line;
}

/* "file:3,7,9": the stages' main ops, and then what the launch ends with. Where the main op is in a
 * function that many lines call, that is often the caller's. */
static const char *source_lines(planner *p, const launch *l) {
    line_set lines = {0};
    EACH (i, l->stages) add_line(&lines, stage_main_node(l->stages.at[i]));
    const stage *last = l->stages.at[l->stages.count - 1];
    EACH (i, last->maps) add_line(&lines, last->maps.at[i]->node);
    text out = {.memory = p->memory};
    EACH (i, lines) text_format(&out, "%s%s%d", i ? "" : lines.file, i ? "," : ":", lines.at[i]);
    return text_string(&out);
}

static int64_t saturated(double count) {
    return count < 0x1p62 ? (int64_t)count : INT64_C(1) << 62;
}

/* Of any one array. A loop of unknown length is counted for one trip. */
static double most_elements_touched(const stage *s) {
    if (stage_is_light(s)) return (double)stage_points(s);
    if (s->kind != STAGE_SCALAR_WHILE) return INFINITY;
    return fmax((double)ir_trip_count(s->node), 1) * MOST_SCALAR_ELEMENTS;
}

/* Bytes are those that must cross the launch's edge. An input that is sliced counts in part. */
static void count_work(const planner *p, const launch *l, program_step *step) {
    double flops = 0;
    double bytes = 0;
    table counted = {.memory = p->memory};
    EACH (i, l->stages) {
        const stage *s = l->stages.at[i];
        double points = (double)stage_points(s);
        double touched = most_elements_touched(s);
        flops += points * s->cost;
        if (s->kernel_op && s->kernel_op->flops) flops += points * s->kernel_op->flops(s->node);
        for (int j = 0; j < s->inputs.count + s->outputs.count; j++) {
            const ir_value *value =
                j < s->inputs.count ? s->inputs.at[j] : s->outputs.at[j - s->inputs.count];
            void **seen = table_slot(&counted, &value->id, sizeof value->id);
            if (*seen || p->fused->facts[value->id].in_block) continue;
            *seen = step;
            bytes +=
                dtype_size(value->type.dtype) * fmin(touched, (double)ir_elements(value->type));
        }
    }
    step->flops = saturated(flops);
    step->bytes = saturated(bytes);
}

void describe_step(planner *p, int step, const launch *l) {
    p->origins.at[step].launch = l;
    EACH (i, l->stages)
        EACH (j, l->stages.at[i]->outputs)
            p->origins.at[step].updates |= updates_in_place(l->stages.at[i], j);
    text name = {.memory = p->memory};
    EACH (i, l->stages) text_format(&name, "%s%s", i ? "+" : "", stage_name(l->stages.at[i]));
    const stage *last = l->stages.at[l->stages.count - 1];
    if (last->outputs.count) {
        text_format(&name, " %s", ir_type_name(last->outputs.at[0]->type).text);
        p->out->steps.at[step].dtype = last->outputs.at[0]->type.dtype;
    }
    p->out->steps.at[step].name = add_string(p, text_string(&name));
    p->out->steps.at[step].source = add_string(p, source_lines(p, l));
    count_work(p, l, &p->out->steps.at[step]);
}
