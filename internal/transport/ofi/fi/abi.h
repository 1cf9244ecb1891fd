// The binary interface of libfabric.so.1, as far as Farside uses it.
//
// fs_NAME stands for NAME, and FS_NAME for FI_NAME. tests/ofi reads this file to check it against
// the headers in <rdma/>, so it keeps to one member a line, and to these marks: a member named skipN
// covers fields that are not used, "prefix" marks a struct that the library allocates, of which only
// the start is declared, and "padded" one that we allocate, with room for later releases to grow it.
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/uio.h>

#define FS_MSG (1ULL << 1)
#define FS_RMA (1ULL << 2)
#define FS_READ (1ULL << 8)
#define FS_WRITE (1ULL << 9)
#define FS_RECV (1ULL << 10)
#define FS_SEND (1ULL << 11)
#define FS_REMOTE_READ (1ULL << 12)
#define FS_REMOTE_WRITE (1ULL << 13)
#define FS_COMPLETION (1ULL << 24)
#define FS_DELIVERY_COMPLETE (1ULL << 28)
#define FS_LOCAL_COMM (1ULL << 51)
#define FS_REMOTE_COMM (1ULL << 52)

#define FS_CONTEXT (1ULL << 59)
#define FS_CONTEXT2 (1ULL << 52)

#define FS_MR_LOCAL (1 << 2)
#define FS_MR_VIRT_ADDR (1 << 4)
#define FS_MR_ALLOCATED (1 << 5)
#define FS_MR_PROV_KEY (1 << 6)
#define FS_MR_ENDPOINT (1 << 9)

#define FS_ADDR_UNSPEC (~0ULL)

#define FS_EP_RDM 3
#define FS_AV_TABLE 2
#define FS_THREAD_DOMAIN 3
#define FS_PROGRESS_MANUAL 2
#define FS_RM_ENABLED 2
#define FS_SOCKADDR 1
#define FS_SOCKADDR_IN6 3
#define FS_ADDR_STR 9
#define FS_CQ_FORMAT_MSG 2
#define FS_WAIT_NONE 0
#define FS_WAIT_FD 3
#define FS_GETWAIT 5
#define FS_ENABLE 6

#define FS_EAVAIL 259
#define FS_ENOKEY 266

struct fs_fid;
struct fs_fid_av;
struct fs_fid_cq;
struct fs_fid_domain;
struct fs_fid_ep;
struct fs_fid_fabric;

struct fs_fi_context2 {
	void *internal[8];
};

struct fs_fi_tx_attr { // prefix
	uint64_t skip1[2];
	uint64_t op_flags;
	uint64_t skip2[2];
	size_t inject_size;
	size_t size;
};

struct fs_fi_rx_attr { // prefix
	uint64_t skip1[6];
	size_t size;
};

struct fs_fi_ep_attr { // prefix
	int type;
	uint32_t skip1[2];
	size_t max_msg_size;
};

struct fs_fi_domain_attr { // prefix
	void *skip1;
	char *name;
	int threading;
	int skip2;
	int data_progress;
	int resource_mgmt;
	int av_type;
	int mr_mode;
	size_t mr_key_size;
};

struct fs_fi_fabric_attr { // prefix
	void *skip1;
	char *name;
	char *prov_name;
};

struct fs_fi_info { // prefix
	struct fs_fi_info *next;
	uint64_t caps;
	uint64_t mode;
	uint32_t addr_format;
	size_t src_addrlen;
	size_t skip1;
	void *src_addr;
	void *skip2[2];
	struct fs_fi_tx_attr *tx_attr;
	struct fs_fi_rx_attr *rx_attr;
	struct fs_fi_ep_attr *ep_attr;
	struct fs_fi_domain_attr *domain_attr;
	struct fs_fi_fabric_attr *fabric_attr;
};

struct fs_fi_av_attr { // padded
	int type;
	uint64_t skip1[13];
};

struct fs_fi_cq_attr { // padded
	size_t size;
	uint64_t skip1;
	int format;
	int wait_obj;
	uint64_t skip2[11];
};

struct fs_fi_cq_msg_entry {
	void *op_context;
	uint64_t flags;
	size_t len;
};

struct fs_fi_cq_err_entry { // padded
	void *op_context;
	uint64_t skip1[6];
	int err;
	int prov_errno;
	void *err_data;
	uint64_t skip2[7];
};

