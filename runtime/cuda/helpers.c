/* The small programs that collectives need around their copies. */
#include "runtime/cuda/helpers.h"

#include "codegen/codegen.h"
#include "ir/builder.h"
#include "ir/passes.h"
#include "rt/float_mode.h"
#include "runtime/calls/call.h"
#include "runtime/cuda/program.h"

#include <string.h>

typedef struct helper_program {
    struct helper_program *next;
    helper_task task;
    arena *memory; /* holds this too */
    loaded_program *loaded;
} helper_program;

static ir_module *module_for(arena *memory, const helper_task *task) {
    ir_builder builder = ir_begin_module(memory);
    ir_value *x = ir_parameter(&builder, (ir_type){(wf_dtype)task->dtype, 3, task->dims});
    x = task->action == HELPER_TRANSPOSES
            ? ir_transpose(&builder, x, IR_INTS(1, 0, 2))
            : ir_reduce(&builder, reduction_ops[task->action], x, IR_INTS(0));
    return ir_simplify(ir_end_module(&builder, IR_VALUES(x)));
}

typedef struct {
    gpu *owner;
    helper_program made;
} build_job;

static void build(arena *temporaries, void *data) {
    build_job *job = data;
    wf_device *device = job->owner->device;
    helper_program *made = COPY_ARRAY(job->made.memory, helper_program, &job->made, 1);
    const program *compiled = codegen_compile(made->memory, module_for(temporaries, &made->task),
                                              &(codegen_options){.target = device->target});
    if (!(made->loaded = gpu_program_load(device, compiled, NULL))) error_raise_last();
    job->owner->helpers = made;
}

static loaded_program *find(gpu *self, helper_task task) {
    for (const helper_program *helper = self->helpers; helper; helper = helper->next)
        if (!memcmp(&helper->task, &task, sizeof task)) return helper->loaded;
    build_job job = {self, {self->helpers, task, arena_create()}};
    unsigned mode = float_mode_enter();
    bool is_built = job.made.memory && !with_arena(build, &job);
    float_mode_leave(mode);
    if (!is_built) arena_release(job.made.memory);
    return is_built ? self->helpers->loaded : NULL;
}

wf_status helper_run(gpu *self, helper_task task, void *to, void *from) {
    device_run run = {self->device, find(self, task), &from, &to};
    call_room room;
    if (!run.loaded ||
        !(run.workspace = room_take(&room, self->device, run.loaded->workspace_bytes)))
        return wf_last_status();
    wf_status status = gpu_program_run(&run);
    room_give(&room);
    return status;
}

void helpers_release(gpu *self) {
    for (helper_program *helper; (helper = self->helpers); arena_release(helper->memory)) {
        self->helpers = helper->next;
        gpu_program_unload(self->device, helper->loaded);
    }
}
