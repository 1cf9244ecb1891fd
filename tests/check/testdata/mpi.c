// Races of MPI programs on three ranks, each with the call that mends it.
#include <mpi.h>

#include "cases.h"

#define WORLD MPI_COMM_WORLD

static MPI_Win win;
static long *cells;
static int token;

// In most cases rank 0 completes a put to rank 1, which loads the cell, and a message or a collective must come between.
// Each case has its own cell.
#define PUT(cell) (me == 0 ? MPI_Put(&(long){1}, 1, MPI_LONG, 1, cell, 1, MPI_LONG, win), MPI_Win_flush(1, win) : 0)
#define LOAD(cell) (me == 1 ? sink = cells[cell] : 0)

static void send(int from, int to) {
    if (me == from) MPI_Send(&token, 1, MPI_INT, to, 0, WORLD);
    if (me == to) MPI_Recv(&token, 1, MPI_INT, from, 0, WORLD, MPI_STATUS_IGNORE);
}

static void message(void) {
    PUT(0); // race: message
    mended ? send(0, 1) : send(1, 0);
    LOAD(0); // race: message
}

static void relayed(void) {
    PUT(1); // race: relayed
    if (mended) send(0, 2);
    send(2, 1);
    LOAD(1); // race: relayed
}

static void nonblocking(void) {
    MPI_Request request;
    MPI_Comm reversed;
    MPI_Comm_split(WORLD, 0, (me + 2) % 3, &reversed);
    PUT(2); // race: nonblocking
    if (me == 0) MPI_Isend(&token, 1, MPI_INT, 0, 0, reversed, &request);
    if (me == 1) MPI_Irecv(&token, 1, MPI_INT, MPI_ANY_SOURCE, 0, reversed, &request);
    for (int done = 0; me < 2 && mended && !done;) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    LOAD(2); // race: nonblocking
    if (me < 2) MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_free(&reversed);
}

static void synchronous(void) {
    PUT(3); // race: synchronous
    if (me == 0) MPI_Recv(&token, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    if (me == 1) (mended ? MPI_Ssend : MPI_Send)(&token, 1, MPI_INT, 0, 0, WORLD);
    LOAD(3); // race: synchronous
}

static void persistent(void) {
    MPI_Request request;
    if (me == 0) MPI_Send_init(&token, 1, MPI_INT, 1, 0, WORLD, &request);
    if (me == 1) MPI_Recv_init(&token, 1, MPI_INT, 0, 0, WORLD, &request);
    if (me == 2) return;
    if (mended) PUT(4);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (!mended) PUT(4); // race: persistent
    LOAD(4);             // race: persistent
    MPI_Request_free(&request);
}

static void broadcast(void) {
    PUT(5); // race: broadcast
    MPI_Bcast(&token, 1, MPI_INT, mended ? 0 : 2, WORLD);
    LOAD(5); // race: broadcast
}

static void reduction(void) {
    int sum;
    PUT(6); // race: reduction
    MPI_Reduce(&token, &sum, 1, MPI_INT, MPI_SUM, mended ? 1 : 2, WORLD);
    LOAD(6); // race: reduction
}

static void nonblocking_barrier(void) {
    MPI_Request request;
    PUT(7); // race: nonblocking_barrier
    MPI_Ibarrier(WORLD, &request);
    if (mended) MPI_Wait(&request, MPI_STATUS_IGNORE);
    LOAD(7); // race: nonblocking_barrier
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void request(void) {
    MPI_Request request;
    long got;
    if (me != 0) return;
    MPI_Rget(&got, 1, MPI_LONG, 1, 8, 1, MPI_LONG, win, &request); // race: request
    if (mended) MPI_Wait(&request, MPI_STATUS_IGNORE);
    sink = got; // race: request
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void fetched(void) {
    long one = 1, previous;
    if (me != 0) return;
    MPI_Fetch_and_op(&one, &previous, MPI_LONG, 1, 9, MPI_SUM, win); // race: fetched
    if (mended) MPI_Win_flush_local(1, win);
    sink = previous; // race: fetched
    MPI_Win_flush(1, win);
}

static void barrier(void) { MPI_Barrier(WORLD); }

int main(int argc, char **argv) {
    static void (*const cases[])(void) = {
        message, relayed, nonblocking, synchronous, persistent, broadcast,
        reduction, nonblocking_barrier, request, fetched,
    };
    if (argc != 2) return 2;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &me);
    MPI_Win_allocate(10 * sizeof *cells, sizeof *cells, MPI_INFO_NULL, WORLD, &cells, &win);
    MPI_Win_lock_all(0, win);
    run_cases(cases, sizeof cases / sizeof *cases, argv[1], barrier);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    MPI_Finalize();
    return 0;
}
