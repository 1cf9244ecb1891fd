/* Holds the direct path to its promises: it stays out of Go, and agrees with Go. */
#pragma once
#include "../check.h"

enum { WINDOW = 160 << 10, SPAN = 32 << 10 };

extern int me, peer;
extern MPI_Win win;

/* enters_go runs body on a new thread, and reports whether that has called Go. */
int enters_go(void (*body)(void));

int class_of(int code);

/* These move the peer's bytes, and flush. */
void store(MPI_Aint at, const void *from, int bytes);
void load(void *to, MPI_Aint at, int bytes);

void check_kernels(void);
void check_layouts(void);
void check_contention(void);
void check_fences(MPI_Aint base);