struct fs_fi_msg {
	const struct iovec *msg_iov;
	void **desc;
	size_t iov_count;
	uint64_t addr;
	void *context;
	uint64_t data;
};

struct fs_fi_rma_iov {
	uint64_t addr;
	size_t len;
	uint64_t key;
};

struct fs_fi_msg_rma {
	const struct iovec *msg_iov;
	void **desc;
	size_t iov_count;
	uint64_t addr;
	const struct fs_fi_rma_iov *rma_iov;
	size_t rma_iov_count;
	void *context;
	uint64_t data;
};

// Few functions are exported. The real headers reach the rest through these tables, as shim.c does.

struct fs_fi_ops { // prefix
	size_t size;
	int (*close)(struct fs_fid *);
	int (*bind)(struct fs_fid *, struct fs_fid *, uint64_t);
	int (*control)(struct fs_fid *, int, void *);
};

struct fs_fid {
	size_t fclass;
	void *context;
	struct fs_fi_ops *ops;
};

struct fs_fid_mr { // prefix
	struct fs_fid fid;
	void *mem_desc;
	uint64_t key;
};

struct fs_fi_ops_fabric { // prefix
	size_t size;
	int (*domain)(struct fs_fid_fabric *, struct fs_fi_info *, struct fs_fid_domain **, void *);
	void *skip1[3];
	int (*trywait)(struct fs_fid_fabric *, struct fs_fid **, int);
};

struct fs_fi_ops_domain { // prefix
	size_t size;
	int (*av_open)(struct fs_fid_domain *, struct fs_fi_av_attr *, struct fs_fid_av **, void *);
	int (*cq_open)(struct fs_fid_domain *, struct fs_fi_cq_attr *, struct fs_fid_cq **, void *);
	int (*endpoint)(struct fs_fid_domain *, struct fs_fi_info *, struct fs_fid_ep **, void *);
};

struct fs_fi_ops_mr { // prefix
	size_t size;
	int (*reg)(struct fs_fid *, const void *, size_t, uint64_t, uint64_t, uint64_t, uint64_t, struct fs_fid_mr **, void *);
};

struct fs_fi_ops_av { // prefix
	size_t size;
	int (*insert)(struct fs_fid_av *, const void *, size_t, uint64_t *, uint64_t, void *);
};

struct fs_fi_ops_cq { // prefix
	size_t size;
	ssize_t (*read)(struct fs_fid_cq *, void *, size_t);
	void *skip1;
	ssize_t (*readerr)(struct fs_fid_cq *, struct fs_fi_cq_err_entry *, uint64_t);
	void *skip2[3];
	const char *(*strerror)(struct fs_fid_cq *, int, const void *, char *, size_t);
};

struct fs_fi_ops_cm { // prefix
	size_t size;
	void *skip1;
	int (*getname)(struct fs_fid *, void *, size_t *);
};

struct fs_fi_ops_msg { // prefix
	size_t size;
	ssize_t (*recv)(struct fs_fid_ep *, void *, size_t, void *, uint64_t, void *);
	void *skip1[4];
	ssize_t (*sendmsg)(struct fs_fid_ep *, const struct fs_fi_msg *, uint64_t);
	ssize_t (*inject)(struct fs_fid_ep *, const void *, size_t, uint64_t);
};

struct fs_fi_ops_rma { // prefix
	size_t size;
	void *skip1[2];
	ssize_t (*readmsg)(struct fs_fid_ep *, const struct fs_fi_msg_rma *, uint64_t);
	void *skip2[2];
	ssize_t (*writemsg)(struct fs_fid_ep *, const struct fs_fi_msg_rma *, uint64_t);
};

struct fs_fid_fabric { // prefix
	struct fs_fid fid;
	struct fs_fi_ops_fabric *ops;
};

struct fs_fid_domain { // prefix
	struct fs_fid fid;
	struct fs_fi_ops_domain *ops;
	struct fs_fi_ops_mr *mr;
};

struct fs_fid_av { // prefix
	struct fs_fid fid;
	struct fs_fi_ops_av *ops;
};

struct fs_fid_cq { // prefix
	struct fs_fid fid;
	struct fs_fi_ops_cq *ops;
};

struct fs_fid_ep { // prefix
	struct fs_fid fid;
	void *skip1;
	struct fs_fi_ops_cm *cm;
	struct fs_fi_ops_msg *msg;
	struct fs_fi_ops_rma *rma;
};
