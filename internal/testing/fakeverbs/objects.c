//go:build cgo

// The verbs that describe devices, and that make and destroy things.
#include "fake.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { GID_TABLE = 256, GIDS_IN_USE = 4 };

struct fake fake = {.mutex = PTHREAD_MUTEX_INITIALIZER};

void fake_install(const struct fake_host *h) {
	FAKE_LOCKED;
	fake.host = *h;
	fake.counts = (struct fake_counts){0};
	fake.lose_last = 0;
	fake.outage = false;
	fake.pair_limit = FAKE_PAIRS;
	fake_start();
}

struct fake_counts fake_count(void) {
	FAKE_LOCKED;
	return fake.counts;
}

void fake_limit_pairs(int most) {
	FAKE_LOCKED;
	fake.pair_limit = most;
}

static void *make(size_t size) {
	fake.counts.live++;
	return calloc(1, size);
}

static int destroy(void *object) {
	FAKE_LOCKED;
	fake.counts.live--;
	free(object);
	return 0;
}

static void *refuse(int cause) {
	errno = cause;
	return NULL;
}

static struct fake_device *device_of(struct fs_context *c) { return fake_context_of(c)->device; }

static struct fs_device **get_device_list(int *n) {
	FAKE_LOCKED;
	struct fs_device **list = make(FAKE_DEVICES * sizeof *list);
	for (*n = 0; *n < fake.host.devices; ++*n)
		list[*n] = &fake.host.device[*n].device;
	return list;
}

static void free_device_list(struct fs_device **list) { destroy(list); }

static struct fs_context *open_device(struct fs_device *d) {
	FAKE_LOCKED;
	struct fake_context *c = make(sizeof *c);
	c->device = (struct fake_device *)d;
	c->context = (struct fs_context){
		.poll_cq = fake_poll, .req_notify_cq = fake_notify, .post_srq_recv = fake_post_receive, .post_send = fake_post_send,
		.async_fd = eventfd(0, EFD_CLOEXEC),
	};
	return &c->context;
}

static int close_device(struct fs_context *c) {
	close(c->async_fd);
	return destroy(c);
}

static int query_device(struct fs_context *c, struct fs_device_attr *a) {
	*a = (struct fs_device_attr){
		.max_qp = device_of(c)->max_qp, .max_qp_wr = FAKE_DEPTH, .max_cqe = 1 << 22, .max_qp_rd_atom = 16, .max_qp_init_rd_atom = 16,
		.atomic_cap = 1, .max_srq = 1 << 20, .max_srq_wr = 32767, .phys_port_cnt = 1,
	};
	return 0;
}

static int query_port(struct fs_context *c, uint8_t port, struct fs_port_attr *a) {
	struct fake_device *d = device_of(c);
	*a = (struct fs_port_attr){
		.state = FS_PORT_ACTIVE, .max_mtu = 5, .active_mtu = d->ethernet ? 3 : 5, .gid_tbl_len = GID_TABLE, .max_msg_sz = 1 << 30,
		.pkey_tbl_len = FAKE_PKEYS, .lid = d->ethernet ? 0 : 1 + (d - fake.host.device), .sm_lid = !d->ethernet,
		.active_width = d->slow ? 1 : 2, .active_speed = 32, .link_layer = d->ethernet ? FS_LINK_LAYER_ETHERNET : 1,
	};
	return 0;
}

// fake_gid is a table as Linux fills it: a link-local address and then the interface's, each for RoCE v1 and then v2.
static bool fake_gid(struct fake_device *d, int i, uint8_t *gid) {
	memset(gid, 0, 16);
	if (i >= (d->ethernet ? GIDS_IN_USE : 1))
		return false;
	memcpy(gid, i >= 2 ? d->ip : (uint8_t[16]){0xfe, 0x80, [15] = 1 + (d - fake.host.device)}, 16);
	return true;
}

static int query_gid(struct fs_context *c, uint8_t port, int i, uint8_t *gid) {
	FAKE_LOCKED;
	fake.counts.gid_queries++;
	fake_gid(device_of(c), i, gid);
	return 0;
}

static long query_gid_table(struct fs_context *c, struct fs_gid_entry *e, size_t most, uint32_t flags, size_t size) {
	FAKE_LOCKED;
	fake.counts.gid_queries++;
	long n = 0;
	for (; fake_gid(device_of(c), n, e[n].gid); n++) {
		e[n].gid_index = n;
		e[n].port_num = 1;
		e[n].gid_type = 1 + n % 2;
	}
	return n;
}

static int query_pkey(struct fs_context *c, uint8_t port, int i, uint16_t *key) {
	*key = htons(device_of(c)->pkeys[i]);
	return 0;
}

static int fork_init(void) {
	FAKE_LOCKED;
	fake.counts.fork_inits += fake.counts.registrations == 0; // or it is too late
	return 0;
}

static struct fs_pd *alloc_pd(struct fs_context *c) {
	FAKE_LOCKED;
	struct fs_pd *pd = make(sizeof *pd);
	pd->context = c;
	return pd;
}

static int dealloc_pd(struct fs_pd *pd) { return destroy(pd); }

static struct fs_mr *reg_mr(struct fs_pd *pd, uintptr_t addr, size_t n, int access) {
	FAKE_LOCKED;
	static uint16_t serial;
	uint32_t slot = 1;
	while (slot < FAKE_KEYS && fake.keys[slot])
		slot++;
	if (slot == FAKE_KEYS || device_of(pd->context)->no_memory)
		return refuse(ENOMEM);
	struct fake_mr *m = fake.keys[slot] = make(sizeof *m);
	uint32_t key = slot << 16 | serial++;
	*m = (struct fake_mr){{.lkey = key, .rkey = key}, pd, addr, n, access};
	fake.counts.registrations++;
	fake.counts.registered += n;
	return &m->mr;
}

