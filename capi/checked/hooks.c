// What farside cc --check links into a program, in place of ThreadSanitizer's library.
//
// Under -fsanitize=thread the compiler calls a function before each load and store, and in place of each atomic.
// These pass on the few that may concern another rank. They are not in libfarside.so, where they would take the place
// of the real ones in a program that does use ThreadSanitizer. Each executable or library has a hidden copy, which is
// weak so that a makefile may name this file twice.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

#include "hooks.h"

#define HOOK __attribute__((weak, visibility("hidden")))
#define INLINE static inline __attribute__((always_inline))

static const struct check_hooks *hooks;

// Every instrumented file calls this from a constructor.
HOOK void __tsan_init(void) {
    if (!hooks) hooks = dlsym(RTLD_DEFAULT, FARSIDE_HOOKS_NAME);
}

INLINE bool of_interest(const volatile void *addr) {
    return hooks && __builtin_expect(__atomic_load_n(&hooks->filter[filter_index((uintptr_t)addr)], __ATOMIC_RELAXED), 0);
}

INLINE void note(const void *addr, size_t bytes, bool write) {
    if (of_interest(addr)) hooks->access((uintptr_t)addr, bytes, write, (uintptr_t)__builtin_return_address(0));
}

INLINE void note_range(const void *addr, size_t bytes, bool write) {
    if (!hooks || bytes == 0) return;
    uintptr_t first = (uintptr_t)addr >> FILTER_PAGE_BITS, last = ((uintptr_t)addr + bytes - 1) >> FILTER_PAGE_BITS;
    for (uintptr_t page = first; page <= last && page - first < FILTER_PAGES; page++)
        if (of_interest((const void *)(page << FILTER_PAGE_BITS)))
            return hooks->access((uintptr_t)addr, bytes, write, (uintptr_t)__builtin_return_address(0));
}

#define PLAIN(bytes)                                                                       \
    HOOK void __tsan_read##bytes(void *addr) { note(addr, bytes, false); }                 \
    HOOK void __tsan_write##bytes(void *addr) { note(addr, bytes, true); }                 \
    HOOK void __tsan_unaligned_read##bytes(void *addr) { note_range(addr, bytes, false); } \
    HOOK void __tsan_unaligned_write##bytes(void *addr) { note_range(addr, bytes, true); }
PLAIN(1)
PLAIN(2)
PLAIN(4)
PLAIN(8)
PLAIN(16)

HOOK void __tsan_read_range(void *addr, size_t bytes) { note_range(addr, bytes, false); }
HOOK void __tsan_write_range(void *addr, size_t bytes) { note_range(addr, bytes, true); }

// Calls, and C++'s pointers to virtual tables, mean nothing to another rank.
HOOK void __tsan_func_entry(void *caller) { (void)caller; }
HOOK void __tsan_func_exit(void) {}
HOOK void __tsan_vptr_read(void **vptr) { (void)vptr; }
HOOK void __tsan_vptr_update(void **vptr, void *value) { (void)vptr, (void)value; }

// The linker's --wrap sends the program's calls to these, and their own to the C library. Clang calls the first three
// by other names. cmd/farside/internal/cbuild has the same list.
#define WRAP(result, name, parameters, arguments, accesses) \
    result __real_##name parameters;                        \
    HOOK result __wrap_##name parameters {                  \
        accesses;                                           \
        return __real_##name arguments;                     \
    }                                                       \
    HOOK result __tsan_##name parameters __attribute__((alias("__wrap_" #name)));
#define READS(addr, bytes) note_range(addr, bytes, false)
#define WRITES(addr, bytes) note_range(addr, bytes, true)

