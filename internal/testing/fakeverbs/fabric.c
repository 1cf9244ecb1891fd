//go:build cgo

// The data path. A post only queues. Requests are carried out by whoever next polls, or else by the fabric's own thread.
#include "fake.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <time.h>

enum { LOCAL_PROTECTION_ERROR = 4, SLOW_ATOMIC_NS = 2000000, RETRY_NS = 200000 };
enum { LOST = -1, NOT_READY = -2 }; // beside the statuses of a completion

static pthread_cond_t work = PTHREAD_COND_INITIALIZER;
static struct fake_qp *busy; // those with requests

static int64_t now(void) {
	struct timespec t;
	clock_gettime(CLOCK_REALTIME, &t);
	return t.tv_sec * 1000000000LL + t.tv_nsec;
}

static void complete(struct fake_cq *cq, struct fs_wc wc) {
	if (cq->count == cq->size) {
		fputs("fakeverbs: a completion queue overflowed\n", stderr);
		abort();
	}
	cq->ring[(cq->first + cq->count++) % cq->size] = wc;
	if (cq->armed)
		eventfd_write(cq->channel->fd, 1);
	cq->armed = false;
}

static struct fake_request *request(struct fake_qp *qp, uint64_t i) { return &qp->ring[i % FAKE_DEPTH]; }

// finish ends the request at the head. Only a completion frees the room of those before it.
static void finish(struct fake_qp *qp, int status) {
	struct fs_send_wr *wr = &request(qp, qp->head++)->wr;
	qp->tries = 0;
	if (status != FS_WC_SUCCESS || wr->send_flags & FS_SEND_SIGNALED) {
		complete(qp->cq, (struct fs_wc){.wr_id = wr->wr_id, .status = status, .qp_num = qp->qp.qp_num});
		qp->freed = qp->head;
	}
}

static void raise_event(struct fake_qp *qp, int kind) {
	qp->events |= 1u << kind;
	eventfd_write(qp->qp.context->async_fd, 1);
}

void fake_halt(struct fake_qp *qp) {
	if (qp->attr.qp_state != FS_QPS_ERR)
		raise_event(qp, FS_EVENT_QP_LAST_WQE_REACHED);
	qp->attr.qp_state = FS_QPS_ERR;
	while (qp->head < qp->tail)
		finish(qp, FS_WC_WR_FLUSH_ERR);
}

void fake_forget(struct fake_qp *qp) {
	for (struct fake_qp **p = &busy; *p; p = &(*p)->next_busy)
		if (*p == qp) {
			*p = qp->next_busy;
			return;
		}
}

static bool permits(struct fs_pd *pd, uint32_t key, uint64_t addr, uint64_t n, int access) {
	struct fake_mr *m = fake.keys[key >> 16];
	return n == 0 || (m && m->mr.rkey == key && m->pd == pd && (m->access & access) == access && addr >= m->addr && addr + n <= m->addr + m->length);
}

// peer_of returns the queue pair that would accept this one's packets, if any.
static struct fake_qp *peer_of(struct fake_qp *qp) {
	struct fake_qp *peer = fake.pairs[qp->attr.dest_qp_num % FAKE_PAIRS];
	if (fake.outage || !peer || (peer->attr.qp_state != FS_QPS_RTR && peer->attr.qp_state != FS_QPS_RTS))
		return NULL;
	struct fake_device *from = fake_context_of(qp->qp.context)->device, *to = fake_context_of(peer->qp.context)->device;
	bool addressed = to->ethernet ? qp->attr.ah_attr.is_global && !memcmp(qp->attr.ah_attr.dgid, to->ip, 16)
	                              : qp->attr.ah_attr.dlid == 1 + (to - fake.host.device);
	bool same_partition = !((from->pkeys[qp->attr.pkey_index] ^ to->pkeys[peer->attr.pkey_index]) & 0x7fff);
	bool paired = peer->attr.dest_qp_num == qp->qp.qp_num && peer->attr.rq_psn == qp->attr.sq_psn;
	return addressed && same_partition && paired && from->fabric == to->fabric ? peer : NULL;
}

