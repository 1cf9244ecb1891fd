// The binary interface of libibverbs.so.1, as far as Farside uses it.
//
// fs_NAME stands for ibv_NAME, and FS_NAME for IBV_NAME. tests/verbs reads this file to check it
// against <infiniband/verbs.h>, so it keeps to one member a line, and to these marks:
// a member named skipN covers fields that are not used, "is PATH" gives a member's real name,
// and "prefix" marks a struct that the library allocates, of which only the start is declared.
#pragma once
#include <stddef.h>
#include <stdint.h>

enum {
	FS_TRANSPORT_IB = 0,
	FS_ATOMIC_NONE = 0,
	FS_PORT_ACTIVE = 4,
	FS_LINK_LAYER_ETHERNET = 2,
	FS_QPF_GRH_REQUIRED = 1,
	FS_GID_TYPE_ROCE_V2 = 2,

	FS_ACCESS_LOCAL_WRITE = 1,
	FS_ACCESS_REMOTE_WRITE = 2,
	FS_ACCESS_REMOTE_READ = 4,
	FS_ACCESS_REMOTE_ATOMIC = 8,

	FS_QPT_RC = 2,
	FS_QPS_INIT = 1,
	FS_QPS_RTR = 2,
	FS_QPS_RTS = 3,
	FS_QPS_ERR = 6,

	FS_QP_STATE = 1 << 0,
	FS_QP_ACCESS_FLAGS = 1 << 3,
	FS_QP_PKEY_INDEX = 1 << 4,
	FS_QP_PORT = 1 << 5,
	FS_QP_AV = 1 << 7,
	FS_QP_PATH_MTU = 1 << 8,
	FS_QP_TIMEOUT = 1 << 9,
	FS_QP_RETRY_CNT = 1 << 10,
	FS_QP_RNR_RETRY = 1 << 11,
	FS_QP_RQ_PSN = 1 << 12,
	FS_QP_MAX_QP_RD_ATOMIC = 1 << 13,
	FS_QP_MIN_RNR_TIMER = 1 << 15,
	FS_QP_SQ_PSN = 1 << 16,
	FS_QP_MAX_DEST_RD_ATOMIC = 1 << 17,
	FS_QP_DEST_QPN = 1 << 20,

	FS_WR_RDMA_WRITE = 0,
	FS_WR_SEND_WITH_IMM = 3,
	FS_WR_RDMA_READ = 4,
	FS_WR_ATOMIC_CMP_AND_SWP = 5,
	FS_WR_ATOMIC_FETCH_AND_ADD = 6,
	FS_SEND_SIGNALED = 2,
	FS_SEND_INLINE = 8,

	FS_WC_SUCCESS = 0,
	FS_WC_WR_FLUSH_ERR = 5,
	FS_WC_REM_ACCESS_ERR = 10,
	FS_WC_RETRY_EXC_ERR = 12,

	FS_EVENT_CQ_ERR = 0,
	FS_EVENT_QP_FATAL = 1,
	FS_EVENT_QP_REQ_ERR = 2,
	FS_EVENT_QP_ACCESS_ERR = 3,
	FS_EVENT_DEVICE_FATAL = 8,
	FS_EVENT_SRQ_ERR = 14,
	FS_EVENT_QP_LAST_WQE_REACHED = 16,
};

struct fs_device { // prefix
	void *skip1[2];
	int node_type;
	int transport_type;
	char name[64];
	char skip2[320];
	char ibdev_path[256];
};

struct fs_context { // prefix
	void *skip1[12];
	void *poll_cq;       // is ops.poll_cq
	void *req_notify_cq; // is ops.req_notify_cq
	void *skip2[7];
	void *post_srq_recv; // is ops.post_srq_recv
	void *skip3[4];
	void *post_send;     // is ops.post_send
	void *skip4[6];
	int cmd_fd;
	int async_fd;
};

struct fs_pd { // prefix
	struct fs_context *context;
};

struct fs_comp_channel { // prefix
	struct fs_context *context;
	int fd;
};

struct fs_cq { // prefix
	struct fs_context *context;
};

struct fs_srq { // prefix
	struct fs_context *context;
};

struct fs_qp { // prefix
	struct fs_context *context;
	void *skip1[5];
	uint32_t handle;
	uint32_t qp_num;
};

struct fs_mr { // prefix
	void *skip1[4];
	uint32_t handle;
	uint32_t lkey;
	uint32_t rkey;
};

