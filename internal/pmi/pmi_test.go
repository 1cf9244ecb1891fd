package pmi

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// notes is an Owner that writes down what it is told.
type notes []string

func (*notes) Joined(int, *Policy) {}
func (n *notes) Aborted(rank, status int, cause string, _ time.Time) {
	*n = append(*n, fmt.Sprintf("%d: rank %d %s", status, rank, cause))
}
func (n *notes) Accused(_, rank int, cause string, at time.Time) { n.Aborted(rank, 1, cause, at) }
func (n *notes) Stranded(rank int, cause string)                 { n.Aborted(rank, 1, cause, time.Time{}) }

func newTestServer(size int, send func(int, []byte)) (*Server, *notes) {
	told := new(notes)
	return NewServer(Job{Name: "job", Hosts: make([]int, size), Programs: make([]int, size), Send: send, Owner: told}), told
}

// serve runs f for each rank against one server, and returns how many requests each made.
func serve(t *testing.T, size int, f func(rank int, conn net.Conn)) (requests []int) {
	var mu sync.Mutex
	var running sync.WaitGroup
	queues, requests := make([]*SendQueue, size), make([]int, size)
	s, _ := newTestServer(size, func(to int, line []byte) {
		for rank, queue := range queues {
			if to == rank || to == Everyone {
				queue.Put(line)
			}
		}
	})
	mu.Lock()
	for rank := range size {
		ours, theirs := net.Pipe()
		queues[rank] = NewSendQueue(ours)
		running.Go(func() { defer theirs.Close(); f(rank, theirs) })
		running.Go(func() {
			lines := NewLineReader(ours, MaxRequest)
			for line, err := lines.Next(); err == nil; line, err = lines.Next() {
				mu.Lock()
				requests[rank]++
				assert.NoError(t, s.Handle(rank, line))
				mu.Unlock()
			}
		})
	}
	mu.Unlock()
	running.Wait()
	return requests
}

func TestPlainAllgatherTakesARoundTripPerChunkNotPerPeer(t *testing.T) {
	const size = 96
	want := make([]byte, size*8)
	for i := range want {
		want[i] = byte(i / 8)
	}
	requests := serve(t, size, func(rank int, conn net.Conn) {
		c, err := Dial(conn, rank, size)
		assert.NoError(t, err)
		all := make([]byte, len(want))
		assert.NoError(t, c.Allgather(all, want[rank*8:][:8]))
		assert.Equal(t, want, all)
	})
	const greeting, put, barriers, gets = 3, 1, 2, 3
	require.Equal(t, greeting+put+barriers+gets, requests[size-1])
}

type nopListener struct{}

func (nopListener) Report() []byte       { return nil }
func (nopListener) JobFailed(int, error) {}

func TestPickingTakesNoRequestForTheOtherRanks(t *testing.T) {
	const size = 20
	for plain, want := range map[bool]int{true: 3 + 2 + 2, false: 2} { // to start, to publish, and for each pick; or to join and to pick
		requests := serve(t, size, func(rank int, conn net.Conn) {
			got, of := make([]byte, 2), []int{size - 1 - rank, 0}
			if plain {
				c, err := Dial(conn, rank, size)
				assert.NoError(t, err)
				assert.NoError(t, c.Pick(got, []byte{byte(rank)}, of))
			} else {
				c := NewExtendedClient(conn, size)
				assert.NoError(t, c.Join(Policy{}, deafListener{}))
				assert.NoError(t, c.Pick(got, []byte{byte(rank)}, of, 0))
			}
			assert.Equal(t, []byte{byte(of[0]), 0}, got)
		})
		for _, n := range requests {
			assert.Equal(t, want, n)
		}
	}
}

type deafListener struct{}

func (deafListener) Report() []byte       { return nil }
func (deafListener) JobFailed(int, error) {}

func TestPickingFromALauncherThatSendsAll(t *testing.T) {
	got := make([]byte, 2)
	assert.NoError(t, NewExtendedClient(nil, 3).unpack(got, 1, []int{2, 0}, command(cmdGathered).withBytes("value", []byte{5, 6, 7})))
	assert.Equal(t, []byte{7, 5}, got)
}

func TestBlocksOfUnequalLengthFailOnEveryRank(t *testing.T) {
	serve(t, 2, func(rank int, conn net.Conn) {
		l := NewExtendedClient(conn, 2)
		assert.NoError(t, l.Join(Policy{}, nopListener{}))
		assert.EqualError(t, l.Allgather(make([]byte, 2+2*rank), make([]byte, 1+rank), 0), "allgather: rank 0 gave 1 bytes and rank 1 gave 2")
		assert.NoError(t, l.Allgather(make([]byte, 2), []byte{1}, 0))
		assert.NoError(t, l.Leave())
	})
}

