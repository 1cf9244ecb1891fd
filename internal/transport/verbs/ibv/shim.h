// Go cannot call through a function pointer, so each verb gets a C function of its own.
#pragma once
#include "abi.h"

// The functions that libibverbs exports: result, name, parameters, arguments.
#define FS_VERBS(X) \
	X(struct fs_device **, get_device_list, (int *n), (n)) \
	X(void, free_device_list, (struct fs_device **list), (list)) \
	X(struct fs_context *, open_device, (struct fs_device *d), (d)) \
	X(int, close_device, (struct fs_context *c), (c)) \
	X(int, query_device, (struct fs_context *c, struct fs_device_attr *a), (c, a)) \
	X(int, query_port, (struct fs_context *c, uint8_t port, struct fs_port_attr *a), (c, port, a)) \
	X(int, query_gid, (struct fs_context *c, uint8_t port, int i, uint8_t *gid), (c, port, i, gid)) \
	X(int, query_pkey, (struct fs_context *c, uint8_t port, int i, uint16_t *key), (c, port, i, key)) \
	X(int, fork_init, (void), ()) \
	X(struct fs_pd *, alloc_pd, (struct fs_context *c), (c)) \
	X(int, dealloc_pd, (struct fs_pd *pd), (pd)) \
	X(struct fs_mr *, reg_mr, (struct fs_pd *pd, uintptr_t addr, size_t n, int access), (pd, addr, n, access)) \
	X(int, dereg_mr, (struct fs_mr *mr), (mr)) \
	X(struct fs_comp_channel *, create_comp_channel, (struct fs_context *c), (c)) \
	X(int, destroy_comp_channel, (struct fs_comp_channel *ch), (ch)) \
	X(struct fs_cq *, create_cq, (struct fs_context *c, int n, void *user, struct fs_comp_channel *ch, int vector), (c, n, user, ch, vector)) \
	X(int, destroy_cq, (struct fs_cq *cq), (cq)) \
	X(int, get_cq_event, (struct fs_comp_channel *ch, struct fs_cq **cq, void **user), (ch, cq, user)) \
	X(void, ack_cq_events, (struct fs_cq *cq, unsigned n), (cq, n)) \
	X(struct fs_srq *, create_srq, (struct fs_pd *pd, struct fs_srq_init_attr *a), (pd, a)) \
	X(int, destroy_srq, (struct fs_srq *srq), (srq)) \
	X(struct fs_qp *, create_qp, (struct fs_pd *pd, struct fs_qp_init_attr *a), (pd, a)) \
	X(int, modify_qp, (struct fs_qp *qp, struct fs_qp_attr *a, int mask), (qp, a, mask)) \
	X(int, destroy_qp, (struct fs_qp *qp), (qp)) \
	X(int, get_async_event, (struct fs_context *c, struct fs_async_event *e), (c, e)) \
	X(void, ack_async_event, (struct fs_async_event *e), (e)) \
	X(const char *, wc_status_str, (int status), (status)) \
	X(const char *, event_type_str, (int event), (event))

#define FS_DECLARE(result, name, parameters, arguments) result fs_##name parameters;
FS_VERBS(FS_DECLARE)

enum { FS_MAX_INLINE = 128, FS_MAX_BATCH = 32 };

// fs_request is Go's Request. It holds no pointer, so that an array of them can cross as it is.
struct fs_request {
	uint64_t id, local, remote, operand, swap;
	uint32_t length, lkey, rkey, immediate, opcode, flags;
	uint8_t data[FS_MAX_INLINE];
};

// fs_event is an asynchronous event that has been acknowledged.
struct fs_event {
	int kind;
	uint32_t qp_num;
};

// fs_load returns 0, or else writes why the library cannot be used.
int fs_load(char *why, size_t n);

// fs_bind takes the verbs from whatever find returns for their names. It returns the name of one that is missing, or NULL.
typedef void *fs_finder(void *library, const char *name);
const char *fs_bind(fs_finder *find, void *library);

// fs_gid_table returns how many entries it has filled, or a negative number if the library cannot.
long fs_gid_table(struct fs_context *c, struct fs_gid_entry *entries, size_t n);

// fs_pkey returns 0 for an entry that cannot be read.
uint16_t fs_pkey(struct fs_context *c, uint8_t port, int index);

// These return 0 or an errno value.
int fs_post(struct fs_qp *qp, struct fs_request *requests, int n);
int fs_receive(struct fs_srq *srq, uint64_t id, uint64_t addr, uint32_t length, uint32_t lkey);
int fs_notify(struct fs_cq *cq);
int fs_next_event(struct fs_context *c, struct fs_event *event);

int fs_poll(struct fs_cq *cq, struct fs_wc *wc, int n);
void fs_drain_channel(struct fs_comp_channel *ch);
