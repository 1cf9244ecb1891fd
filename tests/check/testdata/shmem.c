// Races of OpenSHMEM programs on two PEs, each with the call that mends it.
#include <pthread.h>
#include <shmem.h>
#include <stdatomic.h>

#include "cases.h"

enum { N = 3000 };

static void two_puts(void) {
    static long contested;
    if (me == 0) shmem_long_p(&contested, 1, 0); // race: two_puts
    if (mended) shmem_barrier_all();
    if (me == 1) shmem_long_p(&contested, 2, 0); // race: two_puts
}

static void own_load(void) {
    static long loaded;
    if (me == 0) shmem_long_p(&loaded, 1, 1); // race: own_load
    if (mended) shmem_barrier_all();
    if (me == 1) sink = loaded; // race: own_load
}

// The stores are too scattered to share entries of the log, and too many to fit in it.
static void strided_stores(void) {
    long *cells = shmem_calloc(2 * N, sizeof *cells);
    if (me == 0) sink = shmem_long_g(&cells[2 * (N - 1) + mended], 1); // race: strided_stores
    for (int i = 0; me == 1 && i < N; i++) cells[2 * i] = i;           // race: strided_stores
    shmem_free(cells);
}

static void copied(void) {
    static char text[64];
    char local[sizeof text];
    if (me == 0) shmem_putmem(text + 40, "late", 5, 1); // race: copied
    if (me == 1) memcpy(local, text, mended ? 40 : 41); // race: copied
    if (me == 1) sink = local[0];
}

static void reused_buffer(void) {
    static long target[2];
    long *buffer = calloc(1, sizeof *buffer);
    shmem_long_put_nbi(&target[me], buffer, 1, 1 - me); // race: reused_buffer
    if (mended) shmem_quiet();
    *(volatile long *)buffer = 1; // race: reused_buffer
    shmem_quiet();
    free(buffer);
}

static void missing_fence(void) {
    static long data, flags[2];
    if (me == 0) {
        shmem_long_p(&data, 1, 1); // race: missing_fence
        if (mended) shmem_fence();
        shmem_long_atomic_set(&flags[1], 1, 1);
    } else {
        shmem_long_wait_until_any(flags, 2, NULL, SHMEM_CMP_EQ, 1);
        sink = data; // race: missing_fence
    }
}

static void polled(void) {
    static long data[3], tested, atomic;
    static uint64_t signal;
    if (me == 0) {
        shmem_long_put_signal(&data[0], &(long){1}, 1, &signal, 1, SHMEM_SIGNAL_SET, 1); // race: polled
        shmem_long_p(&data[1], 1, 1);
        shmem_fence();
        shmem_long_atomic_set(&tested, 1, 1);
        shmem_long_p(&data[2], 1, 1);
        shmem_fence();
        shmem_long_atomic_set(&atomic, 1, 1);
        return;
    }
    while (mended && !shmem_signal_fetch(&signal)) continue;
    sink = data[0]; // race: polled
    while (!shmem_long_test(&tested, SHMEM_CMP_EQ, 1)) continue;
    sink = data[1];
    while (!atomic_load((_Atomic long *)&atomic)) continue;
    sink = data[2];
}

static void mixed_types(void) {
    static int word;
    if (me == 0) shmem_int_atomic_set(&word, 1, 0); // race: mixed_types
    if (mended) shmem_barrier_all();
    if (me == 1) shmem_float_atomic_set((float *)&word, 1, 0); // race: mixed_types
}

static void *store_one(void *cell) {
    *(long *)cell = 1; // race: other_thread
    return NULL;
}

// The thread that stores never calls the library.
static void other_thread(void) {
    static long cell;
    if (me == 1) {
        pthread_t thread;
        pthread_create(&thread, NULL, store_one, &cell);
        pthread_join(thread, NULL);
    }
    if (mended) shmem_barrier_all();
    if (me == 0) sink = shmem_long_g(&cell, 1); // race: other_thread
}

int main(int argc, char **argv) {
    static void (*const cases[])(void) = {
        two_puts, own_load, strided_stores, copied, reused_buffer,
        missing_fence, polled, mixed_types, other_thread,
    };
    if (argc != 2) return 2;
    shmem_init();
    me = shmem_my_pe();
    run_cases(cases, sizeof cases / sizeof *cases, argv[1], shmem_barrier_all);
    shmem_finalize();
    return 0;
}
