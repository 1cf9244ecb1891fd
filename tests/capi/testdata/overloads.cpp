// C++ gets the generic names as overloads, even inside extern "C".
extern "C" {
#include <pshmem.h>
#include <shmemx.h>
}

#include "check.h"

struct Constructed {
    long value;
    Constructed() : value(11) {}
} object;

template <typename T> static void test(shmem_ctx_t ctx) {
    static T word, sum;
    shmem_p(&word, T(me + 1), right);
    shmem_wait_until(&word, SHMEM_CMP_EQ, T(left + 1));
    shmem_sync(SHMEM_TEAM_WORLD);
    CHECK(shmem_atomic_fetch_add(ctx, &word, 1, right) == T(me + 1));
    shmem_barrier_all();
    CHECK(shmem_sum_reduce(SHMEM_TEAM_WORLD, &sum, &word, 1) == 0 && sum == T(npes * (npes + 3) / 2));
}

int main() {
    static uint64_t flag;
    begin();
    shmem_ctx_t ctx;
    CHECK(shmem_ctx_create(0, &ctx) == 0);
#define RUN(NAME, T) test<T>(ctx);
    RUN(, int) RUN(, long) RUN(, long long) RUN(, uint32_t) RUN(, size_t)
    CHECK(shmem_g(&object.value, right) == 11);
    shmem_signal_add(ctx, &flag, 1, right);
    shmem_signal_add(&flag, 2, right);
    shmem_signal_wait_until(&flag, SHMEM_CMP_EQ, 3);
    return end();
}