static bool is_atomic(struct fs_send_wr *wr) { return wr->opcode == FS_WR_ATOMIC_CMP_AND_SWP || wr->opcode == FS_WR_ATOMIC_FETCH_AND_ADD; }
static bool fetches(struct fs_send_wr *wr) { return wr->opcode == FS_WR_RDMA_READ || is_atomic(wr); }

static int deliver(struct fake_qp *peer, struct fs_send_wr *wr, void *data, uint32_t n) {
	struct fake_srq *srq = peer->srq;
	if (srq->count == 0)
		return NOT_READY;
	struct fake_buffer *b = &srq->ring[srq->first];
	if (n > b->sge.length || !permits(peer->pd, b->sge.lkey, b->sge.addr, n, FS_ACCESS_LOCAL_WRITE))
		return LOCAL_PROTECTION_ERROR;
	memmove((void *)b->sge.addr, data, n);
	complete(peer->cq, (struct fs_wc){.wr_id = b->id, .byte_len = n, .imm_data = wr->imm_data, .qp_num = peer->qp.qp_num});
	srq->first = (srq->first + 1) % srq->size;
	srq->count--;
	return FS_WC_SUCCESS;
}

static int carry_out(struct fake_qp *qp, struct fake_qp *peer, struct fake_request *r) {
	struct fs_send_wr *wr = &r->wr;
	bool in_line = wr->send_flags & FS_SEND_INLINE;
	uint32_t n = r->sge.length;
	void *local = in_line || n == 0 ? r->data : (void *)r->sge.addr, *remote = (void *)wr->rdma_addr;
	if (!in_line && !permits(qp->pd, r->sge.lkey, r->sge.addr, n, fetches(wr) ? FS_ACCESS_LOCAL_WRITE : 0))
		return LOCAL_PROTECTION_ERROR;
	if (wr->opcode == FS_WR_SEND_WITH_IMM)
		return deliver(peer, wr, local, n);
	int access = is_atomic(wr) ? FS_ACCESS_REMOTE_ATOMIC : fetches(wr) ? FS_ACCESS_REMOTE_READ : FS_ACCESS_REMOTE_WRITE;
	if (!permits(peer->pd, is_atomic(wr) ? wr->atomic_rkey : wr->rdma_rkey, wr->rdma_addr, n, access))
		return FS_WC_REM_ACCESS_ERR;
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	if (is_atomic(wr)) { // like a NIC's, it is not atomic against a CPU
		volatile uint64_t *word = remote;
		uint64_t old = *word;
		*word = wr->opcode == FS_WR_ATOMIC_FETCH_AND_ADD ? old + wr->compare_add : old == wr->compare_add ? wr->swap : old;
		memcpy(local, &old, sizeof old);
	} else if (n > 0) {
		memmove(fetches(wr) ? local : remote, fetches(wr) ? remote : local, n);
	}
	return FS_WC_SUCCESS;
}

// overtake carries out the writes and sends behind an atomic that is not ready, as the rules of ordering allow.
static void overtake(struct fake_qp *qp, struct fake_qp *peer) {
	for (uint64_t i = qp->head + 1; i < qp->tail && !fetches(&request(qp, i)->wr); i++)
		if (!request(qp, i)->done && !(request(qp, i)->done = carry_out(qp, peer, request(qp, i)) == FS_WC_SUCCESS))
			return;
}

static int attempt(struct fake_qp *qp) {
	struct fake_request *r = request(qp, qp->head);
	struct fake_qp *peer = peer_of(qp);
	if (r->done)
		return FS_WC_SUCCESS;
	if (!peer)
		return LOST;
	if (fake.lose_last > 0 && qp->head + 1 == qp->tail) {
		fake.lose_last--;
		return LOST;
	}
	if (fake.host.slow_atomics && is_atomic(&r->wr) && now() < r->posted_at + SLOW_ATOMIC_NS) {
		overtake(qp, peer);
		return NOT_READY;
	}
	return carry_out(qp, peer, r);
}

