//go:build cgo

// The calls on an open endpoint.
#include "shim.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>

_Static_assert(sizeof(struct fs_ofi_completion) == sizeof(struct fs_fi_cq_msg_entry), "the library fills it in");

int fs_ofi_name(struct fs_ofi *e, void *name, size_t *n) { return e->ep->cm->getname(&e->ep->fid, name, n); }

int fs_ofi_insert(struct fs_ofi *e, const void *name, uint64_t *peer) {
	int inserted = e->av->ops->insert(e->av, name, 1, peer, 0, NULL);
	return inserted == 1 ? 0 : inserted < 0 ? inserted : -EINVAL;
}

void *fs_ofi_map(size_t n) {
	void *mem = mmap(NULL, n, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return mem == MAP_FAILED ? NULL : mem;
}

int fs_ofi_register(struct fs_ofi *e, uintptr_t mem, size_t n, uint64_t access, uint64_t key, struct fs_fid_mr **mr) {
	return e->domain->mr->reg(&e->domain->fid, (void *)mem, n, access, 0, key, 0, mr, NULL);
}

int fs_ofi_bind(struct fs_ofi *e, struct fs_fid_mr *mr) {
	int result = mr->fid.ops->bind(&mr->fid, &e->ep->fid, 0);
	return result ? result : mr->fid.ops->control(&mr->fid, FS_ENABLE, NULL);
}

int fs_ofi_deregister(struct fs_fid_mr *mr) { return mr->fid.ops->close(&mr->fid); }

static ssize_t post(struct fs_fid_ep *ep, const struct fs_ofi_request *r) {
	void *context = (void *)r->context, *descriptor = (void *)r->descriptor;
	struct iovec local = {(void *)r->local, r->length};
	struct fs_fi_rma_iov remote = {r->remote, r->length, r->key};
	struct fs_fi_msg message = {&local, &descriptor, 1, r->peer, context, 0};
	struct fs_fi_msg_rma rma = {&local, &descriptor, 1, r->peer, &remote, 1, context, 0};
	switch (r->kind) {
	case FS_OFI_RECEIVE:
		return ep->msg->recv(ep, local.iov_base, r->length, descriptor, FS_ADDR_UNSPEC, context);
	case FS_OFI_SEND:
		return ep->msg->sendmsg(ep, &message, FS_COMPLETION);
	case FS_OFI_INJECT:
		return ep->msg->inject(ep, local.iov_base, r->length, r->peer);
	case FS_OFI_WRITE:
		return ep->rma->writemsg(ep, &rma, FS_COMPLETION | FS_DELIVERY_COMPLETE);
	case FS_OFI_READ:
		return ep->rma->readmsg(ep, &rma, FS_COMPLETION);
	}
	return -EINVAL;
}

struct fs_ofi_result fs_ofi_post(struct fs_ofi *e, const struct fs_ofi_request *requests, int n) {
	struct fs_ofi_result result = {0};
	while (result.posted < n && (result.refusal = post(e->ep, &requests[result.posted])) == 0)
		result.posted++;
	return result;
}

struct fs_ofi_result fs_ofi_poll(struct fs_ofi *e, const struct fs_ofi_request *requests, int n, struct fs_ofi_completion *found, int room) {
	struct fs_ofi_result result = fs_ofi_post(e, requests, n);
	result.completed = e->cq->ops->read(e->cq, found, room);
	return result;
}

int fs_ofi_failure(struct fs_ofi *e, struct fs_ofi_failure *failure) {
	struct fs_fi_cq_err_entry entry = {0};
	ssize_t result = e->cq->ops->readerr(e->cq, &entry, 0);
	if (result <= 0)
		return result < 0 ? result : -EAGAIN;
	*failure = (struct fs_ofi_failure){(uintptr_t)entry.op_context, entry.err < 0 ? -entry.err : entry.err};
	char room[sizeof failure->detail] = "";
	const char *detail = entry.prov_errno ? e->cq->ops->strerror(e->cq, entry.prov_errno, entry.err_data, room, sizeof room - 1) : NULL;
	if (detail)
		snprintf(failure->detail, sizeof failure->detail, "%s", detail);
	return 0;
}

int fs_ofi_trywait(struct fs_ofi *e) {
	struct fs_fid *cq = &e->cq->fid;
	return e->fabric->ops->trywait(e->fabric, &cq, 1);
}
