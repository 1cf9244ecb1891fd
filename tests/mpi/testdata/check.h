/* What the test programs share. */
#pragma once
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

#define CHECK(condition) \
    do { \
        if (!(condition)) { \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
            exit(3); \
        } \
    } while (0)

/* Farside's handle is that of an empty window of the host's. So a window is Farside's if the host, asked directly, does
   not know its size. A call that fell through would then act on that empty window, and fail its test. */
static inline int on_farside(MPI_Win win) {
    int (*host_get_attr)(MPI_Win, int, void *, int *), found;
    MPI_Aint *ours, *hosts;
    Dl_info host;
    CHECK(dladdr(dlsym(RTLD_DEFAULT, "PMPI_Get_library_version"), &host));
    *(void **)&host_get_attr = dlsym(dlopen(host.dli_fname, RTLD_LAZY | RTLD_NOLOAD), "PMPI_Win_get_attr");
    MPI_Win_get_attr(win, MPI_WIN_SIZE, &ours, &found);
    host_get_attr(win, MPI_WIN_SIZE, &hosts, &found);
    return *ours != *hosts;
}

/* new_window returns zeroed longs, once every rank has them. */
static inline long *new_window(int longs, MPI_Comm comm, MPI_Win *win) {
    long *base;
    MPI_Win_allocate(longs * sizeof(long), sizeof(long), MPI_INFO_NULL, comm, &base, win);
    CHECK(on_farside(*win));
    memset(base, 0, longs * sizeof(long));
    MPI_Barrier(comm);
    return base;
}

/* mapped counts the files in this process whose path has the text. */
static inline int mapped(const char *text) {
    char line[4400], last[4400] = "";
    int files = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) {
        const char *path = strchr(line, '/');
        if (path && strstr(path, text) && strcmp(path, last) != 0) files++, strcpy(last, path);
    }
    fclose(maps);
    return files;
}
