/* The cases in which a layer over MPI's profiling interface tends to go wrong. Each runs on all ranks, of which there
   are at least two. They share one program because starting an MPI job takes longer than all of them. */
#pragma once
#include "../check.h"

#define TRAPS(X) \
    X(attributes) X(handles) X(errors) X(communicators) X(progress) X(busy_target) X(requests) X(null_rank) X(datatypes) \
    X(large_counts) X(threads) X(lone_operations) X(finalize)

#define DECLARE(name) void test_##name(void);
TRAPS(DECLARE)
void after_finalize(void);

extern int me, ranks, left, right;

MPI_Group group_of(int rank);
