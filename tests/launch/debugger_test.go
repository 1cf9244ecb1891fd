package launch

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/config"
)

func init() {
	roles["timeouts"] = func([]string) {
		s, err := config.Load(nil, os.Environ())
		must(err)
		fmt.Println(config.PeerTimeout.Get(s), config.StartTimeout.Get(s))
	}
}

func TestDebuggingTurnsTheTimeoutsOff(t *testing.T) {
	t.Parallel()
	require.Equal(t, []string{"0s 8760h0m0s"}, job(t, "-n", "1", "--debug", role("timeouts")).with("FARSIDE_PEER_TIMEOUT=1s").expect(0).lines())
}

func TestADebuggerGetsInputAndCtrlCToItself(t *testing.T) {
	t.Parallel()
	debugger := writeFile(t, t.TempDir(), "debugger", `trap 'read line; echo "$line $*"; kill $!; exit 0' INT; sleep 1000 & `+sayReady+`wait`)
	p := job(t, pretendHosts(t, "localhost,b"), "--stdin", "1", "--debugger", "sh "+debugger, "-n", "1", sh(sayReady+"exec sleep 1000"), ":", "-n", "1", "./program", "-v")
	p.Stdin = strings.NewReader("typed\n")
	pids := p.ready(2)
	p.signal(syscall.SIGINT)
	p.await("the debugger to end", func() bool {
		text := command(t, farside(t), "status", "--pids", strconv.Itoa(p.Process.Pid)).expect(0).stdout.String()
		return strings.HasSuffix(text, fmt.Sprintf(
			"rank 0 on localhost is process %d, not bound\nrank 1 on b is process %d, not bound, and has exited\n", pids[0], pids[1]))
	})
	p.signal(syscall.SIGTERM)
	require.Contains(t, p.expect(143, "interrupted by SIGTERM").lines(), "typed ./program -v")
}