WRAP(void *, memcpy, (void *to, const void *from, size_t n), (to, from, n), (READS(from, n), WRITES(to, n)))
WRAP(void *, memmove, (void *to, const void *from, size_t n), (to, from, n), (READS(from, n), WRITES(to, n)))
WRAP(void *, memset, (void *to, int value, size_t n), (to, value, n), WRITES(to, n))
WRAP(void *, mempcpy, (void *to, const void *from, size_t n), (to, from, n), (READS(from, n), WRITES(to, n)))
WRAP(int, memcmp, (const void *a, const void *b, size_t n), (a, b, n), (READS(a, n), READS(b, n)))
WRAP(size_t, strlen, (const char *s), (s), READS(s, __real_strlen(s) + 1))
WRAP(char *, strcpy, (char *to, const char *from), (to, from), size_t n = __real_strlen(from) + 1; READS(from, n); WRITES(to, n))
WRAP(char *, strncpy, (char *to, const char *from, size_t n), (to, from, n), (READS(from, strnlen(from, n)), WRITES(to, n)))

// The program's own atomics are not taken for accesses. One that reads may have seen another rank's flag.
// Each is as strong as any order that it could have been asked for.
#define SC __ATOMIC_SEQ_CST

INLINE void saw(const volatile void *addr, size_t bytes) {
    if (of_interest(addr)) hooks->saw(addr, bytes);
}

#define UPDATE(bits, name, builtin)                                                                         \
    HOOK word##bits __tsan_atomic##bits##_##name(volatile word##bits *addr, word##bits value, int order) { \
        word##bits previous = builtin(addr, value, SC);                                                     \
        (void)order, saw(addr, sizeof *addr);                                                               \
        return previous;                                                                                    \
    }

#define COMPARE(bits, strength)                                                                                                    \
    HOOK int __tsan_atomic##bits##_compare_exchange_##strength(volatile word##bits *addr, word##bits *expected, word##bits value, \
                                                               int order, int failure_order) {                                     \
        bool swapped = __atomic_compare_exchange_n(addr, expected, value, false, SC, SC);                                          \
        (void)order, (void)failure_order, saw(addr, sizeof *addr);                                                                 \
        return swapped;                                                                                                            \
    }

#define ATOMICS(bits)                                                                                                               \
    HOOK word##bits __tsan_atomic##bits##_load(const volatile word##bits *addr, int order) {                                        \
        word##bits value = __atomic_load_n(addr, SC);                                                                               \
        (void)order, saw(addr, sizeof *addr);                                                                                       \
        return value;                                                                                                               \
    }                                                                                                                               \
    HOOK void __tsan_atomic##bits##_store(volatile word##bits *addr, word##bits value, int order) {                                 \
        (void)order, __atomic_store_n(addr, value, SC);                                                                             \
    }                                                                                                                               \
    UPDATE(bits, exchange, __atomic_exchange_n)                                                                                     \
    UPDATE(bits, fetch_add, __atomic_fetch_add)                                                                                     \
    UPDATE(bits, fetch_sub, __atomic_fetch_sub)                                                                                     \
    UPDATE(bits, fetch_and, __atomic_fetch_and)                                                                                     \
    UPDATE(bits, fetch_or, __atomic_fetch_or)                                                                                       \
    UPDATE(bits, fetch_xor, __atomic_fetch_xor)                                                                                     \
    UPDATE(bits, fetch_nand, __atomic_fetch_nand)                                                                                   \
    COMPARE(bits, strong)                                                                                                           \
    COMPARE(bits, weak)                                                                                                             \
    HOOK word##bits __tsan_atomic##bits##_compare_exchange_val(volatile word##bits *addr, word##bits expected, word##bits value,    \
                                                               int order, int failure_order) {                                      \
        __tsan_atomic##bits##_compare_exchange_strong(addr, &expected, value, order, failure_order);                                \
        return expected;                                                                                                            \
    }

typedef uint8_t word8;
typedef uint16_t word16;
typedef uint32_t word32;
typedef uint64_t word64;
ATOMICS(8)
ATOMICS(16)
ATOMICS(32)
ATOMICS(64)

HOOK void __tsan_atomic_thread_fence(int order) { (void)order, __atomic_thread_fence(SC); }
HOOK void __tsan_atomic_signal_fence(int order) { (void)order; }
