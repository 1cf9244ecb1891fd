package launch

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/testing/rig"
)

// onTerminal starts the command in the foreground of a new terminal, and returns the keyboard.
func (p *process) onTerminal() io.Writer {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	rig.Need(p.t, "pty", err)
	p.t.Cleanup(func() { _ = master.Close() })
	require.NoError(p.t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN)
	require.NoError(p.t, err)
	slave, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(p.t, err)
	defer slave.Close()
	p.Stdin, p.SysProcAttr.Setsid, p.SysProcAttr.Setctty = slave, true, true
	p.start()
	return master
}

func TestTypingAndCtrlCTwice(t *testing.T) {
	t.Parallel()
	p := job(t, "-n", "2", sh(`trap "echo refused" INT; read name; echo "got <$name>"; `+sayReady+`while :; do sleep 1000 & wait; done`))
	keyboard := p.onTerminal()
	fmt.Fprintln(keyboard, "world")
	p.ready(2)
	require.Equal(t, []string{"got <>", "got <world>"}, p.lines()[:2])
	fmt.Fprint(keyboard, "\x03")
	p.await("the ranks to refuse", func() bool { return strings.Count(p.stdout.String(), "refused") == 2 })
	fmt.Fprint(keyboard, "\x03")
	p.expect(130, "the job was interrupted by SIGINT")
}
