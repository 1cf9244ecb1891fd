/* Three ranks, whose first windows are on communicators that overlap without any holding all. */
#include "check.h"

#include <pthread.h>
#include <sys/mman.h>

static int me;

static MPI_Comm without(int rank) {
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, me == rank ? MPI_UNDEFINED : 0, -me, &comm);
    return comm;
}

static void pass_on(MPI_Comm comm, MPI_Win win, const long *base, long tag) {
    int rank, size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    long value = tag + rank;
    MPI_Win_fence(0, win);
    MPI_Put(&value, 1, MPI_LONG, (rank + 1) % size, 0, 1, MPI_LONG, win);
    MPI_Win_fence(0, win);
    CHECK(*base == tag + (rank + size - 1) % size);
}

/* in_place reports whether the next rank's part is mapped here. */
static int in_place(MPI_Comm comm, MPI_Win win) {
    int rank, size, unit;
    MPI_Aint bytes;
    void *theirs;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    MPI_Win_shared_query(win, (rank + 1) % size, &bytes, &unit, &theirs);
    return bytes > 0;
}

static int use(MPI_Comm comm, long *memory, long tag) {
    MPI_Win win;
    MPI_Win_create(memory, sizeof *memory, sizeof *memory, MPI_INFO_NULL, comm, &win);
    CHECK(on_farside(win));
    pass_on(comm, win, memory, tag);
    int shared = in_place(comm, win);
    MPI_Win_free(&win);
    return shared;
}

enum { THREADS = 4 };
static MPI_Comm comms[THREADS];

static void *first_window(void *comm) {
    long own;
    use(*(MPI_Comm *)comm, &own, 100 * ((MPI_Comm *)comm - comms));
    return NULL;
}

/* The ranks start their threads in opposite orders. */
static void at_once(void) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, first_window, &comms[me % 2 ? i : THREADS - 1 - i]);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++) MPI_Comm_free(&comms[i]);
}

/* Memory that the CPU cannot read stands in for a GPU's. Only rank 1 has it, and nobody touches it. */
static void left_to_host(void) {
    long own = 0, value = 5;
    void *device = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int round = 0; round < 2; round++) {
        MPI_Win win;
        MPI_Win_create(me == 1 ? device : &own, sizeof own, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
        CHECK(!on_farside(win));
        MPI_Win_fence(0, win);
        if (me == 0) MPI_Put(&value, 1, MPI_LONG, 2, 0, 1, MPI_LONG, win);
        MPI_Win_fence(0, win);
        CHECK(me != 2 || own == 5);
        MPI_Win_free(&win);
    }
}

static int free_base(MPI_Win win, int key, void *freed, void *unused) {
    void *base;
    int found;
    (void)key, (void)unused;
    MPI_Win_get_attr(win, MPI_WIN_BASE, &base, &found);
    *(void **)freed = base;
    return MPI_Free_mem(base);
}

static void freed_by_callback(long *memory) {
    MPI_Win win;
    void *freed = NULL;
    int key;
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, free_base, &key, NULL);
    MPI_Win_create(memory, sizeof *memory, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_attr(win, key, &freed);
    MPI_Win_free(&win);
    CHECK(freed == memory);
    MPI_Win_free_keyval(&key);
}

/* Freed blocks are used again, but never two at once, nor for a stricter alignment. */
static void churn(void) {
    enum { LIVE = 12 };
    char *blocks[LIVE] = {0};
    MPI_Aint sizes[LIVE] = {0};
    MPI_Info aligned;
    unsigned seed = 1;
    MPI_Info_create(&aligned);
    MPI_Info_set(aligned, "mpi_minimum_memory_alignment", "8192");
    for (int turn = 0; turn < 300; turn++) {
        int i = rand_r(&seed) % LIVE;
        if (blocks[i]) {
            CHECK(blocks[i][0] == i && blocks[i][sizes[i] - 1] == i);
            MPI_Free_mem(blocks[i]);
        }
        sizes[i] = (1 + rand_r(&seed) % 9) << rand_r(&seed) % 21;
        MPI_Alloc_mem(sizes[i], turn % 3 ? MPI_INFO_NULL : aligned, &blocks[i]);
        CHECK(turn % 3 || (size_t)blocks[i] % 8192 == 0);
        blocks[i][0] = blocks[i][sizes[i] - 1] = i;
    }
    MPI_Info_free(&aligned);
}

static void expect_error(int code, int wanted, const char *cause) {
    char text[MPI_MAX_ERROR_STRING];
    int class, length;
    MPI_Error_class(code, &class);
    MPI_Error_string(code, text, &length);
    CHECK(class == wanted && strstr(text, cause));
}

static void errors(long *freed) {
    MPI_Win win, stale;
    long *base;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    expect_error(MPI_Free_mem(freed), MPI_ERR_BASE, "does not start a live block");
    expect_error(MPI_Win_allocate(8, me != 2, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win), MPI_ERR_DISP, "a displacement unit of 0");
    CHECK(win == MPI_WIN_NULL);
    new_window(1, MPI_COMM_WORLD, &win);
    stale = win;
    MPI_Win_free(&win);
    expect_error(MPI_Win_fence(0, stale), MPI_ERR_WIN, "freed");
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

int main(int argc, char **argv) {
    long *early, *late, own;
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    CHECK(level == MPI_THREAD_MULTIPLE);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Alloc_mem(sizeof *early, MPI_INFO_NULL, &early);
    *early = 42;
    use(MPI_COMM_SELF, &own, 0);
    CHECK(*early == 42);

    /* The rank that is left out waits in the host meanwhile. The first pool of ranks 0 and 1 has their early memory. */
    for (int absent = 2; absent >= 0; absent--) {
        MPI_Comm comm = without(absent);
        if (me != absent) {
            CHECK(use(comm, early, 10 * absent) || absent != 2);
            MPI_Comm_free(&comm);
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
    at_once(); /* with no pool of all ranks */
    at_once(); /* and with several */
    use(MPI_COMM_WORLD, early, 1000);
    MPI_Alloc_mem(sizeof *late, MPI_INFO_NULL, &late);
    use(MPI_COMM_WORLD, late, 2000);

    left_to_host();
    freed_by_callback(late);
    errors(late);
    churn();
    MPI_Finalize();
    CHECK(*early == 1000 + (me + 2) % 3);
    printf("ok\n");
    return 0;
}
