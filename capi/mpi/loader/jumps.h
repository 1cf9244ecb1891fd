// Routines that jump to an address which is found at the first call of any of them. Arguments and the return address are
// left alone, so one body serves every signature. The arguments must be integers and pointers, as MPI's are.
//
// A file that includes this defines fill_slots, and uses JUMP once for each routine.
#pragma once
#include <pthread.h>

#define HIDDEN __attribute__((visibility("hidden")))

// fill_slots gives every slot its address, with set_slot. It runs once.
static void fill_slots(void);

// The store pairs with the load in JUMP, so a thread that jumps sees all that was loaded before.
static inline void set_slot(void **slot, void *address) { __atomic_store_n(slot, address, __ATOMIC_RELEASE); }

HIDDEN __attribute__((used)) void farside_fill_once(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_slots);
}

#if defined(__x86_64__)
#define JUMP_THROUGH(slot) "lea " slot "(%rip), %r11; cmpq $0, (%r11); je .Lfirst_call; jmp *(%r11)\n"
#define FIRST_CALL \
    "push %rdi; push %rsi; push %rdx; push %rcx; push %r8; push %r9; push %r11\n" \
    "call farside_fill_once\n" \
    "pop %r11; pop %r9; pop %r8; pop %rcx; pop %rdx; pop %rsi; pop %rdi; jmp *(%r11)\n"
#elif defined(__aarch64__)
// hint 34 is bti c, spelled for old assemblers. A compiler that protects branches marks the whole file as having such landing pads.
#define JUMP_THROUGH(slot) \
    "hint 34; adrp x16, " slot "; add x16, x16, :lo12:" slot "; ldar x17, [x16]; cbz x17, .Lfirst_call; br x17\n"
#define FIRST_CALL \
    "stp x29, x30, [sp, -96]!; mov x29, sp; str x16, [sp, 80]\n" \
    "stp x0, x1, [sp, 16]; stp x2, x3, [sp, 32]; stp x4, x5, [sp, 48]; stp x6, x7, [sp, 64]\n" \
    "bl farside_fill_once\n" \
    "ldp x0, x1, [sp, 16]; ldp x2, x3, [sp, 32]; ldp x4, x5, [sp, 48]; ldp x6, x7, [sp, 64]\n" \
    "ldr x16, [sp, 80]; ldp x29, x30, [sp], 96; ldr x17, [x16]; br x17\n"
#else
#error "Farside's MPI layer needs x86-64 or arm64"
#endif

__asm__(".pushsection .text; .p2align 4\n.Lfirst_call:\n" FIRST_CALL ".popsection");

// SLOT defines the slot for a name.
#define SLOT(name) HIDDEN __attribute__((used)) void *slot_##name;

// JUMP defines the routine called symbol, which jumps through the slot of name.
#define JUMP(symbol, name) \
    __asm__(".pushsection .text; .p2align 5; .globl " #symbol "; .type " #symbol ", %function\n" #symbol ":\n" \
            JUMP_THROUGH("slot_" #name) ".size " #symbol ", . - " #symbol "; .popsection");
