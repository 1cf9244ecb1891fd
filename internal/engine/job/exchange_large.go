package job

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/auth"
	"github.com/farside/farside/internal/bootstrap"
	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine/job/oob"
	"github.com/farside/farside/internal/sys"
)

// A largeExchange starts a job of more than fewRanks. A rank asks its launcher about log N others, and a host receives
// and keeps the directory once, however many ranks it has.
//
//  1. Through the launcher, each rank learns the addresses of rank 0 and of its neighbours in a [tree], and then their
//     public keys and ports. It listens on the network this early only if a neighbour is on another machine.
//  2. Each calls its parent. The addresses go up the tree, and rank 0 answers how far the job spans.
//  3. Each probes the network if that is needed, and its network address goes up. Rank 0 compiles the directory,
//     and tells each rank its source.
//  4. Each calls its source, which sends the directory to another host, and a descriptor of it within its own.
//  5. Two empty rounds follow. After the first, every rank has the directory and stops serving it. After the second,
//     all have stopped, so whoever then calls a listener finds the out-of-band channel there.
//
// After that no rank depends on the launcher, or on a third rank, to reach another.
type largeExchange struct {
	*tree
	job     *Job
	cancel  context.CancelCauseFunc
	network networkAddress
	frozen  *os.File // the directory, at the first rank of a host
}

// A hello is what neighbours need to connect. A rank that cannot gives the reason instead.
type hello struct {
	Failed bool
	Body   [255]byte // a contact, or the text
}

func (j *Job) exchangeLarge(failure error) (err error) {
	x := &largeExchange{tree: newTree(j.rank, j.size), job: j}
	x.ctx, x.cancel = context.WithCancelCause(j.ctx)
	defer x.close()
	contacts, failure, err := x.meetNeighbours(failure)
	if err != nil {
		return err
	}
	x.watchLauncher()
	// Every rank is running by now, so only an outage or a stopped process can take this long.
	if outage := config.PeerTimeout.Get(j.Settings); outage > 0 {
		limit := config.StartTimeout.Get(j.Settings)
		late := fmt.Errorf("it did not answer within %v (start_timeout), and an outage of %v (peer_timeout)", limit, outage)
		defer sys.AfterRunning(x.ctx, max(limit, limit+auth.LongestStall(outage)), func() { x.cancel(late) })()
	}
	x.connect(contacts)

	var addresses []address // at rank 0
	answer, err := x.round(Encode(j.own), failure, func(blocks [][]byte) (_ [][]byte, err error) {
		if addresses, err = decodeAll[address](bytes.Join(blocks, nil), j.size); err != nil {
			return nil, err
		}
		return slices.Repeat([][]byte{Encode(spanOf(addresses))}, j.size), checkJobWide(addresses)
	})
	if err != nil {
		return err
	}
	span, failure := Decode[span](answer)
	var drivers []byte
	if x.network.Abilities = j.probed(); failure == nil && j.needsNetwork(span) {
		drivers, failure = j.joinNetwork(&x.network, span)
	}
	var block []byte // at rank 0
	answer, err = x.round(append(Encode(x.network), drivers...), failure, func(blocks [][]byte) (sources [][]byte, err error) {
		block, sources, err = compileLarge(addresses, blocks)
		return sources, err
	})
	if err != nil {
		return err
	}
	return x.spread(block, answer)
}

