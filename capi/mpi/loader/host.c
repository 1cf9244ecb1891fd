// The layer's way to the host's routines whose PMPI_ names front.c has taken. This is linked into the layer, with the
// linker's --wrap for each such name.
#define _GNU_SOURCE
#include <dlfcn.h>

#include "jumps.h"
#include "routines.h"

#define HOST_JUMP(name) SLOT(name) JUMP(__wrap_P##name, name) __asm__(".hidden __wrap_P" #name);
STANDARD_ROUTINES(HOST_JUMP)

// The layer was opened with dlopen, so what comes next after it is the MPI library that it links with.
static void fill_slots(void) {
#define FROM_HOST(name) set_slot(&slot_##name, dlsym(RTLD_NEXT, "P" #name));
    STANDARD_ROUTINES(FROM_HOST)
}