struct fs_device_attr {
	uint64_t skip1[13];
	uint32_t hw_ver;
	int max_qp;
	int max_qp_wr;
	int skip2[4];
	int max_cqe;
	int skip3[2];
	int max_qp_rd_atom;
	int skip4[2];
	int max_qp_init_rd_atom;
	int skip5[1];
	int atomic_cap;
	int skip6[11];
	int max_srq;
	int max_srq_wr;
	int max_srq_sge;
	uint16_t max_pkeys;
	uint8_t local_ca_ack_delay;
	uint8_t phys_port_cnt;
};

struct fs_port_attr {
	int state;
	int max_mtu;
	int active_mtu;
	int gid_tbl_len;
	uint32_t port_cap_flags;
	uint32_t max_msg_sz;
	uint16_t skip1[4];
	uint16_t pkey_tbl_len;
	uint16_t lid;
	uint16_t sm_lid;
	uint8_t skip2[5];
	uint8_t active_width;
	uint8_t active_speed;
	uint8_t phys_state;
	uint8_t link_layer;
	uint8_t flags;
	uint16_t port_cap_flags2;
	uint32_t skip3[2]; // room for what later releases append
};

struct fs_gid_entry {
	_Alignas(8) uint8_t gid[16];
	uint32_t gid_index;
	uint32_t port_num;
	uint32_t gid_type;
	uint32_t ndev_ifindex;
};

struct fs_srq_init_attr {
	void *srq_context;
	uint32_t max_wr;    // is attr.max_wr
	uint32_t max_sge;   // is attr.max_sge
	uint32_t srq_limit; // is attr.srq_limit
};

struct fs_qp_init_attr {
	void *qp_context;
	struct fs_cq *send_cq;
	struct fs_cq *recv_cq;
	struct fs_srq *srq;
	uint32_t max_send_wr;     // is cap.max_send_wr
	uint32_t max_recv_wr;     // is cap.max_recv_wr
	uint32_t max_send_sge;    // is cap.max_send_sge
	uint32_t max_recv_sge;    // is cap.max_recv_sge
	uint32_t max_inline_data; // is cap.max_inline_data
	int qp_type;
	int sq_sig_all;
};

struct fs_ah_attr {
	_Alignas(8) uint8_t dgid[16]; // is grh.dgid
	uint32_t flow_label;          // is grh.flow_label
	uint8_t sgid_index;           // is grh.sgid_index
	uint8_t hop_limit;            // is grh.hop_limit
	uint8_t traffic_class;        // is grh.traffic_class
	uint8_t skip1[1];
	uint16_t dlid;
	uint8_t sl;
	uint8_t skip2[2];
	uint8_t is_global;
	uint8_t port_num;
};

struct fs_qp_attr {
	int qp_state;
	int cur_qp_state;
	int path_mtu;
	int skip1[2];
	uint32_t rq_psn;
	uint32_t sq_psn;
	uint32_t dest_qp_num;
	unsigned qp_access_flags;
	uint32_t skip2[5];
	struct fs_ah_attr ah_attr;
	struct fs_ah_attr alt_ah_attr;
	uint16_t pkey_index;
	uint8_t skip3[4];
	uint8_t max_rd_atomic;
	uint8_t max_dest_rd_atomic;
	uint8_t min_rnr_timer;
	uint8_t port_num;
	uint8_t timeout;
	uint8_t retry_cnt;
	uint8_t rnr_retry;
	uint8_t skip4[2];
	uint32_t rate_limit;
};

struct fs_sge {
	uint64_t addr;
	uint32_t length;
	uint32_t lkey;
};

struct fs_send_wr {
	uint64_t wr_id;
	struct fs_send_wr *next;
	struct fs_sge *sg_list;
	int num_sge;
	int opcode;
	unsigned send_flags;
	uint32_t imm_data;
	union {
		struct {
			uint64_t rdma_addr; // is wr.rdma.remote_addr
			uint32_t rdma_rkey; // is wr.rdma.rkey
		};
		struct {
			uint64_t atomic_addr; // is wr.atomic.remote_addr
			uint64_t compare_add; // is wr.atomic.compare_add
			uint64_t swap;        // is wr.atomic.swap
			uint32_t atomic_rkey; // is wr.atomic.rkey
		};
	};
	uint64_t skip1[7];
};

struct fs_recv_wr {
	uint64_t wr_id;
	struct fs_recv_wr *next;
	struct fs_sge *sg_list;
	int num_sge;
};

struct fs_wc {
	uint64_t wr_id;
	int status;
	int opcode;
	uint32_t vendor_err;
	uint32_t byte_len;
	uint32_t imm_data;
	uint32_t qp_num;
	uint32_t skip1[4];
};

struct fs_async_event {
	struct fs_qp *qp; // is element.qp
	int event_type;
};
