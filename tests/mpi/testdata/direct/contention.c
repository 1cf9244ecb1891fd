/* All ranks update rank 0 at once: in C, in Go, and from another host if the job has one. Nothing may be lost. */
#include "direct.h"

#include <unistd.h>

enum { LONGS = 2 * SPAN / 8, ROUNDS = 300, COUNTER = 8 * LONGS };

void check_contention(void) {
    static long ones[LONGS], fetched[LONGS + 1];
    int size;
    long old, counter;
    MPI_Datatype alternate;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Type_vector(LONGS / 2, 1, 2, MPI_LONG, &alternate), MPI_Type_commit(&alternate);
    for (int i = 0; i < LONGS; i++) ones[i] = 1;

    MPI_Win_lock_all(0, win);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < ROUNDS; i++) {
        MPI_Accumulate(ones, LONGS, MPI_LONG, 0, 0, LONGS, MPI_LONG, MPI_SUM, win);
        MPI_Accumulate(ones, LONGS / 2, MPI_LONG, 0, 8, 1, alternate, MPI_SUM, win);
        MPI_Get_accumulate(ones, LONGS, MPI_LONG, fetched, LONGS + 1, MPI_LONG, 0, 0, LONGS, MPI_LONG, MPI_SUM, win); /* in Go */
        MPI_Fetch_and_op(ones, &old, MPI_LONG, 0, 0, MPI_SUM, win);
        MPI_Win_flush(0, win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Get(fetched, LONGS, MPI_LONG, 0, 0, LONGS, MPI_LONG, win);
    MPI_Win_unlock_all(win);
    for (int i = 0; i < LONGS; i++) CHECK(fetched[i] == (i % 2 || i == 0 ? 3 : 2) * ROUNDS * size);

    /* Between its two stores, a writer leaves the counter odd. */
    for (int i = 0; i < 3 * ROUNDS; i++) {
        int writes = (i + me) % 3 == 0;
        MPI_Win_lock(writes ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 0, 0, win);
        MPI_Get(&counter, 1, MPI_LONG, 0, COUNTER, 1, MPI_LONG, win);
        MPI_Win_flush(0, win);
        CHECK(counter % 2 == 0);
        for (int step = 0; writes && step < 2; step++) {
            counter++;
            MPI_Put(&counter, 1, MPI_LONG, 0, COUNTER, 1, MPI_LONG, win);
            MPI_Win_flush(0, win);
            if (i % 64 < 3) usleep(500); /* long enough for the others to queue, and some to sleep */
        }
        MPI_Win_unlock(0, win);
    }
    MPI_Win_fence(0, win);
    MPI_Get(&counter, 1, MPI_LONG, 0, COUNTER, 1, MPI_LONG, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK(counter == 2 * ROUNDS * size);
    MPI_Type_free(&alternate);
}