// meetNeighbours is step 1. It returns this rank's failure, which may be a new one, apart from an error of the launcher.
func (x *largeExchange) meetNeighbours(failure error) (contacts map[int]contact, _, err error) {
	j, wanted := x.job, []int{0}
	for _, e := range x.edges() {
		wanted = append(wanted, e.rank)
	}
	wanted = slices.Compact(wanted)
	addresses := map[int]address{}
	var otherVersion error // the group may show more ranks than were asked for, and one of another version will go no further
	err = pick(j.Group, j.own, wanted, func(rank int, block []byte) (err error) {
		if slices.Contains(wanted, rank) {
			addresses[rank], err = Decode[address](block)
		}
		if version, _, _ := cut[uint16](block[:2]); version != Version && otherVersion == nil {
			otherVersion = versionError(j.rank, Version, rank, version)
		}
		return err
	})
	if err = cmp.Or(err, otherVersion); err != nil {
		return nil, nil, err
	}
	j.secret = addresses[0].Secret

	var unreachable error
	if j.keys, unreachable = auth.NewKeyPair(); len(j.listeners) == 0 {
		unreachable = failure
	}
	if unreachable == nil {
		x.network.PublicKey = j.keys.Public()
		if slices.ContainsFunc(x.edges(), func(e *edge) bool { return addresses[e.rank].Machine != j.own.Machine }) {
			unreachable = j.listenOnNetwork(&x.network, span{})
		}
	}
	failure = cmp.Or(failure, unreachable)
	mine, n := hello{Failed: unreachable != nil}, &x.network
	if mine.Failed {
		copy(mine.Body[:], failure.Error())
	} else {
		copy(mine.Body[:], Encode(contact{int32(j.rank), false, n.IPCount, n.Port, j.own.Name, n.IPs, n.PublicKey}))
	}
	hellos := map[int]hello{}
	err = pick(j.Group, mine, wanted, func(rank int, block []byte) (err error) {
		if slices.Contains(wanted, rank) {
			hellos[rank], err = Decode[hello](block)
		}
		return err
	})
	contacts = map[int]contact{}
	for _, e := range x.edges() {
		switch theirs := hellos[e.rank]; {
		case mine.Failed:
			e.err = failure
		case theirs.Failed:
			e.err = fmt.Errorf("rank %d: %s", e.rank, bytes.TrimRight(theirs.Body[:], "\x00"))
		default:
			c, _, _ := cut[contact](theirs.Body[:])
			c.Rank, c.Local = int32(e.rank), addresses[e.rank].Machine == j.own.Machine
			contacts[e.rank] = c
		}
	}
	return contacts, failure, err
}

func pick[T comparable](g bootstrap.Group, mine T, ranks []int, take func(rank int, block []byte) error) error {
	blocks, err := bootstrap.Pick(g, Encode(mine), ranks)
	if err != nil {
		return fmt.Errorf("exchanging addresses: %w", err)
	}
	for rank, block := range blocks {
		err = cmp.Or(err, take(rank, block))
	}
	return err
}

// watchLauncher ends the exchange if the job fails, as it does when a rank dies that another waits for.
func (x *largeExchange) watchLauncher() {
	if group, ok := x.job.Group.(bootstrap.Failing); ok {
		go func() {
			select {
			case <-group.Failed():
				x.cancel(x.job.groupFailure().Cause)
			case <-x.ctx.Done():
			}
		}()
	}
}

// connect makes the edges that have a contact, or gives them an error.
func (x *largeExchange) connect(contacts map[int]contact) {
	children := maps.Clone(contacts)
	if x.parent != nil {
		delete(children, x.parent.rank)
	}
	calls := make(chan *auth.Conn, len(children))
	stop := x.serve(func(rank int) ([]byte, error) {
		if c, ok := children[rank]; ok {
			return x.job.keyFor(rank, c.PublicKey)
		}
		return nil, auth.ErrStranger
	}, func(c *auth.Conn) {
		select {
		case calls <- c:
		default:
			_ = c.Close()
		}
	})
	defer stop()
	if e := x.parent; e != nil && e.err == nil {
		e.conn, e.err = x.call(contacts[e.rank])
	}
	for _, e := range x.children {
		for e.conn == nil && e.err == nil {
			select {
			case c := <-calls:
				x.children[slices.IndexFunc(x.children, func(e *edge) bool { return e.rank == c.From })].conn = x.adopt(c.Conn)
			case <-x.ctx.Done():
				e.err = x.broken(e.rank, nil)
			}
		}
	}
}

// adopt has a connection closed when the exchange ends, for whatever reason.
func (x *largeExchange) adopt(conn net.Conn) net.Conn {
	context.AfterFunc(x.ctx, func() { _ = conn.Close() })
	return conn
}

func (x *largeExchange) call(to contact) (net.Conn, error) {
	j, rank := x.job, int(to.Rank)
	key, err := j.keyFor(rank, to.PublicKey)
	if err != nil {
		return nil, err
	}
	dialer := auth.Dialer{
		Hello: auth.Hello{From: j.rank, To: rank}, Key: key, PeerTimeout: config.PeerTimeout.Get(j.Settings), Connect: j.Network.Dial, Log: j.log,
	}
	c, err := dialer.Dial(x.ctx, to.address().Candidates(false))
	if err != nil {
		return nil, x.broken(rank, err)
	}
	return x.adopt(c.Conn), nil
}

