// What the imitation's Go half, its verbs (objects.c) and its fabric (fabric.c) share. One mutex guards all of it.
#pragma once
#include <pthread.h>
#include <stdbool.h>

#include "../../transport/verbs/ibv/shim.h"

enum { FAKE_DEVICES = 8, FAKE_PKEYS = 4, FAKE_PAIRS = 4096, FAKE_KEYS = 1 << 16, FAKE_DEPTH = 128 };

struct fake_device {
	struct fs_device device;
	bool ethernet, slow, no_pairs, no_memory;
	int fabric, max_qp;
	uint8_t ip[16];
	uint16_t pkeys[FAKE_PKEYS];
};

struct fake_host {
	struct fake_device device[FAKE_DEVICES];
	int devices;
	bool old_library, slow_atomics;
};

struct fake_counts {
	long pairs, most_pairs, gid_queries, fork_inits, registrations, registered, timeouts, live;
	int traffic_class, service_level, pkey_index;
};

void fake_install(const struct fake_host *h);
fs_finder *fake_finder(void);
struct fake_counts fake_count(void);
void fake_lose_last(void);
void fake_outage(bool on);
void fake_limit_pairs(int most);

struct fake_context {
	struct fs_context context;
	struct fake_device *device;
	int pairs;
};

struct fake_cq {
	struct fs_cq cq;
	struct fs_comp_channel *channel;
	bool armed;
	int size, first, count;
	struct fs_wc ring[];
};

struct fake_srq {
	struct fs_srq srq;
	int size, first, count;
	struct fake_buffer {
		uint64_t id;
		struct fs_sge sge;
	} ring[];
};

struct fake_mr {
	struct fs_mr mr;
	struct fs_pd *pd;
	uint64_t addr, length;
	int access;
};

struct fake_request {
	struct fs_send_wr wr;
	struct fs_sge sge;
	uint8_t data[FS_MAX_INLINE];
	int64_t posted_at;
	bool done;
};

struct fake_qp {
	struct fs_qp qp;
	struct fs_pd *pd;
	struct fake_cq *cq;
	struct fake_srq *srq;
	struct fs_qp_attr attr;
	int depth;
	uint32_t events; // a bit for each kind that is due
	// Requests before "freed" have left the queue, and those before "head" have been carried out.
	uint64_t freed, head, tail;
	int64_t resend_at; // 0 unless the one at the head was lost
	int tries;
	bool listed;
	struct fake_qp *next_busy;
	struct fake_request ring[FAKE_DEPTH];
};

extern struct fake {
	pthread_mutex_t mutex;
	struct fake_host host;
	struct fake_counts counts;
	struct fake_qp *pairs[FAKE_PAIRS]; // by number, which is used again at once
	struct fake_mr *keys[FAKE_KEYS];   // by the high bits of a key
	int lose_last;
	int pair_limit; // for each opening of a device
	bool outage;
} fake;

static inline void fake_unlock(int *unused) { pthread_mutex_unlock(&fake.mutex); }
#define FAKE_LOCKED __attribute__((cleanup(fake_unlock), unused)) int locked = pthread_mutex_lock(&fake.mutex)

static inline struct fake_context *fake_context_of(struct fs_context *c) { return (struct fake_context *)c; }

// These are fabric.c's. The first three need the mutex.
void fake_start(void);
void fake_halt(struct fake_qp *qp);
void fake_forget(struct fake_qp *qp);
int fake_post_send(struct fs_qp *qp, struct fs_send_wr *wr, struct fs_send_wr **bad);
int fake_post_receive(struct fs_srq *srq, struct fs_recv_wr *wr, struct fs_recv_wr **bad);
int fake_poll(struct fs_cq *cq, int n, struct fs_wc *wc);
int fake_notify(struct fs_cq *cq, int solicited);
