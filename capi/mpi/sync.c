// The synchronisation calls.
#include <stdlib.h>

#include "direct.h"

// to_asserts returns -1, and leaves a cause, if a bit is no assertion.
static int to_asserts(int given) {
    int known = MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED;
    if (given & ~known) return fault(CLASS_ASSERT, "%#x is no assertion", given & ~known), -1;
    return (given & MPI_MODE_NOCHECK ? ASSERT_NO_CHECK : 0) | (given & MPI_MODE_NOSTORE ? ASSERT_NO_STORE : 0) |
           (given & MPI_MODE_NOPUT ? ASSERT_NO_PUT : 0) | (given & MPI_MODE_NOPRECEDE ? ASSERT_NO_PRECEDE : 0) |
           (given & MPI_MODE_NOSUCCEED ? ASSERT_NO_SUCCEED : 0);
}

// synchronize runs a call in Go. rank is MPI_PROC_NULL if the call has none.
static int synchronize(const char *routine, struct window *w, enum sync kind, int rank, int assertions) {
    int asserts = to_asserts(assertions);
    return outcome(routine, w, asserts < 0 ? CLASS_ASSERT : GO(synchronize, w->go, kind, go_rank(rank), asserts));
}

static int open_epoch(const char *routine, struct window *w, enum sync kind, MPI_Group group, int assertions) {
    int asserts = to_asserts(assertions), count;
    if (asserts < 0) return raise_error(routine, w, CLASS_ASSERT);
    if (!w->go) return raise_error(routine, w, fault(CLASS_WIN, "the window is freed"));
    int *ranks = group == MPI_GROUP_NULL ? NULL : translate_group(group, w->group, &count);
    if (!ranks) return raise_error(routine, w, fault(CLASS_GROUP, "the group is null, or has a process that the window has not"));
    enum error_class error = GO(open_epoch, w->go, kind, ranks, count, asserts);
    free(ranks);
    return outcome(routine, w, error);
}

int MPI_Win_fence(int assertions, MPI_Win win) {
    struct window *w = window_of(win);
    if (!w) return PMPI_Win_fence(assertions, win);
    if (LIKELY(direct_fence(w, assertions))) return MPI_SUCCESS;
    return synchronize(__func__, w, SYNC_FENCE, MPI_PROC_NULL, assertions);
}

int MPI_Win_post(MPI_Group group, int assertions, MPI_Win win) {
    struct window *w = window_of(win);
    return w ? open_epoch(__func__, w, SYNC_POST, group, assertions) : PMPI_Win_post(group, assertions, win);
}

int MPI_Win_start(MPI_Group group, int assertions, MPI_Win win) {
    struct window *w = window_of(win);
    return w ? open_epoch(__func__, w, SYNC_START, group, assertions) : PMPI_Win_start(group, assertions, win);
}

int MPI_Win_complete(MPI_Win win) {
    struct window *w = window_of(win);
    return w ? synchronize(__func__, w, SYNC_COMPLETE, MPI_PROC_NULL, 0) : PMPI_Win_complete(win);
}

int MPI_Win_wait(MPI_Win win) {
    struct window *w = window_of(win);
    return w ? synchronize(__func__, w, SYNC_WAIT, MPI_PROC_NULL, 0) : PMPI_Win_wait(win);
}

int MPI_Win_test(MPI_Win win, int *flag) {
    struct window *w = window_of(win);
    if (!w) return PMPI_Win_test(win, flag);
    enum error_class error = flag ? GO(test_exposure, w->go, flag) : fault(CLASS_ARG, "the pointer for the flag is null");
    if (!error && !*flag) drive_host();
    return outcome(__func__, w, error);
}

int MPI_Win_lock(int type, int rank, int assertions, MPI_Win win) {
    struct window *w = window_of(win);
    if (!w) return PMPI_Win_lock(type, rank, assertions, win);
    if (type != MPI_LOCK_EXCLUSIVE && type != MPI_LOCK_SHARED) return raise_error(__func__, w, fault(CLASS_LOCKTYPE, "%d is no type of lock", type));
    if (LIKELY(direct_lock(w, type == MPI_LOCK_EXCLUSIVE, rank, assertions))) return MPI_SUCCESS;
    return synchronize(__func__, w, type == MPI_LOCK_SHARED ? SYNC_LOCK_SHARED : SYNC_LOCK_EXCLUSIVE, rank, assertions);
}

int MPI_Win_lock_all(int assertions, MPI_Win win) {
    struct window *w = window_of(win);
    if (!w) return PMPI_Win_lock_all(assertions, win);
    return synchronize(__func__, w, SYNC_LOCK_ALL, MPI_PROC_NULL, assertions);
}

// A loop that polls a window has one of the calls below in it.

int MPI_Win_unlock(int rank, MPI_Win win) {
    struct window *w = window_of(win);
    if (!w) return PMPI_Win_unlock(rank, win);
    drive_host_sometimes();
    if (LIKELY(direct_unlock(w, rank))) return MPI_SUCCESS;
    return synchronize(__func__, w, SYNC_UNLOCK, rank, 0);
}

int MPI_Win_unlock_all(MPI_Win win) {
    struct window *w = window_of(win);
    if (!w) return PMPI_Win_unlock_all(win);
    drive_host_sometimes();
    return synchronize(__func__, w, SYNC_UNLOCK_ALL, MPI_PROC_NULL, 0);
}

int MPI_Win_flush(int rank, MPI_Win win) {
    struct window *w = window_of(win);
    if (!w) return PMPI_Win_flush(rank, win);
    drive_host_sometimes();
    if (LIKELY(direct_flush(w, rank, true))) return MPI_SUCCESS;
    return synchronize(__func__, w, SYNC_FLUSH, rank, 0);
}

int MPI_Win_flush_all(MPI_Win win) {
    struct window *w = window_of(win);
    if (!w) return PMPI_Win_flush_all(win);
    drive_host_sometimes();
    if (LIKELY(direct_flush_all(w, true))) return MPI_SUCCESS;
    return synchronize(__func__, w, SYNC_FLUSH_ALL, MPI_PROC_NULL, 0);
}

int MPI_Win_flush_local(int rank, MPI_Win win) {
    struct window *w = window_of(win);
    if (!w) return PMPI_Win_flush_local(rank, win);
    drive_host_sometimes();
    if (LIKELY(direct_flush(w, rank, false))) return MPI_SUCCESS;
    return synchronize(__func__, w, SYNC_FLUSH_LOCAL, rank, 0);
}

int MPI_Win_flush_local_all(MPI_Win win) {
    struct window *w = window_of(win);
    if (!w) return PMPI_Win_flush_local_all(win);
    drive_host_sometimes();
    if (LIKELY(direct_flush_all(w, false))) return MPI_SUCCESS;
    return synchronize(__func__, w, SYNC_FLUSH_LOCAL_ALL, MPI_PROC_NULL, 0);
}

int MPI_Win_sync(MPI_Win win) {
    struct window *w = window_of(win);
    if (!w) return PMPI_Win_sync(win);
    drive_host_sometimes();
    if (LIKELY(direct_sync(w))) return MPI_SUCCESS;
    return synchronize(__func__, w, SYNC_MEMORY, MPI_PROC_NULL, 0);
}
