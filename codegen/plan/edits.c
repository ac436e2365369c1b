/* Changes to planned steps. */
#include "codegen/plan/edits.h"

#include <stdlib.h>

static int by_place(const void *a, const void *b) {
    return ((const buffer_reference *)a)->at - ((const buffer_reference *)b)->at;
}

storage *storage_in(const planner *p, program_span buffers, int position) {
    const buffer_reference *found =
        bsearch(&(buffer_reference){buffers.first + position}, p->references.at,
                (size_t)p->references.count, sizeof *found, by_place);
    return storage_find(found->storage);
}

void keep_between(storage *s, int first_time, int last_time) {
    if (first_time < s->first) s->first = first_time;
    if (last_time > s->last) s->last = last_time;
}

step_editor begin_edits(planner *p) {
    return (step_editor){p, p->out->steps.count};
}

void replace_steps(step_editor *editor, int first, int end) {
    planner *p = editor->p;
    step_edit edit = {first, end, editor->old_count, p->out->steps.count};
    if (editor->edits.count) edit.first_added = editor->edits.at[editor->edits.count - 1].added_end;
    PUSH(p->memory, editor->edits, edit);
    int last = first;
    while (p->out->steps.at[last].end < end) last = p->out->steps.at[last].end;
    for (int added = edit.first_added; added < edit.added_end; added++) {
        p->origins.at[added].first_time = p->origins.at[first].first_time;
        p->origins.at[added].last_time = p->origins.at[last].last_time;
    }
}

void end_edits(step_editor *editor) {
    planner *p = editor->p;
    if (!editor->edits.count) return;
    int count = p->out->steps.count;
    const program_step *steps = COPY_ARRAY(p->memory, program_step, p->out->steps.at, count);
    const step_origin *origins = COPY_ARRAY(p->memory, step_origin, p->origins.at, count);
    int *new_place = NEW_ARRAY(p->memory, int, editor->old_count + 1);
    int *old_place = NEW_ARRAY(p->memory, int, count);
    int kept = 0;
    for (int old = 0, next = 0; old < editor->old_count;) {
        new_place[old] = kept;
        if (next == editor->edits.count || editor->edits.at[next].first != old) {
            old_place[kept++] = old++;
            continue;
        }
        step_edit edit = editor->edits.at[next++];
        for (int added = edit.first_added; added < edit.added_end; added++)
            old_place[kept++] = added;
        old = edit.end;
    }
    new_place[editor->old_count] = p->out->steps.count = p->origins.count = kept;
    for (int i = 0; i < kept; i++) {
        int old = old_place[i];
        p->origins.at[i] = origins[old];
        p->out->steps.at[i] = steps[old];
        p->out->steps.at[i].end = old < editor->old_count ? new_place[steps[old].end] : i + 1;
    }
}

void drop_unused_kernels(planner *p) {
    const program_kernel *uses = p->out->kernels.at;
    const named_kernel *functions = p->kernels.at;
    int32_t *counted_from_one = NEW_ARRAY(p->memory, int32_t, p->kernels.count);
    p->out->kernels = (__typeof__(p->out->kernels)){0};
    p->kernels = (kernel_list){0};
    EACH (i, p->out->steps) {
        program_span *span = &p->out->steps.at[i].kernels;
        int first = p->out->kernels.count;
        EACH (j, *span) {
            program_kernel use = uses[span->first + j];
            if (!counted_from_one[use.function]) {
                PUSH(p->memory, p->kernels, functions[use.function]);
                counted_from_one[use.function] = p->kernels.count;
            }
            use.function = counted_from_one[use.function] - 1;
            PUSH(p->memory, p->out->kernels, use);
        }
        if (span->count) span->first = first;
    }
}
