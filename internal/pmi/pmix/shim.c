//go:build cgo

#define _GNU_SOURCE
#include "shim.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// The ABI of libpmix.so.2, which has been the same from version 2 on.

enum { TYPE_BOOL = 1, TYPE_STRING = 3, TYPE_UINT32 = 14, SCOPE_GLOBAL = 3, ERR_TYPE_MISMATCH = -18, ERR_NOMEM = -32, ERR_NOT_FOUND = -46 };
#define RANK_WILDCARD (UINT32_MAX - 1)

struct proc {
    char namespace[256];
    uint32_t rank;
};

struct value {
    uint16_t type;
    union {
        bool flag;
        char *string;
        uint32_t uint32;
        void *largest[3];
    } data;
};

struct info {
    char key[512];
    uint32_t flags;
    struct value value;
};

struct pdata {
    struct proc proc;
    char key[512];
    struct value value;
};

static struct {
    int (*Init)(struct proc *, struct info *, size_t);
    int (*Finalize)(const struct info *, size_t);
    int (*Abort)(int, const char *, struct proc *, size_t);
    int (*Put)(uint8_t, const char *, struct value *);
    int (*Commit)(void);
    int (*Fence)(const struct proc *, size_t, const struct info *, size_t);
    int (*Get)(const struct proc *, const char *, const struct info *, size_t, struct value **);
    int (*Get_nb)(const struct proc *, const char *, const struct info *, size_t, void (*)(int, struct value *, void *), void *);
    int (*Publish)(const struct info *, size_t);
    int (*Lookup)(struct pdata *, size_t, const struct info *, size_t);
    const char *(*Error_string)(int);
} pmix;

static struct proc self;

int fs_pmix_load(const char *name, int only_loaded, char *why, size_t why_size) {
    // The library's plug-ins expect to find its symbols in the global scope. It is never closed: it starts a thread.
    void *library = dlopen(name, RTLD_NOW | RTLD_GLOBAL | (only_loaded ? RTLD_NOLOAD : 0));
#define FIND(call) (*(void **)&pmix.call = dlsym(library, "PMIx_" #call))
    if (library && FIND(Init) && FIND(Finalize) && FIND(Abort) && FIND(Put) && FIND(Commit) && FIND(Fence) && FIND(Get) &&
        FIND(Get_nb) && FIND(Publish) && FIND(Lookup) && FIND(Error_string))
        return 0;
    const char *message = dlerror();
    snprintf(why, why_size, "%s", message ? message : name);
    if (library) dlclose(library);
    return -1;
}

const char *fs_pmix_error(int status) { return pmix.Error_string(status); }

// With no server in reach the library reports that once, and then carries on as a job of one.
// Nor can it be finalized then, so the failure is kept.
int fs_pmix_init(void) {
    static int status;
    if (status == 0) status = pmix.Init(&self, NULL, 0);
    return status;
}

const char *fs_pmix_namespace(void) { return self.namespace; }
uint32_t fs_pmix_rank(void) { return self.rank; }

static struct proc peer(uint32_t rank) {
    struct proc proc = self;
    proc.rank = rank;
    return proc;
}

// get moves a value of that type out of the memory that the library allocated for it.
static int get(uint32_t rank, const char *key, uint16_t type, struct value *out) {
    struct proc proc = peer(rank);
    struct value *value = NULL;
    int status = pmix.Get(&proc, key, NULL, 0, &value);
    if (status != 0) return status;
    if (value) *out = *value;
    free(value);
    return out->type == type ? 0 : ERR_TYPE_MISMATCH;
}

int fs_pmix_size(uint32_t *size) {
    struct value value = {0};
    int status = get(RANK_WILDCARD, "pmix.job.size", TYPE_UINT32, &value);
    *size = value.data.uint32;
    return status;
}

int fs_pmix_get(uint32_t rank, const char *key, char **text) {
    struct value value = {0};
    int status = get(rank, key, TYPE_STRING, &value);
    *text = status == 0 ? value.data.string : NULL;
    return status;
}

