/* Repeats short collectives, so that C comes to run them, with members that are sometimes late. */
#define _DEFAULT_SOURCE
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "check.h"

enum { LONG = 400, ROUNDS = 60 };

static double real(int pe, int i, int round) {
    if (round % 8 == 7 && i == 0) return pe % 2 ? -NAN : pe ? NAN : 1;
    if (round % 8 == 6) return (pe + i) % 2 ? -0.0 : 0.0;
    return ((pe + i) % 3 - 1) * ldexp(1, (pe + i + round) % 9 * 3) / (3 + (pe * 7919 + i) % 101);
}

static long long integer(int pe, int i, int round) { return (long long)((pe * 131 + i * 17 + round + 1) * 0x9e3779b97f4a7c15ULL); }

static void sometimes_late(int round) {
    if (round % 20 == 19 && round / 20 % shmem_n_pes() == shmem_my_pe()) usleep(2000);
}

#define COMPARE(T, value, op)                                                \
    for (int round = 0; round < ROUNDS; round++) {                           \
        static T in[LONG], want[LONG], got[LONG];                            \
        size_t n = (size_t[]){1, 5, 32}[round % 3];                          \
        for (int i = 0; i < LONG; i++) got[i] = in[i] = (T)value(shmem_my_pe(), i, round); \
        shmem_##op##_reduce(team, want, in, LONG);                           \
        if (sizeof(T) == 8) sometimes_late(round);                           \
        shmem_##op##_reduce(team, got, got, n);                              \
        CHECK(memcmp(got, want, n * sizeof(T)) == 0 && memcmp(got + n, in + n, sizeof(T)) == 0); \
    }
#define NUMBERS(T, value) COMPARE(T, value, sum) COMPARE(T, value, prod) COMPARE(T, value, max) COMPARE(T, value, min)
#define BITS(T) NUMBERS(T, integer) COMPARE(T, integer, and) COMPARE(T, integer, or) COMPARE(T, integer, xor)

static void copies(shmem_team_t team) {
    static long in[40], out[64 * 40], sync[SHMEM_SYNC_SIZE];
    int mine = shmem_my_pe(), all = shmem_n_pes();
    for (int round = 0; round < 4 * ROUNDS; round++) {
        int root = round / 3 % all, n = (int[]){1, 8, 40}[round % 3];
        for (int i = 0; i < n; i++) in[i] = integer(mine, i, round), out[i] = -1;
        sometimes_late(round);
        shmem_broadcast64(out, in, n, root, 0, 0, all, sync);
        for (int i = 0; i < n; i++) CHECK(out[i] == (mine == root ? -1 : integer(root, i, round)));
        shmem_broadcast(team, out, in, n, root);
        for (int i = 0; i < n; i++) CHECK(out[i] == integer(root, i, round));
        shmem_fcollect(team, out, in, n);
        for (int i = 0; i < all * n; i++) CHECK(out[i] == integer(i / n, i % n, round));
        shmem_p(&sync[0], round, right);
        sometimes_late(round + 1);
        shmem_barrier_all();
        CHECK(sync[0] == round);
        shmem_team_sync(team);
    }
}

int main(void) {
    begin();
    shmem_team_t team = SHMEM_TEAM_WORLD;
    NUMBERS(double, real) NUMBERS(float, real) BITS(int64_t) BITS(uint64_t) BITS(int32_t) BITS(uint32_t)
    copies(team);
    /* More teams than C has room for, each in the place of the last. */
    for (int i = 0; i < 20; i++) {
        CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, shmem_n_pes(), NULL, 0, &team) == 0);
        COMPARE(int, integer, sum)
        shmem_team_destroy(team);
    }
    return end();
}
