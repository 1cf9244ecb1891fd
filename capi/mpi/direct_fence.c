// A fence that follows another, on a window whose ranks all map each other. osc/fence.go is the whole of it.
//
// Between two fences no lock and no exposure epoch can be open, since either ends the fence's epoch. So with nothing
// in flight, all that is left is the barrier: one step in the window's collective area.
#include "direct.h"

static bool pass_barrier(const struct direct_window *d) {
    struct step step;
    if (!enter_step(&step, &d->area)) return false;
    bool met = meet_in_step(&step, d->fence_signature, STEP_SPINS);
    leave_step(&step, met);
    return met;
}

bool direct_fence(struct window *w, int assertions) {
    const struct direct_window *d = &w->direct;
    if (!d->area.state || assertions & ~(MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED) || !idle(w)) return false;
    uint32_t epoch = LOAD(d->epoch);
    if (epoch != EPOCH_FENCED && (epoch != EPOCH_FENCE_USED || assertions & MPI_MODE_NOPRECEDE)) return false;
    if (!SWAP_IF(d->in_collective, 0, 1)) return false;
    bool passed = false;
    if (SWAP_IF(d->epoch, epoch, EPOCH_SWITCHING)) {
        passed = pass_barrier(d);
        SWAP_IF(d->epoch, EPOCH_SWITCHING, !passed ? epoch : assertions & MPI_MODE_NOSUCCEED ? EPOCH_NONE : EPOCH_FENCED); // unless it is freed
    }
    __atomic_store_n(d->in_collective, 0, __ATOMIC_RELEASE);
    return passed;
}
