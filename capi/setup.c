// Starting, ending and asking about the library.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "direct.h"
#include "process.h"

struct job farside_job __attribute__((aligned(64))) = {.my_pe = -1};

static __thread bool ending; // this thread has claimed the exit

void farside_claim_exit(void) {
    static bool claimed;
    if (!ending && __atomic_exchange_n(&claimed, true, __ATOMIC_SEQ_CST))
        for (;;) pause();
    ending = true;
}

static void init(routine_name routine) {
    if (!farside_adopt_process()) {
        fprintf(stderr, "farside: %s: a child that was forked after shmem_init cannot use the library\n", routine);
        _exit(1);
    }
    farside_intercept_signal_calls();
    farside_go_init(routine);
}

ROUTINE(void, shmem_init, void) { init(__func__); }

ROUTINE(int, shmem_init_thread, int requested, int *provided) {
    if (requested < SHMEM_THREAD_SINGLE || requested > SHMEM_THREAD_MULTIPLE)
        farside_misuse(__func__, "%d is not a SHMEM_THREAD_ constant", requested);
    init(__func__);
    if (provided) *provided = farside_go_thread_level(__func__);
    return 0;
}

// An exit handler may finalize after a global exit, or in a forked child, where there is nothing to do.
static bool may_finalize(void) { return !ending && farside_owns_process(); }

ROUTINE(void, shmem_finalize, void) {
    if (may_finalize()) farside_go_finalize(__func__);
}

static void finalize_implicitly(int status, void *unused) {
    (void)unused;
    while (status == 0 && may_finalize() && running()) farside_go_finalize("exit");
}

ROUTINE(void, start_pes, int npes) {
    (void)npes;
    if (running()) return;
    init(__func__);
    on_exit(finalize_implicitly, NULL);
}

FARSIDE_NORETURN ROUTINE(void, shmem_global_exit, int status) {
    bool again = ending;
    farside_claim_exit();
    farside_go_global_exit(status);
    if (again) _exit(status);
    exit(status);
}

ROUTINE(void, shmem_query_initialized, int *initialized) { *initialized = running(); }
ROUTINE(void, shmem_query_thread, int *provided) { *provided = farside_go_thread_level(__func__); }

// These two still answer after shmem_finalize, since programs print with them.

INLINE int my_pe(routine_name routine) {
    if (UNLIKELY(farside_job.my_pe < 0)) farside_check_running(routine);
    return farside_job.my_pe;
}

INLINE int n_pes(routine_name routine) {
    my_pe(routine);
    return farside_job.n_pes;
}

ROUTINE(int, shmem_my_pe, void) { return my_pe(__func__); }
ROUTINE(int, _my_pe, void) { return my_pe(__func__); }
ROUTINE(int, shmem_n_pes, void) { return n_pes(__func__); }
ROUTINE(int, _num_pes, void) { return n_pes(__func__); }

ROUTINE(int, shmem_pe_accessible, int pe) { return farside_go_accessible(__func__, pe); }

ROUTINE(int, shmem_addr_accessible, const void *addr, int pe) {
    return farside_go_accessible(__func__, pe) && (segment_of(addr, 1) != SEGMENTS || farside_is_constant(addr, 1));
}

static void *pointer(routine_name routine, const void *dest, int pe) {
    struct place p;
    if (locate(SHMEM_CTX_DEFAULT, dest, 1, pe, &p)) return p.at;
    farside_check_running(routine);
    if (pe < 0 || pe >= farside_job.n_pes || segment_of(dest, 1) == SEGMENTS) return NULL;
    p = farside_reach(routine, SHMEM_CTX_DEFAULT, dest, 1, pe);
    return p.at ? p.at : (void *)farside_go_pointer(routine, dest, pe);
}

ROUTINE(void *, shmem_ptr, const void *dest, int pe) { return pointer(__func__, dest, pe); }

ROUTINE(void *, shmem_team_ptr, shmem_team_t team, const void *dest, int pe) {
    return pointer(__func__, dest, farside_go_translate(__func__, (team_id)team, pe, WORLD_TEAM));
}

ROUTINE(void, shmem_info_get_version, int *major, int *minor) {
    *major = SHMEM_MAJOR_VERSION;
    *minor = SHMEM_MINOR_VERSION;
}

ROUTINE(void, shmem_info_get_name, char *name) { strcpy(name, SHMEM_VENDOR_STRING); }
ROUTINE(void, shmem_pcontrol, int level, ...) { (void)level; }
