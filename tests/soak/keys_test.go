package soak

import (
	"bufio"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/auth"
	"github.com/farside/farside/internal/engine/job/oob"
)

// lineGroup is a user's Group of two, whose Allgather is a line of output and a line of input.
type lineGroup struct{ lines *bufio.Scanner }

func (lineGroup) Rank() int { return must(strconv.Atoi(os.Getenv("FARSIDE_RANK"))) }
func (lineGroup) Size() int { return 2 }

func (g lineGroup) Allgather(dst, src []byte) error {
	fmt.Printf("%x\n", src)
	g.lines.Scan()
	_, err := hex.Decode(dst, g.lines.Bytes())
	return err
}

// openWithGroup carries the ranks' allgathers, and returns all their bytes.
func (j *steppedJob) openWithGroup() (carried []byte) {
	const step = "open-with-group"
	for _, r := range j.ranks {
		must(fmt.Fprintln(r.steps, step))
	}
	for {
		var all strings.Builder
		for _, r := range j.ranks {
			require.True(j.t, r.done.Scan(), "a rank has exited")
			all.WriteString(r.done.Text())
		}
		if strings.HasPrefix(all.String(), step) {
			return carried
		}
		carried = append(carried, must(hex.DecodeString(all.String()))...)
		for _, r := range j.ranks {
			must(fmt.Fprintln(r.steps, all.String()))
		}
	}
}

// PMI, PMIx and a user's Group may all carry the ranks' addresses between hosts in the clear.
func TestNetworkKeysAreNotInWhatTheLauncherCarries(t *testing.T) {
	needNetwork(t)
	t.Parallel()
	// keysCarried counts the runs of carried bytes to which rank 0 answers as it would to rank 1.
	keysCarried := func(n network, address string, ports ...int) (keys int) {
		j := n.start(2, "TRANSPORTS=tcp", noRendezvous)
		carried := j.openWithGroup()
		j.begin("init").await()
		n[0].do(func() error {
			for _, size := range []int{len(oob.Secret{}), len(auth.PublicKey{})} {
				for i := range len(carried) - size + 1 {
					for _, port := range ports {
						const probe = 255 // the purpose of a connection that changes nothing
						dialer := auth.Dialer{Hello: auth.Hello{From: 1, Purpose: probe}, Key: carried[i:][:size], Retry: auth.Never}
						conn, err := dialer.Dial(t.Context(), []net.Addr{&net.TCPAddr{IP: net.ParseIP(address), Port: port}})
						if err == nil {
							keys++
							_ = conn.Close()
						} else if !errors.Is(err, auth.ErrStranger) {
							return err
						}
					}
				}
			}
			return nil
		})
		j.begin("put 0", "put 1", "close").succeeds()
		return keys
	}
	n := newNetwork(t)
	assert.Zero(t, keysCarried(n, n[0].address, firstRankPort))
	assert.NotZero(t, keysCarried(network{n[0], n[0]}, "127.0.0.1", firstRankPort, firstRankPort+1),
		"on one machine the secret is carried, so the search should find it")
}
