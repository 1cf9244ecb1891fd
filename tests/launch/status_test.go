package launch

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/rig"
)

func askStatus(t testing.TB, pid int) string {
	return command(t, farside(t), "status", strconv.Itoa(pid)).expect(0).stdout.String()
}

func TestStatusOfRanksOutsideTheLibrary(t *testing.T) {
	t.Parallel()
	p := job(t, "-n", "4", role("idle"))
	pids := p.ready(4)
	require.Contains(t, command(t, farside(t), "__complete", "status", "").expect(0).stdout.String(), strconv.Itoa(p.Process.Pid)+"\t")
	require.NoError(t, syscall.Kill(pids[2], syscall.SIGSTOP))
	p.awaitStatus("ranks 0-1,3 are running outside the library\nrank 2 is stopped by a signal\n")
	command(t, farside(t), "status", strconv.Itoa(os.Getpid())).expect(1, "is not the launcher of a job of yours")
}

func TestStatusOfAStuckStart(t *testing.T) {
	t.Parallel()
	p := job(t, "-n", "2", role("idle"), ":", "-n", "1", sh(`echo started; exec sleep 1000`)).start()
	p.await("the job to start", func() bool { return len(p.lines()) > 0 })
	p.awaitStatus("ranks 0-1 in start-up, wait for rank 2\nrank 2 is running and has not started the library\n")
}

// These ranks are the same whenever the timeout finds them. Package launch tests ranks that answer, on a clock of its own.
func TestTimeoutExplainsTheJob(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{nil, pretendHosts(t, "a,b")} {
		job(t, flags, "--timeout", "1", "-n", "2", "sleep", "1000").expect(124,
			"farside: the job timed out after 1s\nranks 0-1 are running and have not started the library\n")
	}
}

func init() {
	// visit prints what the status socket of the job args[0] tells another user.
	roles["visit"] = func(args []string) {
		name := fmt.Sprintf("@farside/status/%d/%s", os.Geteuid(), args[0])
		must(syscall.Setuid(65534))
		conn, err := net.Dial("unix", name)
		must(err)
		_, err = io.Copy(os.Stdout, conn)
		must(err)
	}
}

func needRoot(t testing.TB, name string) {
	t.Helper()
	if os.Geteuid() != 0 {
		rig.Need(t, name, errors.New("only root can do this"))
	}
}

func TestOnlyTheJobsUserCanAsk(t *testing.T) {
	t.Parallel()
	needRoot(t, "ssh")
	p := job(t, "-n", "1", role("idle"))
	p.ready(1)
	require.Contains(t, askStatus(t, p.Process.Pid), "rank 0")
	require.Empty(t, command(t, role("visit", strconv.Itoa(p.Process.Pid))).expect(0).lines())
}
