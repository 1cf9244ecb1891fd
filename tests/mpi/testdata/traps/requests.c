/* A window's requests, among the host's, in every call that completes requests. */
#include "traps.h"

enum { N = 6, LONGS = 20000 };
enum way { WAIT, WAITALL, WAITANY, WAITSOME, TEST, TESTALL, TESTANY, TESTSOME, GET_STATUS, WAYS };

static void complete(enum way way, MPI_Request *r) {
    MPI_Status statuses[N];
    int indices[N], flag = 0, n = 0;
    switch (way) {
    case WAITALL: MPI_Waitall(N, r, statuses); break;
    case TESTALL: while (!flag) MPI_Testall(N, r, &flag, statuses); break;
    case WAITANY: while (n != MPI_UNDEFINED) MPI_Waitany(N, r, &n, statuses); break;
    case TESTANY: while (!flag || n != MPI_UNDEFINED) MPI_Testany(N, r, &n, &flag, statuses); break;
    case WAITSOME: while (n != MPI_UNDEFINED) MPI_Waitsome(N, r, &n, indices, statuses); break;
    case TESTSOME: while (n != MPI_UNDEFINED) MPI_Testsome(N, r, &n, indices, statuses); break;
    default:
        for (int i = 0; i < N; i++) {
            for (flag = 0; way == TEST && !flag;) MPI_Test(&r[i], &flag, statuses);
            for (flag = 0; way == GET_STATUS && !flag;) MPI_Request_get_status(r[i], &flag, statuses);
            if (way != TEST) MPI_Wait(&r[i], statuses);
        }
    }
    for (int i = 0; i < N; i++) CHECK(r[i] == MPI_REQUEST_NULL);
}

void test_requests(void) {
    static long got[LONGS];
    MPI_Win win;
    long *base = new_window(3 + LONGS, MPI_COMM_WORLD, &win);
    for (int i = 0; i < LONGS; i++) base[3 + i] = me + i;
    MPI_Win_lock_all(0, win);
    MPI_Barrier(MPI_COMM_WORLD);
    for (enum way way = 0; way < WAYS; way++) {
        MPI_Request r[N];
        long one = 1, sent = 10 * way + me, received = -1, before = -1;
        memset(got, 0, sizeof got);
        MPI_Irecv(&received, 1, MPI_LONG, left, 0, MPI_COMM_WORLD, &r[0]);
        MPI_Rput(&sent, 1, MPI_LONG, right, 0, 1, MPI_LONG, win, &r[1]);
        MPI_Raccumulate(&one, 1, MPI_LONG, right, 1, 1, MPI_LONG, MPI_SUM, win, &r[2]);
        MPI_Issend(&sent, 1, MPI_LONG, right, 0, MPI_COMM_WORLD, &r[3]);
        MPI_Rget(got, LONGS, MPI_LONG, right, 3, LONGS, MPI_LONG, win, &r[4]);
        MPI_Rget_accumulate(&one, 1, MPI_LONG, &before, 1, MPI_LONG, right, 2, 1, MPI_LONG, MPI_SUM, win, &r[5]);
        complete(way, r);
        CHECK(received == 10 * way + left && before == way);
        for (int i = 0; i < LONGS; i++) CHECK(got[i] == right + i);
        MPI_Win_flush(right, win);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Win_sync(win);
        CHECK(base[0] == 10 * way + left && base[1] == way + 1);
        MPI_Barrier(MPI_COMM_WORLD);
    }

    /* The message that would end this wait is sent only after it, so it must end with the get. */
    MPI_Request r[2];
    int index;
    MPI_Irecv(NULL, 0, MPI_CHAR, me, 1, MPI_COMM_WORLD, &r[0]);
    MPI_Rget(got, LONGS, MPI_LONG, left, 3, LONGS, MPI_LONG, win, &r[1]);
    MPI_Waitany(2, r, &index, MPI_STATUS_IGNORE);
    CHECK(index == 1 && got[LONGS - 1] == left + LONGS - 1);
    MPI_Send(NULL, 0, MPI_CHAR, me, 1, MPI_COMM_WORLD);
    MPI_Wait(&r[0], MPI_STATUS_IGNORE);

    /* A request outlives its epoch. */
    MPI_Rget(got, 1, MPI_LONG, right, 4, 1, MPI_LONG, win, &r[0]);
    MPI_Win_unlock_all(win);
    CHECK(got[0] == right + 1);
    MPI_Wait(&r[0], MPI_STATUS_IGNORE);
    MPI_Win_free(&win);
}

/* MPI_PROC_NULL has another value in each MPI. */
void test_null_rank(void) {
    MPI_Win win;
    MPI_Request request;
    long *base = new_window(1, MPI_COMM_WORLD, &win), value = 5, result = 6;
    MPI_Win_lock_all(0, win);
    MPI_Put(&value, 1, MPI_LONG, MPI_PROC_NULL, 0, 1, MPI_LONG, win);
    MPI_Get(&result, 1, MPI_LONG, MPI_PROC_NULL, 0, 1, MPI_LONG, win);
    MPI_Accumulate(&value, 1, MPI_LONG, MPI_PROC_NULL, 0, 1, MPI_LONG, MPI_SUM, win);
    MPI_Fetch_and_op(&value, &result, MPI_LONG, MPI_PROC_NULL, 0, MPI_SUM, win);
    MPI_Compare_and_swap(&value, base, &result, MPI_LONG, MPI_PROC_NULL, 0, win);
    MPI_Rput(&value, 1, MPI_LONG, MPI_PROC_NULL, 0, 1, MPI_LONG, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_unlock_all(win);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(*base == 0 && result == 6);
    MPI_Win_free(&win);
}
