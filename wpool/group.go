package wpool

import "github.com/farside/farside/internal/bootstrap"

// Group is what an MPI binding supplies. It is called only during [Open], on the caller's goroutine.
type Group interface {
	// Rank returns this process's number, from 0 to Size()-1.
	Rank() int
	// Size returns the number of ranks, the same on all.
	Size() int
	// Allgather is collective. It fills dst with every rank's src, which are of one length, in rank order.
	Allgather(dst, src []byte) error
}

// GroupFromBroadcast builds a Group for a binding that has no allgather. broadcast is collective,
// and copies the root's buf into everyone's. An exchange takes one broadcast for each rank.
func GroupFromBroadcast(rank, size int, broadcast func(buf []byte, root int) error) Group {
	return &broadcastGroup{rank, size, broadcast}
}

type broadcastGroup struct {
	rank, size int
	broadcast  func(buf []byte, root int) error
}

func (g *broadcastGroup) Rank() int { return g.rank }
func (g *broadcastGroup) Size() int { return g.size }

func (g *broadcastGroup) Allgather(dst, src []byte) error {
	if err := bootstrap.CheckAllgather(dst, src, g.size); err != nil {
		return err
	}
	copy(dst[g.rank*len(src):], src)
	for root := range g.size {
		if err := g.broadcast(dst[root*len(src):][:len(src)], root); err != nil {
			return err
		}
	}
	return nil
}
