/* Running part of a test in a child of fork. */
#ifndef WEFT_TESTS_RUNTIME_FORK_H
#define WEFT_TESTS_RUNTIME_FORK_H

#include <stdbool.h>
#include <sys/wait.h>
#include <unistd.h>

/* `check` cannot use Criterion, which would not answer a child. A hang ends as a failure. */
static inline bool holds_in_a_child(bool (*check)(void)) {
    pid_t child = fork();
    if (!child) {
        alarm(30);
        _exit(!check());
    }
    int status;
    return waitpid(child, &status, 0) == child && status == 0;
}

#endif
