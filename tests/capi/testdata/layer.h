/* What a library that uses OpenSHMEM offers to a program that does not know of it. */
#include <stdint.h>

/* These are the program's variables, which the library uses as symmetric memory. */
struct variables {
    long word, sum, lock, total;
    uint64_t signal;
};

struct layer {
    void (*begin)(void);
    void (*exchange)(struct variables *v);
    int (*least)(int mine); /* collective */
    int (*end)(void);
};
extern const struct layer layer;
