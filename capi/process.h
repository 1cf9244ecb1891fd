// How the library's C files share the work of living in the program's process. runtime.c tells the whole story.
#ifndef FARSIDE_PROCESS_H
#define FARSIDE_PROCESS_H

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// This model costs one load, and never allocates, so a signal handler may use it.
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

#define COUNT(array) (sizeof(array) / sizeof *(array))

#pragma GCC visibility push(hidden)

// runtime.c

bool farside_runtime_started(void);
// farside_adopt_process makes the calling process the library's. It cannot, in a child that was forked after Go's
// runtime had started: the runtime's threads did not come along.
bool farside_adopt_process(void);
bool farside_owns_process(void);

// threads.c

// farside_prepare_threads must precede the first of Go's threads.
void farside_prepare_threads(void);
// farside_program_threads counts the threads that are not the library's. It may count too many, but never too few.
unsigned long farside_program_threads(void);
// farside_exit_after_last_thread ends the process once no thread of the program's is left.
void farside_exit_after_last_thread(void);

// signals.c

static inline bool has_handler(const struct sigaction *action) { return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN; }

// farside_keeping_handlers runs start, and then puts back every disposition of the program's that it replaced.
void farside_keeping_handlers(void (*start)(void));
// farside_intercept_signal_calls makes every object, loaded now or later, call the library's sigaction and its relatives.
void farside_intercept_signal_calls(void);

// signal_stack.c

// farside_need_signal_stack gives the calling thread a signal stack for the rest of its life.
void farside_need_signal_stack(void);
// farside_handler_moved says that a handler which expects the thread's ordinary stack will run on the signal stack.
void farside_handler_moved(void);
int farside_sigaltstack(const stack_t *stack, stack_t *old);

// rebind.c

struct binding {
    const char *name;
    void (*function)(void);
};
// farside_rebind points at the given functions every reference to their names that reaches the C library's.
void farside_rebind(const struct binding *bindings, size_t count);

// executable.c

// A piece is whole pages of one of the executable's segments.
struct piece {
    uintptr_t lo, hi;
    uintptr_t zero_from; // the pages from here on began as zeros
    int protection;
};

struct executable {
    struct piece pieces[32];
    int count;
    int error; // an errno
    uintptr_t page;
    uintptr_t lo, hi; // from the first variable to the last
    const char *build_id;
    size_t build_id_size;
};
const struct executable *farside_executable(void);

#pragma GCC visibility pop

#endif