int fs_pmix_has_own(const char *key) {
    struct info immediate = {.key = "pmix.immediate", .value = {.type = TYPE_BOOL, .data.flag = true}};
    struct value *value = NULL;
    if (pmix.Get(&self, key, &immediate, 1, &value) != 0 || !value) return 0;
    if (value->type == TYPE_STRING) free(value->data.string);
    free(value);
    return 1;
}

int fs_pmix_put(const char *key, const char *text) {
    struct value value = {.type = TYPE_STRING, .data.string = (char *)text};
    return pmix.Put(SCOPE_GLOBAL, key, &value);
}

int fs_pmix_commit(void) { return pmix.Commit(); }

int fs_pmix_fence(uint32_t listed) {
    size_t count = listed ? listed : 1;
    struct proc *procs = calloc(count, sizeof *procs);
    if (!procs) return ERR_NOMEM;
    for (size_t i = 0; i < count; i++) procs[i] = peer(listed ? i : RANK_WILDCARD);
    struct info collect = {.key = "pmix.collect", .value = {.type = TYPE_BOOL, .data.flag = true}};
    int status = pmix.Fence(procs, count, &collect, 1);
    free(procs);
    return status;
}

int fs_pmix_publish(const char *name, const char *text) {
    struct info info = {.value = {.type = TYPE_STRING, .data.string = (char *)text}};
    snprintf(info.key, sizeof info.key, "%s", name);
    return pmix.Publish(&info, 1);
}

int fs_pmix_lookup(const char *name, char **text) {
    struct pdata found = {0};
    snprintf(found.key, sizeof found.key, "%s", name);
    int status = pmix.Lookup(&found, 1, NULL, 0);
    *text = status == 0 && found.value.type == TYPE_STRING ? found.value.data.string : NULL;
    return status == ERR_NOT_FOUND ? 0 : status;
}

// Open MPI's daemon acknowledges a finalize first and records it afterwards, on its main thread (OpenPMIx 4.2 and 5.0).
// If another of its threads sees the connection close in between, it takes that for a death, and later fences of the
// job end too early or never. So the connection must stay open until that main thread has slept.
//
// PMIx_Finalize gets the acknowledgement, joins the library's progress thread, and then closes. So the wait is the
// destructor of a key, which a callback sets on that thread.

static pthread_key_t daemon_key;

// process_state returns the letter of a process's main thread, or 0 if it cannot be seen.
static char process_state(long pid) {
    char path[32], stat[128] = {0};
    snprintf(path, sizeof path, "/proc/%ld/stat", pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return 0;
    const char *name_end = read(fd, stat, sizeof stat - 3) > 0 ? strrchr(stat, ')') : NULL;
    close(fd);
    return name_end ? name_end[2] : 0;
}

// A daemon that cannot be seen, as from a container, can only be given a head start. One that never sleeps has moved on.
static void await_daemon(void *pid) {
    enum { PAUSE_US = 200, MOST_PAUSES = 5000, BLIND_PAUSES = 100 };
    for (int pauses = 0; pauses < MOST_PAUSES; pauses++) {
        char state = process_state((long)pid);
        if (state == 'S' || (!state && pauses >= BLIND_PAUSES)) return;
        usleep(PAUSE_US);
    }
}

static void make_daemon_key(void) { pthread_key_create(&daemon_key, await_daemon); }

static void on_progress_thread(int status, struct value *value, void *pid) {
    (void)status, (void)value;
    pthread_setspecific(daemon_key, pid);
}

int fs_pmix_finalize(long daemon) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static struct proc job; // the library reads it later
    if (daemon != 0) {
        pthread_once(&once, make_daemon_key);
        job = peer(RANK_WILDCARD);
        pmix.Get_nb(&job, "pmix.job.size", NULL, 0, on_progress_thread, (void *)daemon);
    }
    return pmix.Finalize(NULL, 0);
}

int fs_pmix_abort(int status) { return pmix.Abort(status, NULL, NULL, 0); }
