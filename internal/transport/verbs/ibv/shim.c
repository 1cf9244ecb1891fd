//go:build cgo

#include "shim.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>

#define FS_DEFINE(result, name, parameters, arguments) \
	static result(*real_##name) parameters; \
	result fs_##name parameters { return real_##name arguments; }
FS_VERBS(FS_DEFINE)

// Only rdma-core 32 and later have this.
static long (*real_query_gid_table)(struct fs_context *, struct fs_gid_entry *, size_t, uint32_t, size_t);

const char *fs_bind(fs_finder *find, void *library) {
#define FS_FIND(result, name, parameters, arguments) \
	if (!(real_##name = find(library, "ibv_" #name))) \
		return "ibv_" #name;
	FS_VERBS(FS_FIND)
	real_query_gid_table = find(library, "_ibv_query_gid_table");
	// Before Linux 5.12, a fork leaves the device with the child's copy of a registered page, unless this is called.
	// The library knows when it is not needed. It fails if somebody has registered memory already, and nothing can be done then.
	fs_fork_init();
	return NULL;
}

static void *find_symbol(void *library, const char *name) { return dlsym(library, name); }

int fs_load(char *why, size_t n) {
	void *library = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);
	if (library && !fs_bind(find_symbol, library))
		return 0;
	const char *cause = dlerror();
	snprintf(why, n, "%s", cause ? cause : "libibverbs.so.1 cannot be loaded");
	return -1;
}

long fs_gid_table(struct fs_context *c, struct fs_gid_entry *entries, size_t n) {
	return real_query_gid_table ? real_query_gid_table(c, entries, n, 0, sizeof *entries) : -ENOSYS;
}

uint16_t fs_pkey(struct fs_context *c, uint8_t port, int index) {
	uint16_t key;
	return fs_query_pkey(c, port, index, &key) ? 0 : ntohs(key);
}

static void translate(struct fs_request *r, struct fs_send_wr *wr, struct fs_sge *sge) {
	sge->addr = r->flags & FS_SEND_INLINE ? (uintptr_t)r->data : r->local;
	sge->length = r->length;
	sge->lkey = r->lkey;
	*wr = (struct fs_send_wr){
		.wr_id = r->id,
		.sg_list = sge,
		.num_sge = r->length > 0, // to some devices an entry of length 0 means 2 GiB
		.opcode = r->opcode,
		.send_flags = r->flags,
		.imm_data = htonl(r->immediate),
	};
	if (r->opcode == FS_WR_ATOMIC_CMP_AND_SWP || r->opcode == FS_WR_ATOMIC_FETCH_AND_ADD) {
		wr->atomic_addr = r->remote;
		wr->atomic_rkey = r->rkey;
		wr->compare_add = r->operand;
		wr->swap = r->swap;
	} else {
		wr->rdma_addr = r->remote;
		wr->rdma_rkey = r->rkey;
	}
}

// The data path is not exported. The real header reaches it through the context, as these do.

int fs_post(struct fs_qp *qp, struct fs_request *requests, int n) {
	int (*post)(struct fs_qp *, struct fs_send_wr *, struct fs_send_wr **) = qp->context->post_send;
	struct fs_send_wr wr[FS_MAX_BATCH], *bad;
	struct fs_sge sge[FS_MAX_BATCH];
	if (n < 1 || n > FS_MAX_BATCH)
		return EINVAL;
	for (int i = 0; i < n; i++) {
		translate(&requests[i], &wr[i], &sge[i]);
		if (i > 0)
			wr[i - 1].next = &wr[i];
	}
	return post(qp, wr, &bad);
}

int fs_receive(struct fs_srq *srq, uint64_t id, uint64_t addr, uint32_t length, uint32_t lkey) {
	int (*post)(struct fs_srq *, struct fs_recv_wr *, struct fs_recv_wr **) = srq->context->post_srq_recv;
	struct fs_sge sge = {.addr = addr, .length = length, .lkey = lkey};
	struct fs_recv_wr wr = {.wr_id = id, .sg_list = &sge, .num_sge = 1}, *bad;
	return post(srq, &wr, &bad);
}

int fs_poll(struct fs_cq *cq, struct fs_wc *wc, int n) {
	int (*poll)(struct fs_cq *, int, struct fs_wc *) = cq->context->poll_cq;
	n = poll(cq, n, wc);
	for (int i = 0; i < n; i++)
		wc[i].imm_data = ntohl(wc[i].imm_data);
	return n;
}

int fs_notify(struct fs_cq *cq) {
	int (*notify)(struct fs_cq *, int) = cq->context->req_notify_cq;
	return notify(cq, 0);
}

// An event that is not acknowledged blocks the destruction of what it names, so both of these
// acknowledge at once.

void fs_drain_channel(struct fs_comp_channel *ch) {
	struct fs_cq *cq;
	void *user;
	while (fs_get_cq_event(ch, &cq, &user) == 0)
		fs_ack_cq_events(cq, 1);
}

int fs_next_event(struct fs_context *c, struct fs_event *event) {
	struct fs_async_event e;
	if (fs_get_async_event(c, &e))
		return EAGAIN;
	*event = (struct fs_event){.kind = e.event_type};
	switch (e.event_type) {
	case FS_EVENT_QP_FATAL:
	case FS_EVENT_QP_REQ_ERR:
	case FS_EVENT_QP_ACCESS_ERR:
	case FS_EVENT_QP_LAST_WQE_REACHED:
		event->qp_num = e.qp->qp_num;
	}
	fs_ack_async_event(&e);
	return 0;
}