func TestConversationWithMPICH(t *testing.T) {
	var answer string
	s, told := newTestServer(1, func(_ int, line []byte) { answer = string(line) })
	for _, step := range [][2]string{
		{"cmd=init pmi_version=2 pmi_subversion=0", "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=-1"},
		{"cmd=init pmi_version=1 pmi_subversion=1", "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0"},
		{"cmd=get kvsname=job key=PMI_process_mapping", "cmd=get_result rc=0 msg=success value=(vector,(0,1,1))"},
		{"cmd=get kvsname=job key=k", "cmd=get_result rc=-1 msg=key_not_found"},
		{"cmd=put kvsname=job key=k value=a=b", "cmd=put_result rc=0 msg=success"},
		{"cmd=barrier_in", "cmd=barrier_out"},
		{"cmd=get kvsname=job key=k", "cmd=get_result rc=0 msg=success value=a=b"},
		{"cmd=lookup_name service=x", "cmd=lookup_result rc=-1 msg=not_supported"},
	} {
		require.NoError(t, s.Handle(0, []byte(step[0]+"\n")))
		require.Equal(t, step[1]+"\n", answer)
	}
	require.NoError(t, s.Handle(0, []byte("cmd=abort exitcode=-1\n")))
	require.Equal(t, notes{"255: rank 0 ended the job with status -1"}, *told)
	require.ErrorIs(t, s.Handle(0, []byte("mcmd=spawn\n")), ErrProtocol)
	require.ErrorContains(t, s.Handle(0, []byte("cmd=farside_join version=99 timeout=0\n")), "build both from one release")
}

func TestNobodyIsLateForAJobThatHasFailed(t *testing.T) {
	s, told := newTestServer(1, func(int, []byte) {})
	s.Fail(1, "cancelled")
	require.NoError(t, s.Handle(0, []byte("cmd=farside_allgather value=\n")))
	require.NoError(t, s.Handle(0, []byte("cmd=farside_late waited=1\n")))
	require.Empty(t, *told)
}

func TestProcessMapping(t *testing.T) {
	require.Equal(t, "(vector,(0,2,2),(2,1,1))", processMapping([]int{0, 0, 1, 1, 2}))
	require.Equal(t, "(vector,(0,2,1),(0,1,1))", processMapping([]int{0, 1, 0}))
}

func TestLinesAreBounded(t *testing.T) {
	lines := NewLineReader(iotest.OneByteReader(strings.NewReader("a\n"+strings.Repeat("b", 100))), 50)
	line, err := lines.Next()
	require.NoError(t, err)
	require.Equal(t, "a\n", string(line))
	_, err = lines.Next()
	require.ErrorIs(t, err, ErrProtocol)
}

// FuzzServer deals lines to two ranks in turn. Whatever the server sends must be one well-formed line.
func FuzzServer(f *testing.F) {
	f.Add("cmd=init pmi_version=1\ncmd=put key=a value=b\ncmd=barrier_in\ncmd=barrier_in\ncmd=get key=a\ncmd=finalize\n")
	f.Add("cmd=farside_join version=1 timeout=0\ncmd=farside_allgather value=AA\ncmd=farside_late waited=1\ncmd=farside_late waited=1\n")
	f.Add("cmd=farside_lost rank=7 cause=AA at=1\ncmd=farside_abort status=3 at=1\ncmd=farside_report id=1\ncmd=farside_leave\n")
	f.Fuzz(func(t *testing.T, input string) {
		s, _ := newTestServer(2, func(_ int, line []byte) {
			m, err := parse(line)
			require.NoError(t, err)
			require.Equal(t, line, m.line())
		})
		rank := 0
		for line := range strings.Lines(input) {
			_ = s.Handle(rank, []byte(line))
			rank = 1 - rank
		}
		s.Gone(1, "exited")
	})
}

// FuzzClient answers a client with anything. It must return, and succeed only with a greeting.
func FuzzClient(f *testing.F) {
	f.Add("cmd=response_to_init\ncmd=maxes vallen_max=9\ncmd=my_kvsname kvsname=k\ncmd=put_result\ncmd=barrier_out\ncmd=barrier_out\n" +
		"cmd=get_result rc=0 msg=all is well value=AAA.\n")
	f.Fuzz(func(t *testing.T, answers string) {
		c, err := Dial(struct {
			io.Reader
			io.Writer
		}{strings.NewReader(answers), new(bytes.Buffer)}, 1, 2)
		if err == nil {
			require.Contains(t, answers, "cmd=response_to_init")
			_ = c.Allgather(make([]byte, 2), []byte{1})
		}
	})
}
