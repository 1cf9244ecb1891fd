/* Stands for Python: it has no MPI of its own, and opens a module with RTLD_LOCAL. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int (*run)(int, char **);
    void *module = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    if (!module) return fprintf(stderr, "%s\n", dlerror()), 3;
    *(void **)&run = dlsym(module, "main");
    return run(argc - 1, argv + 1);
}
