// What the C and Go halves of the race checker's front end both know. checker.c tells how they work.
#ifndef FARSIDE_CHECKER_H
#define FARSIDE_CHECKER_H

#include "checked/hooks.h"

#pragma GCC visibility push(hidden)

// An access is one of the program's loads or stores, or several from one instruction that lie end to end.
struct access {
    uintptr_t lo, hi, pc;
    bool write;
};

// A caller is the program's call that a thread is in. Each pc is an address to return to.
struct caller {
    struct kept {
        uintptr_t addr;
        size_t bytes;
        bool written;
    } kept[3];           // see check.Call
    const char *routine; // NULL if Go has not been told
    uintptr_t pc;        // in the program
    uintptr_t entry;     // in the routine
};

// An object is the executable, or a library, that holds some address.
struct object {
    const char *file; // NULL if there is none, and empty for the executable
    uintptr_t bias;
};

extern bool farside_checking;

void farside_start_checking(void);
void farside_stop_checking(void);
// farside_fill_hooks is for a program that has found another library's, since it started before this one was loaded.
void farside_fill_hooks(struct check_hooks *hooks);
void farside_watch(uintptr_t addr, size_t bytes);

// farside_entering precedes every call into Go, while farside_checking is set.
void farside_entering(void);
void farside_name_caller(const char *routine);
void farside_keep(int i, uintptr_t addr, size_t bytes, bool written);
struct caller farside_caller(void);
struct object farside_object_at(uintptr_t addr);

// farside_saw tells the checker that the program has read a flag in its own memory, and will act on it.
void farside_saw(const volatile void *addr, size_t bytes);

#pragma GCC visibility pop

#endif
