// The calls that Go makes into libpmix. Those that return an int give a PMIx status, of which 0 is success.
#include <stddef.h>
#include <stdint.h>

// fs_pmix_load opens the library by that name; with only_loaded, just if the process has it already.
// It returns 0, or else -1 with the loader's message in why.
int fs_pmix_load(const char *name, int only_loaded, char *why, size_t why_size);
const char *fs_pmix_error(int status);

int fs_pmix_init(void);
const char *fs_pmix_namespace(void);
uint32_t fs_pmix_rank(void);
int fs_pmix_size(uint32_t *size);

// fs_pmix_has_own returns 1 if this host's server holds the key for this rank, and otherwise 0.
int fs_pmix_has_own(const char *key);
int fs_pmix_put(const char *key, const char *text);
int fs_pmix_commit(void);
// fs_pmix_fence names that many ranks one by one, or with 0 the whole job.
int fs_pmix_fence(uint32_t listed);
// fs_pmix_get returns a string that the caller frees.
int fs_pmix_get(uint32_t rank, const char *key, char **text);

// These two use the launcher's name service. A name that nobody has published gives NULL, and else a string that the caller frees.
int fs_pmix_publish(const char *name, const char *text);
int fs_pmix_lookup(const char *name, char **text);

// daemon is the process id of Open MPI's, or negative if that is unknown. It is 0 for another server.
int fs_pmix_finalize(long daemon);
int fs_pmix_abort(int status);
