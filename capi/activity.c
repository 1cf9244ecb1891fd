// What a C program can still do while one of its threads waits. A wait that nothing can satisfy fails, and these could.
#define _GNU_SOURCE
#include <sys/wait.h>

#include "process.h"
#include "shared.h"

// Go has handlers for some of these, and crash reporters for the rest. None comes from outside to a program that only waits.
static bool is_internal(int number) {
    switch (number) {
    case SIGABRT:
    case SIGBUS:
    case SIGFPE:
    case SIGILL:
    case SIGPIPE:
    case SIGSEGV:
    case SIGSYS:
    case SIGTRAP:
    case SIGURG:
        return true;
    }
    return false;
}

static bool handles_a_signal(void) {
    struct sigaction action;
    for (int number = 1; number < NSIG; number++)
        if (!is_internal(number) && sigaction(number, NULL, &action) == 0 && has_handler(&action)) return true;
    return false;
}

// A forked child still shares the heap. Without WEXITED, the kernel passes over one that has ended and was not reaped.
static bool has_child(void) { return waitid(P_ALL, 0, &(siginfo_t){0}, WSTOPPED | WCONTINUED | WNOHANG | WNOWAIT) == 0; }

bool farside_may_act_elsewhere(void) { return farside_program_threads() > 1 || has_child() || handles_a_signal(); }
