/* A rank passes a fence in C if its peer is on time, and otherwise in Go. Either must meet the other. */
#include "direct.h"

#include <unistd.h>

/* Each reads back what it has put, and what its peer has, which only a fence between them makes certain. */
static void check_order(MPI_Aint base) {
    MPI_Aint own_base;
    MPI_Sendrecv(&base, 1, MPI_AINT, peer, 0, &own_base, 1, MPI_AINT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    for (long round = 0; round < 2000; round++) {
        long sent = 2 * round + me, there = -1, here = -1;
        if (round % 100 == 50 * me) usleep(round < 200 ? 2000 : 20);
        MPI_Put(&sent, 1, MPI_LONG, peer, base, 1, MPI_LONG, win);
        MPI_Win_fence(0, win);
        MPI_Get(&there, 1, MPI_LONG, peer, base, 1, MPI_LONG, win);
        MPI_Get(&here, 1, MPI_LONG, me, own_base, 1, MPI_LONG, win);
        MPI_Win_fence(MPI_MODE_NOSTORE, win);
        CHECK(there == sent && here == 2 * round + peer);
    }
}

/* The ranks arrive together by now, so these are mostly C's to refuse or to pass. */
static void check_epochs(MPI_Aint base) {
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    for (int round = 0; round < 100; round++) {
        CHECK(MPI_Win_fence(0, win) == MPI_SUCCESS && MPI_Win_fence(MPI_MODE_NOPRECEDE, win) == MPI_SUCCESS);
        CHECK(MPI_Put(&me, 1, MPI_INT, peer, base, 1, MPI_INT, win) == MPI_SUCCESS);
        CHECK(class_of(MPI_Win_fence(MPI_MODE_NOPRECEDE, win)) == MPI_ERR_RMA_SYNC);
        CHECK(class_of(MPI_Win_fence(MPI_MODE_NOCHECK, win)) == MPI_ERR_ASSERT);
        CHECK(MPI_Win_fence(MPI_MODE_NOSUCCEED, win) == MPI_SUCCESS);
        CHECK(class_of(MPI_Put(&me, 1, MPI_INT, peer, base, 1, MPI_INT, win)) == MPI_ERR_RMA_SYNC);

        CHECK(MPI_Win_fence(0, win) == MPI_SUCCESS && MPI_Win_lock(MPI_LOCK_SHARED, peer, 0, win) == MPI_SUCCESS);
        CHECK(class_of(MPI_Win_fence(0, win)) == MPI_ERR_RMA_SYNC);
        CHECK(MPI_Win_unlock(peer, win) == MPI_SUCCESS);
    }
    MPI_Win_set_errhandler(win, MPI_ERRORS_ARE_FATAL);
    MPI_Barrier(MPI_COMM_WORLD);
}

void check_fences(MPI_Aint base) {
    check_order(base);
    check_epochs(base);
}
