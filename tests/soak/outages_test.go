package soak

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// After an outage of this length TCP stalls until about 13 s, which is more than the timeout and all its allowances.
const (
	outageTimeout = "PEER_TIMEOUT=8s"
	outageLength  = 7 * time.Second
)

var outages = map[string]func(network) disturbance{
	"the link is down":    func(n network) disturbance { return n[1].linkDown },
	"packets are dropped": func(n network) disturbance { return n.dropPackets },
}

// during begins the steps under a disturbance that lasts so long.
func (j *steppedJob) during(d disturbance, length time.Duration, steps ...string) {
	// A busy machine stretches it, perhaps past the timeout.
	defer func(began time.Time) { j.t.Logf("a disturbance of %v lasted up to %v", length, time.Since(began)) }(time.Now())
	defer d()()
	j.begin(steps...)
	time.Sleep(length)
}

func TestNetworkOutagesOnlyDelay(t *testing.T) {
	needNetwork(t)
	t.Parallel()
	tests := runTogether(t, 32)
	defer tests.wait()
	for kind, outage := range outages {
		for moment, steps := range map[string]struct{ before, during, after []string }{
			"at the rendezvous":    {nil, []string{"open"}, []string{"init", "close"}},
			"at first contact":     {[]string{"open"}, []string{"init"}, []string{"close"}},
			"at a new context":     {[]string{"open", "init"}, []string{"contexts 2"}, []string{"close"}},
			"on an old connection": {[]string{"open", "init", "put 0", "put 1"}, []string{"put 0", "put 1"}, []string{"close"}},
			"while closing":        {[]string{"open", "init"}, []string{"close"}, nil},
		} {
			tests.run(kind+" "+moment, func(t *testing.T) {
				n := newNetwork(t)
				j := n.start(4, outageTimeout)
				j.begin(steps.before...).await()
				j.during(outage(n), outageLength, steps.during...)
				j.begin(steps.after...).succeeds()
			})
		}
		tests.run(kind+" at a new peer", func(t *testing.T) {
			n := newNetwork(t)
			j := n.start(6, outageTimeout)
			j.begin("open", "init").await()
			j.only(5).during(outage(n), outageLength, "put 2") // neither leads its host, and they are no neighbours in the ring
			j.begin("close").succeeds()
		})
	}
	tests.run("the link is down while the ranks publish their addresses", func(t *testing.T) {
		n := newNetwork(t)
		j := n.start(2, outageTimeout, noRendezvous)
		end := n[1].linkDown()
		j.openWithGroup()
		end()
		j.begin("init", "put 0", "put 1", "close").succeeds()
	})
	tests.run("on hosts whose kernels give up early", func(t *testing.T) {
		n := newNetwork(t)
		for _, h := range n {
			h.sysctl("net.ipv4.tcp_retries2", "2")
		}
		j := n.start(2, outageTimeout)
		j.begin("open", "init", "put 0", "put 1").await()
		j.during(n.dropPackets, outageLength, "put 0", "put 1")
		j.begin("close").succeeds()
	})
	tests.run("between a rank's arrival at the last barrier and its release", func(t *testing.T) {
		n := newNetwork(t)
		j := n.start(2, outageTimeout)
		j.begin("open", "init", "detach").await()
		j.only(1).begin("close")
		time.Sleep(time.Second) // if it has not arrived by then, this is only the test above again
		j.only(0).during(n.dropPackets, outageLength, "close")
		j.succeeds()
	})
}

func TestNetworkOutagesThatLastEndTheJob(t *testing.T) {
	needNetwork(t)
	t.Parallel()
	tests := runTogether(t, 32)
	defer tests.wait()
	for kind, outage := range outages {
		for want, steps := range map[string][]string{"unreachable": {"open"}, "silent": {"open", "init"}} {
			tests.run(kind+" "+want, func(t *testing.T) {
				n := newNetwork(t)
				j := n.start(2, "PEER_TIMEOUT=2s")
				j.begin(steps...).await()
				outage(n)()
				j.begin([]string{"open", "init", "contexts 1"}[len(steps):]...)
				for rank := range 2 {
					assert.Regexp(t, fmt.Sprintf(`rank %d on \S+ is lost: .*it has been %s for 2s \(peer_timeout\)`, 1-rank, want), j.only(rank).errors())
				}
			})
		}
	}
}

// A full backlog drops calls as an outage does, but the rank behind it is only late.
func TestNetworkCallersWaitForARankThatStartsLate(t *testing.T) {
	needNetwork(t)
	t.Parallel()
	for _, path := range disturbedPaths[1:] {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			n := newNetwork(t)
			n[0].sysctl("net.core.somaxconn", "0") // a backlog of one
			j := n.start(6, "PEER_TIMEOUT=2s", path)
			j.begin("open").await()
			j.only(1, 2, 3, 4, 5).begin("init")
			time.Sleep(9 * time.Second)
			j.only(0).begin("init")
			j.begin("close").succeeds()
		})
	}
}

// With no timeout at all, only the refusal can end these jobs.
func TestNetworkDeathsAreNotRetried(t *testing.T) {
	needNetwork(t)
	t.Parallel()
	for _, victim := range []int{1, 2} { // on the other host, and on this one
		j := newNetwork(t).start(3, "PEER_TIMEOUT=0", "PEER_FAILURE=report") // under which the rendezvous tells nobody
		j.begin("open").await()
		check(j.ranks[victim].cmd.Process.Kill())
		j.only(victim).errors()
		j.only(0, 3-victim).begin("init")
		assert.Regexp(t, fmt.Sprintf(`rank %d on \S+ is lost`, victim), j.only(0).errors())
	}
}

func TestNetworkPausesBlameNobody(t *testing.T) {
	needNetwork(t)
	t.Parallel()
	tests := runTogether(t, 32)
	defer tests.wait()
	for _, path := range disturbedPaths {
		tests.run("the whole job, for longer than peer_timeout, "+path, func(t *testing.T) {
			j := newNetwork(t).start(4, "PEER_TIMEOUT=2s", path)
			j.begin("open", "init").await()
			j.begin("contexts 20", "round 1")
			end := j.pause()
			time.Sleep(6 * time.Second)
			end()
			j.begin("close").succeeds()
		})
	}
	tests.run("a rank that looks for rank 0, for longer than start_timeout", func(t *testing.T) {
		j := newNetwork(t).start(2, "START_TIMEOUT=5s")
		j.only(1).begin("ready").await()
		j.only(1).begin("open")
		time.Sleep(200 * time.Millisecond)
		end := j.only(1).pause()
		time.Sleep(6 * time.Second)
		end()
		time.Sleep(200 * time.Millisecond)
		j.only(0).begin("open")
		j.begin("init", "close").succeeds()
	})
}
