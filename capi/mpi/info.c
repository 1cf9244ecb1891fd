// Info objects, to Go and back.
#include <stdlib.h>
#include <string.h>

#include "layer.h"

static bool get_value(MPI_Info info, const char *key, char value[MPI_MAX_INFO_VAL + 1]) {
    int found = 0;
#if MPI_VERSION >= 4
    PMPI_Info_get_string(info, key, &(int){MPI_MAX_INFO_VAL + 1}, value, &found);
#else
    PMPI_Info_get(info, key, MPI_MAX_INFO_VAL, value, &found);
#endif
    return found;
}

struct info pack_info(MPI_Info info) {
    struct info packed = {0};
    int keys = 0;
    if (info == MPI_INFO_NULL || PMPI_Info_get_nkeys(info, &keys) != MPI_SUCCESS || keys == 0) return packed;
    packed.text = allocate(keys, MPI_MAX_INFO_KEY + 1 + MPI_MAX_INFO_VAL + 1);
    for (int i = 0; i < keys; i++) {
        char *key = packed.text + packed.size;
        PMPI_Info_get_nthkey(info, i, key);
        char *value = strchr(key, 0) + 1;
        if (get_value(info, key, value)) packed.size = strchr(value, 0) + 1 - packed.text;
    }
    return packed;
}

#define EACH_PAIR(info, key, value) \
    for (const char *key = (info).text, *value; key != (info).text + (info).size && (value = strchr(key, 0) + 1); key = strchr(value, 0) + 1)

const char *info_value(struct info info, const char *wanted) {
    EACH_PAIR(info, key, value) if (strcmp(key, wanted) == 0) return value;
    return NULL;
}

// The value lists kinds, each with optional restrictors after colons: "system,cuda:device".
static bool lists_device(const char *kinds) {
    while (kinds && *(kinds += strspn(kinds, ", "))) {
        size_t length = strcspn(kinds, ":, ");
        bool cpu = (length == 3 && strncmp(kinds, "mpi", 3) == 0) || (length == 6 && strncmp(kinds, "system", 6) == 0);
        if (!cpu) return true;
        kinds = strchr(kinds, ',');
    }
    return false;
}

bool wants_device_memory(struct info info) {
    return lists_device(info_value(info, "mpi_assert_memory_alloc_kinds")) || lists_device(info_value(info, "mpi_memory_alloc_kinds"));
}

int MPI_Win_set_info(MPI_Win win, MPI_Info info) {
    struct window *w = window_of(win);
    if (!w) return PMPI_Win_set_info(win, info);
    struct info packed = pack_info(info);
    enum error_class error = GO(set_info, w->go, &packed);
    free(packed.text);
    return outcome(__func__, w, error);
}

int MPI_Win_get_info(MPI_Win win, MPI_Info *info) {
    struct window *w = window_of(win);
    if (!w) return PMPI_Win_get_info(win, info);
    struct info packed;
    enum error_class error = info ? GO(get_info, w->go, &packed) : fault(CLASS_ARG, "the pointer for the info is null");
    if (error) return raise_error(__func__, w, error);
    PMPI_Info_create(info);
    PMPI_Info_set(*info, "mpi_memory_alloc_kinds", "mpi,system");
    EACH_PAIR(packed, key, value) PMPI_Info_set(*info, key, value);
    free(packed.text);
    return MPI_SUCCESS;
}