static int dereg_mr(struct fs_mr *mr) {
	{
		FAKE_LOCKED;
		fake.keys[mr->rkey >> 16] = NULL;
		fake.counts.registered -= ((struct fake_mr *)mr)->length;
	}
	return destroy(mr);
}

static struct fs_comp_channel *create_comp_channel(struct fs_context *c) {
	FAKE_LOCKED;
	struct fs_comp_channel *ch = make(sizeof *ch);
	*ch = (struct fs_comp_channel){c, eventfd(0, EFD_CLOEXEC)};
	return ch;
}

static int destroy_comp_channel(struct fs_comp_channel *ch) {
	close(ch->fd);
	return destroy(ch);
}

static struct fs_cq *create_cq(struct fs_context *c, int n, void *user, struct fs_comp_channel *ch, int vector) {
	FAKE_LOCKED;
	struct fake_cq *cq = make(sizeof *cq + n * sizeof *cq->ring);
	*cq = (struct fake_cq){{c}, ch, .size = n};
	return &cq->cq;
}

static int destroy_cq(struct fs_cq *cq) { return destroy(cq); }

static int get_cq_event(struct fs_comp_channel *ch, struct fs_cq **cq, void **user) {
	*cq = NULL; // the transport polls every queue
	return eventfd_read(ch->fd, &(eventfd_t){0});
}

static void ack_cq_events(struct fs_cq *cq, unsigned n) {}

static struct fs_srq *create_srq(struct fs_pd *pd, struct fs_srq_init_attr *a) {
	FAKE_LOCKED;
	struct fake_srq *srq = make(sizeof *srq + a->max_wr * sizeof *srq->ring);
	*srq = (struct fake_srq){{pd->context}, .size = a->max_wr};
	return &srq->srq;
}

static int destroy_srq(struct fs_srq *srq) { return destroy(srq); }

static struct fs_qp *create_qp(struct fs_pd *pd, struct fs_qp_init_attr *a) {
	FAKE_LOCKED;
	struct fake_context *c = fake_context_of(pd->context);
	uint32_t number = 1;
	while (number < FAKE_PAIRS && fake.pairs[number])
		number++;
	if (number == FAKE_PAIRS || c->device->no_pairs || c->pairs >= fake.pair_limit || a->max_send_wr > FAKE_DEPTH)
		return refuse(ENOMEM);
	struct fake_qp *qp = fake.pairs[number] = make(sizeof *qp);
	qp->qp = (struct fs_qp){pd->context, .qp_num = number};
	qp->pd = pd;
	qp->cq = (struct fake_cq *)a->send_cq;
	qp->srq = (struct fake_srq *)a->srq;
	qp->depth = a->max_send_wr;
	fake.counts.pairs++;
	if (++c->pairs > fake.counts.most_pairs)
		fake.counts.most_pairs = c->pairs;
	return &qp->qp;
}

static int modify_qp(struct fs_qp *public, struct fs_qp_attr *a, int mask) {
	FAKE_LOCKED;
	struct fake_qp *qp = (struct fake_qp *)public;
	if (a->qp_state == FS_QPS_ERR && qp->attr.qp_state != 0) {
		fake_halt(qp);
		return 0;
	}
	if (a->qp_state != qp->attr.qp_state + 1 || a->pkey_index >= FAKE_PKEYS)
		return EINVAL;
	qp->attr = *a;
	fake.counts.traffic_class = a->ah_attr.traffic_class;
	fake.counts.service_level = a->ah_attr.sl;
	fake.counts.pkey_index = a->pkey_index;
	return 0;
}

static int destroy_qp(struct fs_qp *qp) {
	{
		FAKE_LOCKED;
		fake_forget((struct fake_qp *)qp);
		fake.pairs[qp->qp_num] = NULL;
		fake_context_of(qp->context)->pairs--;
	}
	return destroy(qp);
}

// An event holds off the destruction of its queue pair until it is acknowledged, which the mutex does here.
static int get_async_event(struct fs_context *c, struct fs_async_event *e) {
	pthread_mutex_lock(&fake.mutex);
	for (int i = 0; i < FAKE_PAIRS; i++) {
		struct fake_qp *qp = fake.pairs[i];
		if (qp && qp->qp.context == c && qp->events) {
			*e = (struct fs_async_event){&qp->qp, __builtin_ctz(qp->events)};
			qp->events &= qp->events - 1;
			return 0;
		}
	}
	eventfd_read(c->async_fd, &(eventfd_t){0});
	pthread_mutex_unlock(&fake.mutex);
	return -1;
}

static void ack_async_event(struct fs_async_event *e) { pthread_mutex_unlock(&fake.mutex); }

static const char *wc_status_str(int status) { return status == FS_WC_RETRY_EXC_ERR ? "transport retry counter exceeded" : "an error"; }
static const char *event_type_str(int event) { return "an event"; }

static void *find(void *library, const char *wanted) {
#define FAKE_FIND(result, name, parameters, arguments) \
	if (!strcmp(wanted, "ibv_" #name)) \
		return (result(*) parameters){name};
	FS_VERBS(FAKE_FIND)
	return !fake.host.old_library && !strcmp(wanted, "_ibv_query_gid_table") ? query_gid_table : NULL;
}

fs_finder *fake_finder(void) { return find; }
