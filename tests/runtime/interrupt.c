/* Stepping a child process with ptrace. */
#include "tests/runtime/interrupt.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t child_start(int (*body)(void)) {
    pid_t child = fork();
    if (!child) {
        if (ptrace(PTRACE_TRACEME, 0, NULL, NULL)) _exit(1);
        raise(SIGSTOP);
        _exit(body());
    }
    int status;
    cr_assert_eq(waitpid(child, &status, 0), child);
    if (!WIFSTOPPED(status)) cr_skip_test("this system does not let us trace a child");
    ptrace(PTRACE_SETOPTIONS, child, NULL, (long)PTRACE_O_EXITKILL);
    return child;
}

/* Calls that only manage memory would make a sanitized run take many times the steps. */
static bool is_entering_a_file_call(pid_t child) {
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, child, NULL, &registers)) return false;
    long call = (long)registers.orig_rax;
    bool is_entering = (long)registers.rax == -ENOSYS;
    return is_entering && call != SYS_mmap && call != SYS_munmap && call != SYS_madvise &&
           call != SYS_mprotect && call != SYS_brk;
}

bool child_advance(pid_t child, int count) {
    while (count) {
        int status = 0;
        if (ptrace(PTRACE_SYSCALL, child, NULL, NULL) || waitpid(child, &status, 0) != child)
            cr_assert_fail("the child is lost");
        if (!WIFSTOPPED(status) || WSTOPSIG(status) != SIGTRAP) {
            cr_assert_eq(status, 0, "the child's wait status is %#x", status);
            return false;
        }
        count -= is_entering_a_file_call(child);
    }
    return true;
}

void child_kill(pid_t child) {
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}

void child_finish(pid_t child) {
    child_advance(child, INT_MAX);
}
