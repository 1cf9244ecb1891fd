package segment

/*
// With cgo, Go's threads are the C library's, and glibc reserves 64 MiB for each thread's malloc arena and ulimit -s
// for its stack. Under ulimit -v a few of them take all the room, after which the next segment is refused or the next
// thread is fatal. So this bounds both, before the runtime has made any, and only under that limit.

#define _GNU_SOURCE
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <unistd.h>

#ifdef __GLIBC__
extern const ElfW(Ehdr) __ehdr_start __attribute__((weak, visibility("hidden")));

static int linked_into_executable(void) {
	return &__ehdr_start && (unsigned long)&__ehdr_start + __ehdr_start.e_phoff == getauxval(AT_PHDR);
}

__attribute__((constructor)) static void fit_threads_in_address_space(void) {
	const rlim_t go_runtime = 3UL << 29, arena = 64 << 20, least_stack = 2 << 20;
	struct rlimit limit;
	if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return;
	rlim_t room = limit.rlim_cur > go_runtime ? limit.rlim_cur - go_runtime : 0;

	// Arenas get an eighth of the room, if that is fewer than glibc would allow.
	rlim_t arenas = room / 8 / arena;
	if (arenas < 8 * (rlim_t)sysconf(_SC_NPROCESSORS_ONLN) && !getenv("MALLOC_ARENA_MAX")) mallopt(M_ARENA_MAX, arenas > 1 ? arenas : 1);

	// There is room for 256 stacks. In a shared library, though, the default is for the program's threads, which may
	// need their large ones.
	pthread_attr_t attr;
	size_t stack, most = room / 256 > least_stack ? room / 256 / least_stack * least_stack : least_stack;
	if (!linked_into_executable() || pthread_getattr_default_np(&attr) != 0) return;
	if (pthread_attr_getstacksize(&attr, &stack) == 0 && stack > most && pthread_attr_setstacksize(&attr, most) == 0)
		pthread_setattr_default_np(&attr);
	pthread_attr_destroy(&attr);
}
#endif
*/
import "C"
