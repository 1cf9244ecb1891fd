/* A library that host.c opens after OpenSHMEM has started. */
#include <signal.h>

static void set(void (*handler)(int)) { signal(SIGALRM, handler); }

void (*const set_late)(void (*)(int)) = set;
