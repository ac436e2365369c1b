/* Stopping a child process at each of its system calls, to kill it there or to act meanwhile. */
#ifndef WEFT_TESTS_RUNTIME_INTERRUPT_H
#define WEFT_TESTS_RUNTIME_INTERRUPT_H

#include <stdbool.h>
#include <sys/types.h>

/* A child that will run `body` and exit with what it returns. It starts stopped. Skips the test
 * where a process may not trace its child. */
pid_t child_start(int (*body)(void));

/* Lets it reach its next system call on a file, `count` times. False if it ended first, which it
 * must do with status 0. */
bool child_advance(pid_t child, int count);

void child_kill(pid_t child);

/* Lets it end, which it must do with status 0. */
void child_finish(pid_t child);

#endif
