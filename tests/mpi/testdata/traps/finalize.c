/* A library's callback on MPI_COMM_SELF uses and frees its window inside MPI_Finalize. Another window is never freed,
   and memory from MPI_Alloc_mem is read afterwards. */
#include "traps.h"

static MPI_Win win, forgotten;
static long *memory;

static int clean_up(MPI_Comm comm, int key, void *value, void *state) {
    long mine = me + 1;
    (void)comm, (void)key, (void)value, (void)state;
    MPI_Win_fence(0, win);
    MPI_Put(&mine, 1, MPI_LONG, right, 0, 1, MPI_LONG, win);
    MPI_Win_fence(0, win);
    return MPI_Win_free(&win);
}

void test_finalize(void) {
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, clean_up, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    MPI_Alloc_mem(1 << 20, MPI_INFO_NULL, &memory);
    MPI_Win_create(memory, 1 << 20, sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    CHECK(on_farside(win));
    new_window(1, MPI_COMM_WORLD, &forgotten);
}

void after_finalize(void) { CHECK(!memory || (win == MPI_WIN_NULL && *memory == left + 1)); }
