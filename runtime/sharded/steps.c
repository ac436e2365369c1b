/* A program's collective steps: who does each, and when. */
#include "runtime/sharded/collectives.h"

#include "runtime/sharded/courier.h"

void **collective_addresses(scratch *list, const walker *run, const program_step *step) {
    void **buffers = scratch_reserve(list, step->buffers.count * (int64_t)sizeof(void *));
    for (int i = 0; buffers && i < step->buffers.count; i++)
        buffers[i] = walker_address(run, step->buffers, i);
    return buffers;
}

static collective_runner *runner_for(const backend *kind, const program_step *step) {
    if (!kind->collectives) return kind->on_host ? collective_on_host : collective_through_host;
    return step->kind == STEP_START ? kind->collectives->start : kind->collectives->run;
}

wf_status collective_do(participant *self, const program *compiled, const program_step *step,
                        void *const *buffers) {
    collective op =
        collective_decode(compiled->numbers.at + step->collective.first, self->base.partition);
    self->step = step;
    self->name = compiled->strings.at + step->name;
    return runner_for(self->device->backend, step)(self, &op, buffers);
}

/* An MPI that the host program started may allow only the thread that did. */
static bool can_use_courier(const participant *self) {
    const wf_mesh *mesh = self->mesh;
    return self->device->backend->on_host &&
           (mesh->processes.count < 2 || mesh->context->cluster->job.any_thread);
}

static wf_status wait_for_started(participant *self, int left_running) {
    const collective_backend *own = self->device->backend->collectives;
    return own ? own->wait(self, left_running) : courier_wait(self, left_running);
}

wf_status collective_run_step(communicator *base, const walker *run, const program_step *step) {
    participant *self = (participant *)base;
    if (step->kind == STEP_WAIT) return wait_for_started(self, (int)step->left_running);
    if (step->kind == STEP_START && can_use_courier(self)) return courier_start(self, run, step);
    if (step->kind == STEP_COLLECTIVE && wait_for_started(self, 0)) return wf_last_status();
    void **buffers = collective_addresses(&self->addresses, run, step);
    return buffers ? collective_do(self, run->compiled, step, buffers) : WF_ERROR_MEMORY;
}
