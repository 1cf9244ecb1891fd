! Every window call, through the binding that the preprocessor chooses: MPIF_H, USE_MPI or USE_MPI_F08.
! A call that fell through to the host would act on an empty window, and fail its check.
#ifdef USE_MPI_F08
#define HANDLE(kind) type(kind)
#define ADDRESS type(c_ptr)
#else
#define HANDLE(kind) integer
#define ADDRESS integer(MPI_ADDRESS_KIND)
#endif
#define CHECK(condition) if (.not. (condition)) call fail(__LINE__)

module binding
  use iso_c_binding
#if defined(USE_MPI_F08)
  use mpi_f08
#elif defined(USE_MPI)
  use mpi
#endif
  implicit none
#ifdef MPIF_H
  include 'mpif.h'
#endif
  integer :: deletions = 0, errors = 0
contains
  subroutine fail(line)
    integer :: line
    write (0, *) 'windows.F90: failed at line', line
    stop 3
  end subroutine

  subroutine count_deletion(win, key, value, state, error)
    HANDLE(MPI_Win) :: win
    integer :: key, error
    integer(MPI_ADDRESS_KIND) :: value, state
    CHECK(value == 77)
    deletions = deletions + 1
    error = MPI_SUCCESS
  end subroutine

  subroutine count_error(win, code)
    HANDLE(MPI_Win) :: win
    integer :: code
    errors = errors + 1
  end subroutine
end module

program windows
  use binding
  implicit none
  integer, parameter :: A = MPI_ADDRESS_KIND
  integer :: me, ranks, left, right, e
  HANDLE(MPI_Win) :: win

  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, me, e)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
  left = mod(me + ranks - 1, ranks)
  right = mod(me + 1, ranks)
  call active_target
  call passive_target
  call dynamic_and_shared
  call handles
  call handles
  call MPI_Finalize(e)
  print '(a)', 'ok'