static void advance(struct fake_qp *qp) {
	while (qp->head < qp->tail) {
		int status = FS_WC_RETRY_EXC_ERR;
		if (qp->resend_at) {
			if (now() < qp->resend_at)
				return;
			qp->resend_at = 0;
			qp->tries++;
			fake.counts.timeouts++;
		}
		if (qp->tries <= qp->attr.retry_cnt)
			status = attempt(qp);
		if (status == LOST)
			qp->resend_at = now() + (4096LL << qp->attr.timeout);
		if (status < 0)
			return;
		struct fake_qp *peer = peer_of(qp);
		finish(qp, status);
		if (status == FS_WC_REM_ACCESS_ERR) {
			raise_event(peer, FS_EVENT_QP_ACCESS_ERR);
			fake_halt(peer);
		}
		if (status != FS_WC_SUCCESS)
			fake_halt(qp);
	}
}

static void advance_all(void) {
	for (struct fake_qp **p = &busy, *qp; (qp = *p);) {
		advance(qp);
		if ((qp->listed = qp->head < qp->tail))
			p = &qp->next_busy;
		else
			*p = qp->next_busy;
	}
}

static void *run(void *unused) {
	for (FAKE_LOCKED;;) {
		advance_all();
		int64_t at = now() + RETRY_NS;
		if (busy)
			pthread_cond_timedwait(&work, &fake.mutex, &(struct timespec){at / 1000000000, at % 1000000000});
		else
			pthread_cond_wait(&work, &fake.mutex);
	}
	return NULL;
}

void fake_start(void) {
	static pthread_t thread;
	sigset_t all, old;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	if (!thread && pthread_create(&thread, NULL, run, NULL))
		abort();
	pthread_sigmask(SIG_SETMASK, &old, NULL);
}

int fake_post_send(struct fs_qp *public, struct fs_send_wr *wr, struct fs_send_wr **bad) {
	FAKE_LOCKED;
	struct fake_qp *qp = (struct fake_qp *)public;
	if (qp->attr.qp_state != FS_QPS_RTS && qp->attr.qp_state != FS_QPS_ERR)
		return EINVAL;
	for (; wr; wr = wr->next) {
		if (qp->tail - qp->freed == (uint64_t)qp->depth)
			return ENOMEM;
		struct fake_request *r = request(qp, qp->tail++);
		*r = (struct fake_request){.wr = *wr, .posted_at = is_atomic(wr) ? now() : 0};
		if (wr->num_sge)
			r->sge = *wr->sg_list;
		if (wr->send_flags & FS_SEND_INLINE && r->sge.length)
			memcpy(r->data, (void *)r->sge.addr, r->sge.length);
	}
	if (qp->attr.qp_state == FS_QPS_ERR)
		fake_halt(qp);
	if (peer_of(qp)) // it sees the gap before these, and asks at once for what was lost
		qp->resend_at = 0;
	if (!qp->listed) {
		qp->listed = true;
		qp->next_busy = busy;
		busy = qp;
	}
	pthread_cond_signal(&work);
	return 0;
}

int fake_post_receive(struct fs_srq *public, struct fs_recv_wr *wr, struct fs_recv_wr **bad) {
	FAKE_LOCKED;
	struct fake_srq *srq = (struct fake_srq *)public;
	if (srq->count == srq->size)
		return ENOMEM;
	srq->ring[(srq->first + srq->count++) % srq->size] = (struct fake_buffer){wr->wr_id, *wr->sg_list};
	return 0;
}

int fake_poll(struct fs_cq *public, int most, struct fs_wc *wc) {
	FAKE_LOCKED;
	struct fake_cq *cq = (struct fake_cq *)public;
	int n = 0;
	advance_all();
	for (; n < most && cq->count > 0; cq->count--) {
		wc[n++] = cq->ring[cq->first];
		cq->first = (cq->first + 1) % cq->size;
	}
	return n;
}

int fake_notify(struct fs_cq *cq, int solicited) {
	FAKE_LOCKED;
	((struct fake_cq *)cq)->armed = true;
	return 0;
}

void fake_lose_last(void) {
	FAKE_LOCKED;
	fake.lose_last++;
}

void fake_outage(bool on) {
	FAKE_LOCKED;
	fake.outage = on;
}
