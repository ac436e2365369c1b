/* Changes to steps that have all been planned, before their buffers have places. */
#ifndef WEFT_CODEGEN_PLAN_EDITS_H
#define WEFT_CODEGEN_PLAN_EDITS_H

#include "codegen/plan/planner.h"

/* What one of a step's or a kernel's `buffers` is. */
storage *storage_in(const planner *p, program_span buffers, int position);

/* Keeps the storage's memory for it from one time to another, at least. */
void keep_between(storage *s, int first_time, int last_time);

/* One step or several neighbours give way to others, which hold no steps. */
typedef struct {
    int first, end;
    int first_added, added_end;
} step_edit;

/* Each edit's steps are added to the program's end, in the usual way, and then `replace_steps`
 * puts them in the place of the old ones. Edits come in the order of those. */
typedef struct {
    planner *p;
    int old_count;
    LIST(step_edit) edits;
} step_editor;

step_editor begin_edits(planner *p);
/* The steps added since the last edit take the place, and the times, of [first, end). */
void replace_steps(step_editor *editor, int first, int end);
void end_edits(step_editor *editor);

/* Those that no step runs. */
void drop_unused_kernels(planner *p);

#endif