// serve answers on the rank's listeners until stop, which leaves them open.
func (x *largeExchange) serve(key func(rank int) ([]byte, error), admit func(*auth.Conn)) (stop func()) {
	j := x.job
	server := auth.NewServer(auth.ServerConfig{
		Rank: j.rank, Size: j.size, Key: key, PeerTimeout: config.PeerTimeout.Get(j.Settings), Admit: admit, Failed: x.cancel, Log: j.log,
	})
	for _, listener := range j.listeners {
		server.Serve(borrowed{listener})
	}
	return sync.OnceFunc(func() {
		setDeadlines := func(t time.Time) {
			for _, listener := range j.listeners {
				_ = listener.SetDeadline(t)
			}
		}
		setDeadlines(time.Unix(1, 0))
		server.Stop()
		server.Wait()
		setDeadlines(time.Time{})
	})
}

// borrowed is a listener that seems closed while its deadline has passed.
type borrowed struct{ oob.Listener }

func (b borrowed) Accept() (net.Conn, error) {
	conn, err := b.Listener.Accept()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = net.ErrClosed
	}
	return conn, err
}

// compileLarge is rank 0's part of step 3.
func compileLarge(addresses []address, blocks [][]byte) (block []byte, sources [][]byte, err error) {
	block = compile(len(blocks), func(rank int) listing {
		n, drivers, ok := cut[networkAddress](blocks[rank])
		if !ok {
			err = errDirectory
		}
		return listing{&addresses[rank], &n, drivers}
	})
	d, malformed := openDirectory(block, len(blocks))
	for rank, source := range d.sources() {
		sources = append(sources, Encode(d.contact(source, rank)))
	}
	return block, sources, cmp.Or(err, malformed)
}

// spread is steps 4 and 5. Only rank 0 comes with the block.
func (x *largeExchange) spread(block, source []byte) error {
	j := x.job
	if err := x.obtain(block, source); err != nil {
		j.closeListeners() // or the ranks that this one should serve would wait for it, and it for them
		return x.agree(err)
	}
	stop := x.serve(j.key, x.give)
	defer stop()
	if err := x.agree(nil); err != nil {
		x.cancel(err) // which ends whatever give is sending
		return err
	}
	stop()
	return x.agree(nil)
}

// obtain maps the directory.
func (x *largeExchange) obtain(block, source []byte) error {
	from, err := Decode[contact](source)
	if err != nil {
		return err
	}
	if x.rank != 0 {
		conn, err := x.call(from)
		if err != nil {
			return err
		}
		defer conn.Close()
		if local, ok := conn.(oob.LocalConn); ok && from.Local {
			return x.receiveDescriptor(local, int(from.Rank))
		}
		blocks, err := readFrame(conn, 1)
		if err != nil {
			return x.broken(int(from.Rank), err)
		}
		block = blocks[0]
	}
	if x.frozen, err = freeze(block); err != nil {
		return err
	}
	return x.mapDirectory(int(x.frozen.Fd()))
}

func (x *largeExchange) receiveDescriptor(conn oob.LocalConn, from int) error {
	control := make([]byte, unix.CmsgSpace(4))
	_, n, flags, _, err := conn.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return x.broken(from, err)
	}
	fd, err := sys.ParseFD(control[:n], flags)
	if fd < 0 {
		return x.broken(from, cmp.Or(err, io.EOF))
	}
	defer func() { _ = unix.Close(fd) }()
	return x.mapDirectory(fd)
}

func (x *largeExchange) mapDirectory(fd int) (err error) {
	j := x.job
	if j.mapped, err = mapFrozen(fd); err != nil {
		return err
	}
	return j.setDirectory(j.mapped)
}

// give is the other end of obtain. The caller reports whatever goes wrong.
func (x *largeExchange) give(c *auth.Conn) {
	defer c.Close()
	defer context.AfterFunc(x.ctx, func() { _ = c.Close() })()
	if local, ok := c.Conn.(oob.LocalConn); ok && x.job.SameHost(c.From) && x.frozen != nil {
		_, _, _ = local.WriteMsgUnix([]byte{0}, unix.UnixRights(int(x.frozen.Fd())), nil)
	} else {
		_, _ = c.Write(encodeFrame([][]byte{x.job.directory.block}, nil))
	}
}

func (x *largeExchange) close() {
	x.cancel(nil)
	for _, e := range x.edges() {
		if e.conn != nil {
			_ = e.conn.Close()
		}
	}
	if x.frozen != nil {
		_ = x.frozen.Close()
	}
}
