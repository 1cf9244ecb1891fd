// A program of cases takes the argument "racy" or "mended". A comment "race: NAME" marks each line that the
// report of the racy form must name.
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static bool mended;
static int me;
static volatile long sink;

// run_cases runs each between barriers.
static void run_cases(void (*const cases[])(void), size_t count, const char *form, void (*barrier)(void)) {
    mended = strcmp(form, "mended") == 0;
    for (size_t i = 0; i < count; i++) {
        barrier();
        cases[i]();
    }
    barrier();
}
