package ibv

// #include "shim.h"
import "C"

// A QP is the queue pair at one end of a reliable connection.
type QP struct {
	qp     *C.struct_fs_qp
	Number uint32
	Inline int // the most bytes that an Inline request may hold
}

// NewQP makes a queue pair whose send queue holds depth requests.
func (d *Domain) NewQP(cq CQ, srq SRQ, depth int) (QP, error) {
	// No query tells how much a device takes inline: it refuses what is too much.
	for inline := MaxInline; ; inline -= MaxInline / 4 {
		attr := C.struct_fs_qp_init_attr{
			send_cq: cq.cq, recv_cq: cq.cq, srq: srq.srq, qp_type: C.FS_QPT_RC,
			max_send_wr: C.uint32_t(depth), max_send_sge: 1, max_inline_data: C.uint32_t(inline),
		}
		qp, err := C.fs_create_qp(d.pd, &attr) //nolint:gocritic // it reads what cgo makes of the call
		if qp != nil {
			return QP{qp, uint32(qp.qp_num), inline}, nil
		}
		if inline == 0 {
			return QP{}, failed("create_qp", err)
		}
	}
}

// A Class says which of a fabric's queues and partitions packets travel in.
type Class struct {
	TrafficClass, ServiceLevel uint8
	PKeyIndex                  uint16
}

// A Path is all that a queue pair must know to talk to its peer.
type Path struct {
	Class
	Port   int
	MTU    uint8
	Access Access // what the peer may ask for

	LID         uint16
	Global      bool // packets carry a global route header, made from the next three
	GID         [16]byte
	SourceIndex int
	FlowLabel   uint32

	PeerQP            uint32
	SendPSN, PeerPSN  uint32 // each side's first packet number, of 24 bits
	ReadsIn, ReadsOut uint8
	Timeout           uint8 // a try lasts 4.096 µs << Timeout
}

// Tries is how often a packet is sent before the peer counts as gone. Verbs allows one more,
// but Soft-RoCE takes that to mean for ever.
const Tries = 7

const (
	hopLimit   = 64
	rnrForever = 7
	rnrTimer   = 12 // the code for 0.64 ms
)

// Connect takes a new queue pair through the three steps that make it ready to send.
func (q QP) Connect(p Path) error {
	attr := C.struct_fs_qp_attr{
		port_num: C.uint8_t(p.Port), qp_access_flags: C.uint(p.Access), pkey_index: C.uint16_t(p.PKeyIndex),

		ah_attr: p.address(), path_mtu: C.int(p.MTU), dest_qp_num: C.uint32_t(p.PeerQP), rq_psn: C.uint32_t(p.PeerPSN),
		max_dest_rd_atomic: C.uint8_t(p.ReadsIn), min_rnr_timer: rnrTimer,

		sq_psn: C.uint32_t(p.SendPSN), max_rd_atomic: C.uint8_t(p.ReadsOut),
		timeout: C.uint8_t(p.Timeout), retry_cnt: Tries - 1, rnr_retry: rnrForever,
	}
	for _, step := range [...]struct{ state, mask C.int }{
		{C.FS_QPS_INIT, C.FS_QP_PKEY_INDEX | C.FS_QP_PORT | C.FS_QP_ACCESS_FLAGS},
		{C.FS_QPS_RTR, C.FS_QP_AV | C.FS_QP_PATH_MTU | C.FS_QP_DEST_QPN | C.FS_QP_RQ_PSN |
			C.FS_QP_MAX_DEST_RD_ATOMIC | C.FS_QP_MIN_RNR_TIMER},
		{C.FS_QPS_RTS, C.FS_QP_SQ_PSN | C.FS_QP_MAX_QP_RD_ATOMIC | C.FS_QP_TIMEOUT | C.FS_QP_RETRY_CNT | C.FS_QP_RNR_RETRY},
	} {
		attr.qp_state = step.state
		if err := check("modify_qp", C.fs_modify_qp(q.qp, &attr, C.FS_QP_STATE|step.mask)); err != nil {
			return err
		}
	}
	return nil
}

func (p Path) address() C.struct_fs_ah_attr {
	a := C.struct_fs_ah_attr{dlid: C.uint16_t(p.LID), port_num: C.uint8_t(p.Port), sl: C.uint8_t(p.ServiceLevel)}
	if p.Global {
		a.is_global, a.hop_limit, a.traffic_class = 1, hopLimit, C.uint8_t(p.TrafficClass)
		a.sgid_index, a.flow_label = C.uint8_t(p.SourceIndex), C.uint32_t(p.FlowLabel)
		for i, b := range p.GID {
			a.dgid[i] = C.uint8_t(b)
		}
	}
	return a
}

// Halt puts the queue pair in the error state, where every request ends as Flushed.
func (q QP) Halt() error {
	return check("modify_qp", C.fs_modify_qp(q.qp, &C.struct_fs_qp_attr{qp_state: C.FS_QPS_ERR}, C.FS_QP_STATE))
}

// Close destroys the queue pair.
func (q QP) Close() error { return check("destroy_qp", C.fs_destroy_qp(q.qp)) }
