package job

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math/bits"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine/job/oob"
	"github.com/farside/farside/internal/transport"
)

// addressed is a transport whose address is as long as its rank is high.
type addressed struct {
	transport.Provider
	rank int
	err  error
}

func (addressed) Name() string { return "addressed" }
func (addressed) Offer(*config.Settings) transport.Abilities {
	return transport.Messages | transport.Network
}

func (p addressed) Probe(s *config.Settings) (transport.Caps, []byte, error) {
	return transport.Caps{Abilities: p.Offer(s)}, bytes.Repeat([]byte{byte(p.rank)}, p.rank), p.err
}

// openAll opens a rank for each letter, on the host that it names. change may spoil a rank, and returns its failure.
func openAll(t *testing.T, hosts string, change func(rank int, c *Config) error) ([]*Job, []error) {
	jobs, errs, pipes := make([]*Job, len(hosts)), make([]error, len(hosts)), make([][]chan []byte, len(hosts))
	for to := range pipes {
		for range hosts {
			pipes[to] = append(pipes[to], make(chan []byte, 4))
		}
	}
	var opening sync.WaitGroup
	for rank := range jobs {
		settings, err := config.Load([]config.Assignment{{Key: "host", Value: hosts[rank:][:1]}}, nil)
		require.NoError(t, err)
		c := Config{Group: pipeGroup{rank, pipes}, Settings: settings, Providers: []transport.Provider{addressed{rank: rank}}, Log: slog.New(slog.DiscardHandler)}
		opening.Go(func() {
			failure := change(rank, &c)
			jobs[rank] = new(Job)
			if errs[rank] = jobs[rank].Open(c, failure); errs[rank] == nil {
				t.Cleanup(func() { jobs[rank].End(); jobs[rank].Close(); jobs[rank].Release() })
			}
		})
	}
	opening.Wait()
	return jobs, errs
}

func bothWays(t *testing.T, body func(t *testing.T)) {
	t.Run("small", body)
	defer func(before int) { fewRanks = before }(fewRanks)
	fewRanks = 1
	t.Run("large", body)
}

func TestEveryRankLearnsEveryAddress(t *testing.T) {
	bothWays(t, func(t *testing.T) {
		for _, hosts := range []string{"aa", "ab", "aaabbbccc", "abcabcabcab", "abcdefg"} {
			jobs, errs := openAll(t, hosts, func(int, *Config) error { return nil })
			require.NoError(t, errors.Join(errs...))
			for _, j := range jobs {
				for rank, other := range jobs {
					require.Equal(t, hosts[rank:][:1], j.HostName(rank))
					require.Equal(t, hosts[rank] == hosts[j.rank], j.SameHost(rank))
					require.Equal(t, other.own.Name, j.channelAddress(rank).Name)
					require.Equal(t, other.listeners[1].Addr().String(), j.channelAddress(rank).Candidates(true)[0].String())
					require.Equal(t, string(bytes.Repeat([]byte{byte(rank)}, rank)), string(j.DriverAddress(0, rank)))
					ours, err := j.key(rank)
					theirs, _ := other.key(j.rank)
					require.NoError(t, err)
					require.Equal(t, ours, theirs)
				}
			}
		}
	})
}

// deaf is a network on which one kind of socket cannot listen.
type deaf struct {
	oob.System
	kind string
}

func (n deaf) Listen(kind, address string) (oob.Listener, error) {
	if kind == n.kind {
		return nil, &net.OpError{Op: "listen", Err: assert.AnError}
	}
	return n.System.Listen(kind, address)
}

func TestOneRanksFailureIsEveryRanks(t *testing.T) {
	faults := map[string]func(c *Config){
		"it comes with one": nil,
		"no Unix socket":    func(c *Config) { c.Network = deaf{kind: "unix"} },
		"no TCP port":       func(c *Config) { c.Network = deaf{kind: "tcp"} },
		"a probe fails":     func(c *Config) { c.Providers[0] = addressed{err: assert.AnError} },
	}
	bothWays(t, func(t *testing.T) {
		for name, fault := range faults {
			for _, culprit := range []int{0, 4, 7} { // the root, an inner rank and a leaf
				_, errs := openAll(t, "aaabbbcc", func(rank int, c *Config) error {
					if rank == culprit && fault == nil {
						return assert.AnError
					} else if rank == culprit {
						fault(c)
					}
					return nil
				})
				require.ErrorIs(t, errs[culprit], assert.AnError, name)
				for _, err := range errs {
					require.ErrorContains(t, err, fmt.Sprintf("rank %d: ", culprit), name)
					require.ErrorContains(t, err, assert.AnError.Error(), name)
				}
			}
		}
	})
}

func TestRanksThatDifferInAJobWideSettingAllSaySo(t *testing.T) {
	bothWays(t, func(t *testing.T) {
		_, errs := openAll(t, "aabbb", func(rank int, c *Config) (err error) {
			if rank == 3 {
				c.Settings, err = config.Load([]config.Assignment{{Key: "peer_failure", Value: "report"}}, nil)
			}
			return err
		})
		for _, err := range errs {
			require.ErrorContains(t, err, "ranks 0 and 3 differ")
		}
	})
}

func TestTheTreeCoversEveryRankOnce(t *testing.T) {
	for size := 1; size < 70; size++ {
		var walk func(rank int) (next int)
		walk = func(rank int) int {
			tree, next := newTree(rank, size), rank+1
			require.LessOrEqual(t, len(tree.edges()), bits.Len(uint(size-1)))
			for _, child := range tree.children {
				require.Equal(t, []int{next, rank}, []int{child.rank, parentOf(child.rank)})
				next = walk(child.rank)
				require.Equal(t, child.rank+child.span, next)
			}
			return next
		}
		require.Equal(t, size, walk(0))
	}
}

func FuzzFrames(f *testing.F) {
	f.Add(encodeFrame([][]byte{{1}, nil}, nil))
	f.Add(encodeFrame(nil, assert.AnError))
	f.Fuzz(func(t *testing.T, frame []byte) {
		if blocks, err := readFrame(bytes.NewReader(frame), 2); err == nil {
			require.True(t, bytes.HasPrefix(frame, encodeFrame(blocks, nil)))
		}
	})
}

func FuzzDirectory(f *testing.F) {
	f.Add(compile(2, func(int) listing {
		return listing{new(address), &networkAddress{DriverBytes: [transport.MaxProviders]uint16{1, 2}}, []byte{1, 2, 3}}
	}))
	f.Fuzz(func(t *testing.T, block []byte) {
		d, _ := openDirectory(append(make([]byte, 0, len(block)+16), block...), 2)
		for rank, source := range d.sources() {
			require.LessOrEqual(t, len(new(d.contact(source, rank)).address().IPs), oob.MaxIPs)
			require.Len(t, d.driverAddress(transport.MaxProviders-1, rank), int(d.site(rank).DriverBytes[transport.MaxProviders-1]))
		}
	})
}
