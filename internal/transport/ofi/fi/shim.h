// What Go calls. A result below 0 is one of libfabric's error numbers, negated.
#pragma once
#include "abi.h"

enum { FS_OFI_RECEIVE, FS_OFI_SEND, FS_OFI_INJECT, FS_OFI_WRITE, FS_OFI_READ };

// These two have the layouts of Request and Completion in types.go.
struct fs_ofi_request {
	uint64_t kind, context, local, length, descriptor, peer, remote, key;
};
struct fs_ofi_completion {
	uint64_t context, flags, length;
};

struct fs_ofi_failure {
	uint64_t context;
	int code;
	char detail[200];
};

// An endpoint, and all that it needs. What is not open is NULL.
struct fs_ofi {
	struct fs_fid_fabric *fabric;
	struct fs_fid_domain *domain;
	struct fs_fid_av *av;
	struct fs_fid_cq *cq;
	struct fs_fid_ep *ep;
	int wait_fd;      // or -1
	const char *step; // what fs_ofi_open did last
};

// fs_ofi_load sets *cached unless libfabric's cache of registrations is known to be off.
int fs_ofi_load(uint32_t *version, int *cached, char *why, size_t n);
const char *fs_ofi_strerror(int code);
int fs_ofi_getinfo(const char *provider, struct fs_fi_info **list);
void fs_ofi_freeinfo(struct fs_fi_info *list);

int fs_ofi_open(struct fs_ofi *e, struct fs_fi_info *info, size_t completions, int wait);
int fs_ofi_halt(struct fs_ofi *e);
int fs_ofi_close(struct fs_ofi *e);
int fs_ofi_name(struct fs_ofi *e, void *name, size_t *n);
int fs_ofi_insert(struct fs_ofi *e, const void *name, uint64_t *peer);

void *fs_ofi_map(size_t n);
int fs_ofi_register(struct fs_ofi *e, uintptr_t mem, size_t n, uint64_t access, uint64_t key, struct fs_fid_mr **mr);
int fs_ofi_bind(struct fs_ofi *e, struct fs_fid_mr *mr);
int fs_ofi_deregister(struct fs_fid_mr *mr);

// Each posts requests in order until one is refused, and counts those that were not.
struct fs_ofi_result {
	int posted, refusal, completed;
};
struct fs_ofi_result fs_ofi_post(struct fs_ofi *e, const struct fs_ofi_request *requests, int n);
struct fs_ofi_result fs_ofi_poll(struct fs_ofi *e, const struct fs_ofi_request *requests, int n, struct fs_ofi_completion *found, int room);

int fs_ofi_failure(struct fs_ofi *e, struct fs_ofi_failure *failure);
int fs_ofi_trywait(struct fs_ofi *e);
