/* What a window's handle carries besides its memory. */
#include "traps.h"

static void expect_attributes(MPI_Win win, void *base, MPI_Aint size, int unit, int flavor) {
    void *value;
    int found;
    CHECK(!MPI_Win_get_attr(win, MPI_WIN_BASE, &value, &found) && found && value == base);
    CHECK(!MPI_Win_get_attr(win, MPI_WIN_SIZE, &value, &found) && found && *(MPI_Aint *)value == size);
    CHECK(!MPI_Win_get_attr(win, MPI_WIN_DISP_UNIT, &value, &found) && found && *(int *)value == unit);
    CHECK(!MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &value, &found) && found && *(int *)value == flavor);
    CHECK(!MPI_Win_get_attr(win, MPI_WIN_MODEL, &value, &found) && found && *(int *)value == MPI_WIN_UNIFIED);
}

void test_attributes(void) {
    MPI_Win win;
    MPI_Comm host;
    MPI_Aint size = 64 + 8 * me, address, theirs;
    long own[64] = {0}, *base, *first, value = me + 1;
    int unit;

    MPI_Win_create(own, size, 2, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    CHECK(on_farside(win));
    expect_attributes(win, own, size, 2, MPI_WIN_FLAVOR_CREATE);
    MPI_Win_free(&win);
    CHECK(win == MPI_WIN_NULL);

    MPI_Win_allocate(size, 4, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    expect_attributes(win, base, size, 4, MPI_WIN_FLAVOR_ALLOCATE);
    MPI_Win_free(&win);

    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    expect_attributes(win, MPI_BOTTOM, 0, 1, MPI_WIN_FLAVOR_DYNAMIC);
    MPI_Win_attach(win, own, sizeof own);
    MPI_Get_address(&own[3], &address);
    MPI_Sendrecv(&address, 1, MPI_AINT, left, 0, &theirs, 1, MPI_AINT, right, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Win_fence(0, win);
    MPI_Put(&value, 1, MPI_LONG, right, theirs, 1, MPI_LONG, win);
    MPI_Win_fence(0, win);
    CHECK(own[3] == left + 1);
    MPI_Win_detach(win, own);
    MPI_Win_free(&win);

    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Win_allocate_shared(size, 8, MPI_INFO_NULL, host, &base, &win);
    expect_attributes(win, base, size, 8, MPI_WIN_FLAVOR_SHARED);
    MPI_Win_fence(0, win);
    *base = 100 + me;
    MPI_Win_fence(0, win);
    MPI_Win_shared_query(win, 0, &size, &unit, &first);
    CHECK(unit == 8 && size == 64 + 8 * (*first - 100));
    MPI_Win_free(&win);
    MPI_Comm_free(&host);
}

static int deletions, raised;
static MPI_Win current;

static int count_deletion(MPI_Win win, int key, void *value, void *state) {
    (void)key;
    CHECK(win == current && value == &deletions && state == &raised);
    deletions++;
    return MPI_SUCCESS;
}

static void note_error(MPI_Win *win, int *code, ...) {
    CHECK(*win == current);
    MPI_Error_class(*code, &raised);
}

/* Each window must start afresh, though its handle may have been another's. */
void test_handles(void) {
    int key, found, length, same;
    MPI_Group world, group;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, count_deletion, &key, &raised);
    for (int round = 0; round < 4; round++) {
        char text[MPI_MAX_OBJECT_NAME];
        void *value;
        MPI_Errhandler handler;
        MPI_Info info;
        new_window(1, MPI_COMM_WORLD, &current);
        CHECK(!MPI_Win_get_name(current, text, &length) && strcmp(text, "named") != 0);
        CHECK(!MPI_Win_get_attr(current, key, &value, &found) && !found);
        CHECK(!MPI_Win_get_errhandler(current, &handler) && handler == MPI_ERRORS_ARE_FATAL);
        MPI_Errhandler_free(&handler);
#ifdef MPI_ABI_VERSION
        CHECK(MPI_Win_fromint(MPI_Win_toint(current)) == current);
#else
        CHECK(MPI_Win_f2c(MPI_Win_c2f(current)) == current);
#endif

        MPI_Win_get_group(current, &group);
        CHECK(!MPI_Group_compare(group, world, &same) && same == MPI_IDENT);
        MPI_Group_free(&group);
        MPI_Win_get_info(current, &info);
        CHECK(!MPI_Info_get(info, "no_locks", sizeof text - 1, text, &found) && found && strcmp(text, "false") == 0);
        MPI_Win_set_info(current, info);
        MPI_Info_free(&info);

        MPI_Win_set_name(current, "named");
        CHECK(!MPI_Win_get_name(current, text, &length) && strcmp(text, "named") == 0);
        MPI_Win_set_errhandler(current, MPI_ERRORS_RETURN);
        if (round % 2) {
            MPI_Win_set_attr(current, key, &deletions);
            CHECK(!MPI_Win_get_attr(current, key, &value, &found) && found && value == &deletions);
        }
        MPI_Win win = current;
        MPI_Win_free(&win);
        CHECK(deletions == (round + 1) / 2);
    }
    MPI_Win_free_keyval(&key);
    MPI_Group_free(&world);
}

#define RAISES(class, call) CHECK((raised = 0, call) != MPI_SUCCESS && raised == class)

void test_errors(void) {
    MPI_Errhandler handler;
    long *base = new_window(2, MPI_COMM_WORLD, &current), value = 7;
    MPI_Win_create_errhandler(note_error, &handler);
    MPI_Win_set_errhandler(current, handler);
    MPI_Errhandler_free(&handler);
    RAISES(MPI_ERR_RMA_SYNC, MPI_Put(&value, 1, MPI_LONG, right, 0, 1, MPI_LONG, current));
    RAISES(MPI_ERR_RMA_SYNC, MPI_Win_unlock(right, current));
    MPI_Win_lock_all(0, current);
    RAISES(MPI_ERR_RANK, MPI_Put(&value, 1, MPI_LONG, ranks, 0, 1, MPI_LONG, current));
    RAISES(MPI_ERR_RMA_RANGE, MPI_Put(&value, 1, MPI_LONG, right, 2, 1, MPI_LONG, current));
    RAISES(MPI_ERR_TYPE, MPI_Put(&value, 1, MPI_LONG, right, 0, 1, MPI_DATATYPE_NULL, current));
    RAISES(MPI_ERR_OP, MPI_Accumulate(&value, 1, MPI_LONG, right, 0, 1, MPI_LONG, MPI_OP_NULL, current));
    CHECK(MPI_Put(&value, 1, MPI_LONG, right, 1, 1, MPI_LONG, current) == MPI_SUCCESS);
    MPI_Win_unlock_all(current);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(base[0] == 0 && base[1] == 7);
    MPI_Win_free(&current);
}

/* A window's ranks are its communicator's, which may be freed first. */
void test_communicators(void) {
    int colors[] = {0, me % 2, me, me < 2};
    for (int i = 0; i < COUNT(colors); i++) {
        MPI_Comm comm;
        MPI_Win win;
        int rank, size;
        MPI_Comm_split(MPI_COMM_WORLD, colors[i], -me, &comm);
        MPI_Comm_rank(comm, &rank);
        MPI_Comm_size(comm, &size);
        long *base = new_window(1, comm, &win), value = rank + 1;
        MPI_Comm_free(&comm);
        MPI_Win_fence(0, win);
        MPI_Put(&value, 1, MPI_LONG, (rank + 1) % size, 0, 1, MPI_LONG, win);
        MPI_Win_fence(0, win);
        CHECK(*base == (rank + size - 1) % size + 1);
        MPI_Win_free(&win);
    }
}
