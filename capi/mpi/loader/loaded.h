// Finds a symbol in the process, even in a library that was opened with RTLD_LOCAL, as Python opens its modules.
#pragma once
#include <dlfcn.h>
#include <link.h>
#include <stddef.h>

// symbol_in returns the symbol as a library sees it, or NULL if that library is not loaded.
static inline void *symbol_in(const char *library, const char *name) {
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    if (!handle) return NULL;
    void *address = dlsym(handle, name);
    dlclose(handle);
    return address;
}

static inline void *loaded_symbol(const char *name) {
    void *address = dlsym(RTLD_DEFAULT, name);
    struct link_map *map = NULL;
    if (!address) dlinfo(dlopen(NULL, RTLD_LAZY), RTLD_DI_LINKMAP, &map);
    for (; map && !address; map = map->l_next) address = symbol_in(map->l_name, name);
    return address;
}