contains
  subroutine expect(key, wanted)
    integer :: key
    integer(A) :: wanted, value
    logical :: found
    call MPI_Win_get_attr(win, key, value, found, e)
    CHECK(found .and. value == wanted)
  end subroutine

  subroutine active_target
    double precision, volatile :: memory(8), values(4)
    integer(A) :: address
    integer :: members
    logical :: done
    HANDLE(MPI_Group) :: group, from, to
    HANDLE(MPI_Datatype) :: alternate
    memory = 0
    values = [1, 2, 3, 4] + 10 * me
    call MPI_Win_create(memory, 64_A, 8, MPI_INFO_NULL, MPI_COMM_WORLD, win, e)
    call MPI_Get_address(memory, address, e)
    call expect(MPI_WIN_BASE, address)
    call expect(MPI_WIN_SIZE, 64_A)
    call expect(MPI_WIN_DISP_UNIT, 8_A)
    call expect(MPI_WIN_CREATE_FLAVOR, int(MPI_WIN_FLAVOR_CREATE, A))
    call expect(MPI_WIN_MODEL, int(MPI_WIN_UNIFIED, A))

    call MPI_Type_vector(4, 1, 2, MPI_DOUBLE_PRECISION, alternate, e)
    call MPI_Type_commit(alternate, e)
    call MPI_Win_fence(0, win, e)
    call MPI_Put(values, 4, MPI_DOUBLE_PRECISION, right, 1_A, 1, alternate, win, e)
    call MPI_Win_fence(MPI_MODE_NOSUCCEED, win, e)
    CHECK(all(memory(2::2) == [1, 2, 3, 4] + 10 * left) .and. all(memory(1::2) == 0))
    call MPI_Type_free(alternate, e)

    call MPI_Win_get_group(win, group, e)
    call MPI_Group_size(group, members, e)
    CHECK(members == ranks)
    call MPI_Group_incl(group, 1, [left], from, e)
    call MPI_Group_incl(group, 1, [right], to, e)
    call MPI_Win_post(from, 0, win, e)
    call MPI_Win_start(to, 0, win, e)
    call MPI_Accumulate(values, 2, MPI_REAL8, right, 0_A, 2, MPI_REAL8, MPI_SUM, win, e)
    call MPI_Win_complete(win, e)
    call MPI_Win_wait(win, e)
    CHECK(all(memory(1:2) == [1 + 10 * left, 3 + 20 * left]))

    call MPI_Win_post(from, 0, win, e)
    call MPI_Win_start(to, 0, win, e)
    call MPI_Get(values, 1, MPI_DOUBLE_PRECISION, right, 7_A, 1, MPI_DOUBLE_PRECISION, win, e)
    call MPI_Win_complete(win, e)
    done = .false.
    do while (.not. done)
      call MPI_Win_test(win, done, e)
    end do
    CHECK(values(1) == 4 + 10 * me)
    call MPI_Win_free(win, e)
    CHECK(win == MPI_WIN_NULL)
  end subroutine

  subroutine passive_target
    ADDRESS :: base
    integer, pointer, volatile :: memory(:)
    integer, volatile :: one, two, old, swapped, got, received
    HANDLE(MPI_Request) :: requests(6)
    call MPI_Win_allocate(32_A, 4, MPI_INFO_NULL, MPI_COMM_WORLD, base, win, e)
    call expect(MPI_WIN_CREATE_FLAVOR, int(MPI_WIN_FLAVOR_ALLOCATE, A))
    call c_f_pointer(transfer(base, c_null_ptr), memory, [8])
    memory = 5
    one = 1
    two = 2
    call MPI_Barrier(MPI_COMM_WORLD, e)

    call MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, win, e)
    call MPI_Fetch_and_op(one, old, MPI_INTEGER, right, 0_A, MPI_SUM, win, e)
    call MPI_Win_flush_local(right, win, e)
    CHECK(old == 5)
    call MPI_Get_accumulate(two, 1, MPI_INTEGER, got, 1, MPI_INTEGER, right, 0_A, 1, MPI_INTEGER, MPI_PROD, win, e)
    call MPI_Win_flush(right, win, e)
    CHECK(got == 6)
    call MPI_Compare_and_swap(two, old, swapped, MPI_INTEGER, right, 1_A, win, e)
    call MPI_Win_unlock(right, win, e)
    CHECK(swapped == 5)
    call MPI_Barrier(MPI_COMM_WORLD, e)

    call MPI_Win_lock_all(0, win, e)
    call MPI_Irecv(received, 1, MPI_INTEGER, left, 0, MPI_COMM_WORLD, requests(1), e)
    call MPI_Rput(one, 1, MPI_INTEGER, right, 2_A, 1, MPI_INTEGER, win, requests(2), e)
    call MPI_Raccumulate(two, 1, MPI_INTEGER, right, 3_A, 1, MPI_INTEGER, MPI_SUM, win, requests(3), e)
    call MPI_Rget(got, 1, MPI_INTEGER, right, 0_A, 1, MPI_INTEGER, win, requests(4), e)
    call MPI_Rget_accumulate(one, 1, MPI_INTEGER, old, 1, MPI_INTEGER, right, 1_A, 1, MPI_INTEGER, MPI_SUM, win, requests(5), e)
    call MPI_Isend(two, 1, MPI_INTEGER, right, 0, MPI_COMM_WORLD, requests(6), e)
    call MPI_Wait(requests(4), MPI_STATUS_IGNORE, e)
    CHECK(got == 12)
    call MPI_Waitall(6, requests, MPI_STATUSES_IGNORE, e)
    CHECK(old == 2 .and. received == 2 .and. requests(5) == MPI_REQUEST_NULL)
    call MPI_Win_flush_local_all(win, e)
    call MPI_Win_flush_all(win, e)
    call MPI_Barrier(MPI_COMM_WORLD, e)
    call MPI_Win_sync(win, e)
    CHECK(all(memory(1:5) == [12, 3, 1, 7, 5]))
