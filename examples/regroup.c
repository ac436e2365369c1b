/* Training whose processes change as it runs, with no checkpoint and no restart.
 *
 *   regroup          goes from 2 processes to 4 and, after one is killed, to 3, and checks that the
 *                    losses are those of one device
 *   regroup STEPS    is one process, at ten steps a second, for you to start and kill: give the
 * first ones WEFT_COORDINATOR, WEFT_PROCESSES and WEFT_PROCESS, and later ones WEFT_COORDINATOR and
 * WEFT_PROCESS=new
 */
#include <weft/weft.h>

#include <arpa/inet.h>
#include <math.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROWS = 48, HIDDEN = 32, WEIGHTS = 2, BATCH = WEIGHTS, ARRAYS };
enum { GROWS_AT = 10, KILLS_AT = 20, SHOW_STEPS = 30 };

static void make_batch(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_random_normal(wf_random_key(in[0]), WF_F32, WF_DIMS(ROWS, 8));
}

static void make_weights(const wf_value *in, wf_value *out, void *user) {
    (void)in, (void)user;
    const int64_t shapes[WEIGHTS][2] = {{8, HIDDEN}, {HIDDEN, 1}};
    for (int i = 0; i < WEIGHTS; i++)
        out[i] = wf_mul(wf_random_normal(wf_random_key(wf_int(-1 - i)), WF_F32, 2, shapes[i]),
                        wf_float(0.4));
}

static void loss(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value guess = wf_matmul(wf_tanh(wf_matmul(in[BATCH], in[0])), in[1]);
    out[0] = wf_mean(wf_square(wf_sub(guess, wf_sin(wf_sum(in[BATCH], wf_keep(1))))), WF_ALL);
}

static void descend(const wf_value *in, wf_value *out, void *user) {
    wf_value gradients[WEIGHTS];
    wf_value_and_grad(loss, user, ARRAYS, in, 1, &out[WEIGHTS], "weights", gradients);
    for (int i = 0; i < WEIGHTS; i++) out[i] = wf_sub(in[i], wf_mul(wf_float(0.05), gradients[i]));
}

typedef struct {
    wf_context *context;
    wf_jit *batches, *descent;
    int64_t step;
    /* Those before an even step, and before an odd one. When a process dies, some of the others may
     * have finished the step and some not, so the weights from before it must be kept. */
    wf_array *weights[2][WEIGHTS];
} trainer;

static wf_mesh *mesh_of_all(wf_context *context) {
    char axes[32];
    snprintf(axes, sizeof axes, "data=%d", wf_cluster_size(context));
    return wf_mesh_get(context, axes, 0, NULL);
}

static bool start(trainer *self, wf_context *context) {
    *self = (trainer){context, wf_jit_create(context, make_batch, 1, 1, NULL),
                      wf_jit_create(context, descend, ARRAYS, WEIGHTS + 1, NULL)};
    wf_jit_set_groups(self->descent, "weights=2,batch", "weights=2,loss");
    wf_jit_set_shardings(self->descent, "weights=_,_; batch=data", "weights=_,_");
    wf_jit_set_mesh(self->descent, mesh_of_all(context));
    wf_jit *first = wf_jit_create(context, make_weights, 0, WEIGHTS, NULL);
    wf_status status = wf_jit_call(first, NULL, self->weights[0]);
    wf_jit_release(first);
    return !status;
}

static void stop(trainer *self) {
    for (int i = 0; i < 2 * WEIGHTS; i++) wf_array_release(self->weights[i % 2][i / 2]);
    wf_jit_release(self->batches);
    wf_jit_release(self->descent);
    wf_context_release(self->context);
}

static void replace(wf_array **place, wf_array *array) {
    wf_array_release(*place);
    *place = array;
}

/* A step counts only once its results are known to be there. */
static wf_status take_step(trainer *self, float *step_loss) {
    wf_array **weights = self->weights[self->step % 2], *out[WEIGHTS + 1] = {0};
    wf_array *in[ARRAYS] = {weights[0], weights[1]};
    wf_array *seed = wf_array_from_host(self->context, WF_I64, 0, NULL, &self->step);
    wf_status status = wf_jit_call(self->batches, &seed, &in[BATCH]);
    if (!status) status = wf_jit_call(self->descent, in, out);
    if (!status) status = wf_array_to_host(out[WEIGHTS], step_loss, sizeof *step_loss);
    if (!status) self->step++;
    for (int i = 0; i < WEIGHTS && !status; i++)
        replace(&self->weights[self->step % 2][i], wf_array_retain(out[i]));
    for (int i = 0; i <= WEIGHTS; i++) wf_array_release(out[i]);
    wf_array_release(in[BATCH]);
    wf_array_release(seed);
    return status;
}

/* Lets newcomers in and leaves the dead out. The step goes back to one that all have reached, and
 * its weights move to the new mesh. */
