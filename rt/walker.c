/* The step walker. It recurses once for each level of control flow, which the IR bounds. */
#include "rt/walker.h"

#include <string.h>

void walker_bind(walker *run, void *const *arguments, void *const *results, void *constants,
                 void *workspace) {
    EACH (i, run->compiled->buffers) {
        const program_buffer *buffer = &run->compiled->buffers.at[i];
        int64_t position = buffer->position;
        void **address = &run->addresses[i];
        switch (buffer->kind) {
        case BUFFER_ARGUMENT: *address = arguments[position]; break;
        case BUFFER_HOST_RESULT:
        case BUFFER_RESULT: *address = results[position]; break;
        case BUFFER_CONSTANT: *address = address_plus(constants, position); break;
        case BUFFER_WORKSPACE: *address = address_plus(workspace, position); break;
        default: *address = NULL;
        }
    }
}

static wf_status read_back(walker *run, void *host, const void *from, size_t bytes) {
    if (run->ops->read) return run->ops->read(run, host, from, bytes);
    memcpy(host, from, bytes);
    return WF_OK;
}

static wf_status walk_block(walker *run, int block) {
    return walker_run(run, block + 1, run->compiled->steps.at[block].end);
}

static wf_status offer(walker *run, const program_step *step, int64_t *taken) {
    *taken = 0;
    return run->ops->take ? run->ops->take(run, step, taken) : WF_OK;
}

static wf_status walk_repeat(walker *run, const program_step *step, int block) {
    int64_t taken;
    wf_status status = offer(run, step, &taken);
    for (int64_t trip = taken; trip < step->trips && !status; trip++)
        status = walk_block(run, block);
    return status;
}

static wf_status walk_while(walker *run, const program_step *step, int test) {
    int body = run->compiled->steps.at[test].end;
    for (;;) {
        int64_t taken;
        wf_status status = offer(run, step, &taken);
        if (status || taken) return status;
        uint8_t more = 0;
        status = walk_block(run, test);
        if (!status) status = read_back(run, &more, walker_address(run, step->buffers, 0), 1);
        if (!status && more) status = walk_block(run, body);
        if (status || !more) return status;
    }
}

static wf_status walk_case(walker *run, const program_step *step, int block) {
    const program_step *steps = run->compiled->steps.at;
    int64_t taken;
    wf_status status = offer(run, step, &taken);
    if (status || taken) return status;
    uint32_t index; /* unsigned, so that a negative one is past the last block too */
    status = read_back(run, &index, walker_address(run, step->buffers, 0), sizeof index);
    if (status) return status;
    for (; index && steps[block].end < step->end; index--) block = steps[block].end;
    return walk_block(run, block);
}

static wf_status swap(walker *run, const program_step *step) {
    const int64_t *pair = &run->compiled->numbers.at[step->buffers.first];
    void *first = run->addresses[pair[0]];
    run->addresses[pair[0]] = run->addresses[pair[1]];
    run->addresses[pair[1]] = first;
    return WF_OK;
}

static wf_status write_partition_id(walker *run, const program_step *step) {
    uint32_t partition = run->peers ? run->peers->partition : 0;
    void *to = walker_address(run, step->buffers, 0);
    if (run->ops->write) return run->ops->write(run, to, &partition, sizeof partition);
    memcpy(to, &partition, sizeof partition);
    return WF_OK;
}

static wf_status do_other_step(walker *run, const program_step *step, int next) {
    switch ((program_step_kind)step->kind) {
    case STEP_COPY: return step->copied_bytes ? run->ops->copy(run, step) : WF_OK;
    case STEP_SWAP: return swap(run, step);
    case STEP_REPEAT: return walk_repeat(run, step, next);
    case STEP_WHILE: return walk_while(run, step, next);
    case STEP_CASE: return walk_case(run, step, next);
    case STEP_CALL: return run->ops->call(run, step);
    case STEP_PARTITION_ID: return write_partition_id(run, step);
    case STEP_COLLECTIVE:
    case STEP_START:
    case STEP_WAIT:
        if (run->peers) return run->peers->collective(run->peers, run, step);
        return error_set(WF_ERROR_SHARDING, "a collective ran outside a sharded call");
    case STEP_LAUNCH:
    case STEP_BLOCK: break;
    }
    return error_set(WF_ERROR_INTERNAL, "internal error: a step of kind %d is out of place",
                     step->kind);
}

wf_status walker_run(walker *run, int first, int end) {
    const program_step *steps = run->compiled->steps.at;
    for (int i = first; i < end; i = steps[i].end) {
        const program_step *step = &steps[i];
        wf_status status = step->kind == STEP_LAUNCH ? run->ops->launch(run, step)
                                                     : do_other_step(run, step, i + 1);
        if (status) return status;
    }
    return WF_OK;
}