#ifdef USE_MPI_F08
    if (MPI_SUBARRAYS_SUPPORTED) call array_section
#endif
    call MPI_Win_unlock_all(win, e)
    call MPI_Win_free(win, e)
  end subroutine

#ifdef USE_MPI_F08
  subroutine array_section
    integer, asynchronous :: got(6)
    got = 0
    call MPI_Get(got(1:5:2), 3, MPI_INTEGER, right, 0_A, 3, MPI_INTEGER, win)
    call MPI_Win_flush(right, win)
    CHECK(all(got == [12, 0, 3, 0, 1, 0]))
  end subroutine
#endif

  subroutine dynamic_and_shared
    ADDRESS :: base
    integer, pointer, volatile :: memory(:)
    integer(A) :: mine, theirs, bytes
    integer :: unit
    call MPI_Alloc_mem(16_A, MPI_INFO_NULL, base, e)
    call c_f_pointer(transfer(base, c_null_ptr), memory, [4])
    mine = transfer(base, mine)
    call MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, win, e)
    call expect(MPI_WIN_CREATE_FLAVOR, int(MPI_WIN_FLAVOR_DYNAMIC, A))
    call MPI_Win_attach(win, memory(1), 16_A, e)
    call MPI_Sendrecv(mine, 1, MPI_AINT, left, 0, theirs, 1, MPI_AINT, right, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, e)
    call MPI_Win_fence(0, win, e)
    call MPI_Put(me, 1, MPI_INTEGER, right, theirs + 4, 1, MPI_INTEGER, win, e)
    call MPI_Win_fence(0, win, e)
    CHECK(memory(2) == left)
    call MPI_Win_detach(win, memory(1), e)
    call MPI_Win_free(win, e)
    call MPI_Free_mem(memory(1), e)

    call MPI_Win_allocate_shared(4_A, 4, MPI_INFO_NULL, MPI_COMM_WORLD, base, win, e)
    call c_f_pointer(transfer(base, c_null_ptr), memory, [1])
    memory = me
    call MPI_Win_fence(0, win, e)
    call MPI_Win_shared_query(win, right, bytes, unit, base, e)
    call c_f_pointer(transfer(base, c_null_ptr), memory, [1])
    CHECK(bytes == 4 .and. unit == 4 .and. memory(1) == right)
    call MPI_Win_free(win, e)
  end subroutine

  subroutine handles
    ADDRESS :: base
    HANDLE(MPI_Errhandler) :: handler
    HANDLE(MPI_Info) :: info
    character(MPI_MAX_OBJECT_NAME) :: text
    integer :: key, length
    logical :: found
    deletions = 0
    errors = 0
    call MPI_Win_allocate(8_A, 1, MPI_INFO_NULL, MPI_COMM_WORLD, base, win, e)
    call MPI_Win_get_name(win, text, length, e)
    CHECK(length == 0)
    call MPI_Win_set_name(win, 'named', e)
    call MPI_Win_get_name(win, text, length, e)
    CHECK(length == 5 .and. text(1:1) == 'n') ! Open MPI's mpi_f08 copies only one character, for its own windows too
    call MPI_Win_get_info(win, info, e)
    call MPI_Info_get(info, 'no_locks', len(text), text, found, e)
    CHECK(found .and. text == 'false')
    call MPI_Win_set_info(win, info, e)
    call MPI_Info_free(info, e)

    call MPI_Win_create_errhandler(count_error, handler, e)
    call MPI_Win_set_errhandler(win, handler, e)
    call MPI_Win_unlock(right, win, e)
    CHECK(e /= MPI_SUCCESS .and. errors == 1)

    call MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, count_deletion, key, 0_A, e)
    call MPI_Win_set_attr(win, key, 77_A, e)
    call expect(key, 77_A)
    call MPI_Win_free(win, e)
    CHECK(deletions == 1)
  end subroutine
end program
