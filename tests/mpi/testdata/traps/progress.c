/* Progress both ways. Each case here deadlocks without it, so none needs a clock. */
#include "traps.h"

enum { BYTES = 1 << 20 };
static char message[BYTES];

/* Rank 1 goes on only once rank 0's MPI has taken a long message, while rank 0 is already in the statement. */
#define ACROSS(statement) \
    do { \
        MPI_Request request = MPI_REQUEST_NULL; \
        if (me == 0) MPI_Irecv(message, BYTES, MPI_CHAR, 1, 1, MPI_COMM_WORLD, &request); \
        if (me == 0) MPI_Send(NULL, 0, MPI_CHAR, 1, 2, MPI_COMM_WORLD); \
        if (me == 1) MPI_Recv(NULL, 0, MPI_CHAR, 0, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE); \
        if (me == 1) MPI_Ssend(message, BYTES, MPI_CHAR, 0, 1, MPI_COMM_WORLD); \
        statement; \
        MPI_Wait(&request, MPI_STATUS_IGNORE); \
    } while (0)

static void poll_word(MPI_Win win) {
    for (long seen = 0; !seen; MPI_Win_flush(0, win)) MPI_Fetch_and_op(NULL, &seen, MPI_LONG, 0, 0, MPI_NO_OP, win);
}

static void set_word(MPI_Win win, int rank, int index) {
    long one = 1;
    MPI_Accumulate(&one, 1, MPI_LONG, rank, index, 1, MPI_LONG, MPI_REPLACE, win);
    MPI_Win_flush(rank, win);
}

static void test_until_done(MPI_Win win) {
    for (int done = 0; !done;) MPI_Win_test(win, &done);
}

void test_progress(void) {
    MPI_Win win;
    long *base;
    ACROSS(base = new_window(1, MPI_COMM_WORLD, &win));
    ACROSS(MPI_Win_fence(0, win));
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);

    MPI_Group other = group_of(me == 0);
    if (me == 0) MPI_Win_post(other, 0, win);
    ACROSS(if (me == 0) MPI_Win_wait(win); else if (me == 1) (MPI_Win_start(other, 0, win), MPI_Win_complete(win)));
    if (me == 0) MPI_Win_post(other, 0, win);
    ACROSS(if (me == 0) test_until_done(win); else if (me == 1) (MPI_Win_start(other, 0, win), MPI_Win_complete(win)));
    ACROSS(if (me == 0) (MPI_Win_start(other, 0, win), MPI_Get(message, 1, MPI_LONG, 1, 0, 1, MPI_LONG, win), MPI_Win_complete(win));
           else if (me == 1) (MPI_Win_post(other, 0, win), MPI_Win_wait(win)));
    MPI_Group_free(&other);

    if (me == 1) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
    MPI_Barrier(MPI_COMM_WORLD);
    ACROSS(if (me == 0) (MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win), MPI_Win_flush(1, win)); if (me < 2) MPI_Win_unlock(1, win));
    MPI_Barrier(MPI_COMM_WORLD);

    /* A loop of calls of which none has to wait must drive MPI too. */
    MPI_Win_lock_all(0, win);
    ACROSS(if (me == 0) poll_word(win); else if (me == 1) set_word(win, 0, 0));
    MPI_Win_unlock_all(win);
    CHECK(me != 0 || *base == 1);
    ACROSS(MPI_Win_free(&win));
}

/* Rank 0 calls nothing until every other rank has locked, updated and read its memory. */
static void keep_target_busy(volatile long *base, MPI_Win win) {
    long one = 1, seen;
    if (me == 0) {
        while (base[1] < ranks - 1) continue;
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
        CHECK(base[0] == ranks - 1);
        MPI_Win_unlock(0, win);
    } else {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Accumulate(&one, 1, MPI_LONG, 0, 0, 1, MPI_LONG, MPI_SUM, win);
        MPI_Win_flush(0, win);
        MPI_Get(&seen, 1, MPI_LONG, 0, 0, 1, MPI_LONG, win);
        MPI_Win_unlock(0, win);
        CHECK(seen >= 1);
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
        MPI_Fetch_and_op(&one, &seen, MPI_LONG, 0, 1, MPI_SUM, win);
        MPI_Win_unlock(0, win);
    }
    MPI_Win_free(&win);
}

void test_busy_target(void) {
    MPI_Win win;
    long own[2] = {0}, *allocated = new_window(2, MPI_COMM_WORLD, &win);
    keep_target_busy(allocated, win);
    MPI_Win_create(own, sizeof own, sizeof *own, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    keep_target_busy(own, win);
}
