// What both direct paths, OpenSHMEM's and MPI's, ask of the compiler and the processor.
#ifndef FARSIDE_CPU_H
#define FARSIDE_CPU_H

#define INLINE static inline __attribute__((always_inline))
#define LIKELY(x) __builtin_expect(!!(x), 1)
#define UNLIKELY(x) __builtin_expect(!!(x), 0)

INLINE void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

enum { CACHE_LINE = 64 };

// claim takes a cache line from the other cores, ahead of a write. Compilers emit x86's instruction for that only on request.
INLINE void claim(const char *line) {
#ifdef __x86_64__
    __asm__ volatile("prefetchw %0" : : "m"(*line));
#else
    __builtin_prefetch(line, 1);
#endif
}

INLINE void full_fence(void) {
#ifdef __x86_64__
    // Any locked instruction does it, at a fifth of the cost of the MFENCE that some compilers choose.
    __asm__ volatile("lock addl $0, -8(%%rsp)" ::: "memory", "cc");
#else
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

#endif