static wf_status follow_the_job(trainer *self) {
    int has_changed = wf_cluster_regroup(self->context, &self->step);
    if (has_changed <= 0) return has_changed ? wf_last_status() : WF_OK;
    wf_mesh *mesh = mesh_of_all(self->context);
    for (int i = 0; i < WEIGHTS; i++) {
        wf_array **weight = &self->weights[self->step % 2][i];
        wf_array *moved = wf_cluster_carry(*weight, mesh, "");
        if (!moved) return wf_last_status();
        replace(weight, moved);
    }
    return wf_jit_set_mesh(self->descent, mesh);
}

/* `is_ready` may hold a step back, and `losses` may be NULL. */
static bool train(trainer *self, int64_t steps, bool (*is_ready)(trainer *self), float *losses) {
    enum { MOST_FAILURES_IN_A_ROW = 5 };
    for (int failures = 0; self->step < steps;) {
        float step_loss;
        wf_status status = follow_the_job(self);
        if (!status && !is_ready(self)) continue;
        if (!status) status = take_step(self, &step_loss);
        failures = status ? failures + 1 : 0;
        if (status && (status != WF_ERROR_CLUSTER || failures > MOST_FAILURES_IN_A_ROW))
            return false;
        if (!status && losses) losses[self->step - 1] = step_loss;
        if (wf_cluster_process(self->context)) continue;
        if (status)
            printf("%s\n", wf_last_error());
        else
            printf("step %lld on %d: loss %.6f\n", (long long)self->step,
                   wf_cluster_size(self->context), step_loss);
    }
    return true;
}

static bool after_a_pause(trainer *self) {
    (void)self;
    usleep(100 * 1000);
    return true;
}

/* The rest stages the show, whose first process starts the others. */

static char coordinator[64];
static pid_t others[3];
static int started, sizes[SHOW_STEPS];

static void start_another(char *process) {
    char *words[] = {"regroup", "--extra", coordinator, process, NULL};
    if (posix_spawn(&others[started++], "/proc/self/exe", NULL, NULL, words, environ)) exit(1);
}

static bool once_grown(trainer *self) {
    bool is_early = self->step == GROWS_AT && wf_cluster_size(self->context) < 4;
    if (is_early) usleep(5000);
    return !is_early;
}

static bool on_cue(trainer *self) {
    while (self->step == GROWS_AT && started < 3) start_another("process=new");
    if (self->step == KILLS_AT && others[0]) {
        kill(others[0], SIGKILL);
        waitpid(others[0], NULL, 0);
        others[0] = 0;
    }
    sizes[self->step] = wf_cluster_size(self->context);
    return once_grown(self);
}

static bool at_once(trainer *self) {
    (void)self;
    return true;
}

/* The socket stays, bound but not listening, so that the system deals the port to nobody else. */
static bool choose_port(void) {
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        bind(holder, (struct sockaddr *)&address, sizeof address) ||
        getsockname(holder, (struct sockaddr *)&address, &(socklen_t){sizeof address}))
        return false;
    snprintf(coordinator, sizeof coordinator, "coordinator=127.0.0.1:%d", ntohs(address.sin_port));
    return true;
}

static bool run(wf_context *context, int64_t steps, bool (*is_ready)(trainer *self),
                float *losses) {
    trainer self = {0};
    bool has_trained = context && start(&self, context) && train(&self, steps, is_ready, losses);
    if (!has_trained) fprintf(stderr, "%s\n", wf_last_error());
    stop(&self);
    return has_trained;
}

static wf_context *join_show(const char *address, const char *process) {
    return wf_cluster_join((const char *[]){"backend=cpu", "processes=2", address, process, NULL},
                           NULL);
}

static bool show(void) {
    float alone[SHOW_STEPS], together[SHOW_STEPS];
    if (!choose_port()) return false;
    start_another("process=1");
    bool is_right = run(join_show(coordinator, "process=0"), SHOW_STEPS, on_cue, together);
    for (int i = 0, status; i < started; i++) {
        if (others[i] && !is_right) kill(others[i], SIGKILL);
        if (others[i]) is_right &= waitpid(others[i], &status, 0) > 0 && !status;
    }
    wf_context *one_device = wf_context_create((const char *[]){"backend=cpu", NULL});
    is_right &= run(one_device, is_right ? SHOW_STEPS : 0, at_once, alone);
    for (int i = 0; i < SHOW_STEPS && is_right; i++) {
        int expected_size = i < GROWS_AT ? 2 : i < KILLS_AT ? 4 : 3;
        is_right = sizes[i] == expected_size && fabsf(together[i] - alone[i]) <= 1e-4f * alone[i];
    }
    if (is_right) puts("2, 4 and then 3 processes had the losses of one device");
    return is_right;
}

int main(int count, char **words) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (count == 1) return !show();
    if (count == 4 && !strcmp(words[1], "--extra"))
        return !run(join_show(words[2], words[3]), SHOW_STEPS, once_grown, NULL);
    return !run(wf_cluster_join(NULL, NULL), strtoll(words[1], NULL, 10), after_a_pause, NULL);
}
