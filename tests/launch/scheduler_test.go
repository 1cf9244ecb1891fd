package launch

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// imitations stand in for the schedulers' commands. Each checks its arguments as the real one does, and runs the task here.
// PBS gives a task no input, sends its output to the job's, and uses no shell. qrsh and ssh use one.
var imitations = map[string]string{
	"pbs_tmrsh": `host=$1; shift; grep -qx "$host" "$PBS_NODEFILE" && task "$@" </dev/null >>"$PBS_NODEFILE.out" 2>&1`,
	"pbsdsh":    `[ "$1" = -h ] && host=$2 && shift 2 && task "$@" </dev/null >>"$PBS_NODEFILE.out" 2>&1`,
	"blaunch":   `[ "$1" = -no-shell ] && host=$2 && shift 2 && task "$@"`,
	"qrsh":      `[ "$1" = -inherit ] && host=$2 && shift 2 && task sh -c "$*"`,
	"ssh":       `case "$*" in *"-o ConnectionAttempts=10 "*) shift $(($# - 2)); host=$1; task sh -c "$2";; *) exit 255;; esac`,
	"kubectl":   `[ "$1 $2 $4" = "exec -i --" ] && host=$3 && shift 4 && task "$@"`,
}

// inAllocation is a farside run with one of the imitations in PATH. In env, FILE stands for a file that holds hosts.
func inAllocation(t *testing.T, tool, hosts string, env []string, parts ...any) (p *process, home string) {
	dir, home := t.TempDir(), t.TempDir()
	// A file that this process had open for writing might be inherited by another test's fork, and then not be executable.
	command(t, sh(`printf '%s\n' "$1" >"$0" && chmod +x "$0"`), filepath.Join(dir, tool), `#!/bin/sh
task() { (cd / && env -i HOST="$host" VIA="${0##*/}" PATH="$PATH" FARSIDE_TEST_MARK="$FARSIDE_TEST_MARK" "$@"); }
`+imitations[tool]).expect(0)
	p = job(t, parts...).with("PATH="+dir+":"+os.Getenv("PATH"), "HOME="+home, "HOST=here", "VIA=fork")
	for _, entry := range env {
		p.with(strings.Replace(entry, "=FILE", "="+writeFile(t, dir, "hosts", hosts), 1))
	}
	return p, home
}

func TestHelpersStartAsTheSchedulerExpects(t *testing.T) {
	t.Parallel()
	const attempts = "=-o ConnectionAttempts=10"
	for name, c := range map[string]struct {
		tool, hosts string
		env, flags  []string
	}{
		"OpenPBS":     {"pbs_tmrsh", "localhost\nn2\nn2\nn3\n", []string{"PBS_NODEFILE=FILE"}, nil},
		"Torque":      {"pbsdsh", "localhost\nn2\nn3\nn2\n", []string{"PBS_NODEFILE=FILE"}, nil},
		"LSF":         {"blaunch", "", []string{"LSB_MCPU_HOSTS=localhost 1 n2 2 n3 1 "}, nil},
		"Grid Engine": {"qrsh", "localhost 1 a.q@localhost UNDEFINED\nn2 2 a.q@n2 UNDEFINED\nn3 1 a.q@n3 UNDEFINED\n", []string{"PE_HOSTFILE=FILE"}, nil},
		"mpi-operator for Open MPI": {
			"ssh", "localhost slots=1\nn2 slots=2\nn3 slots=1\n", []string{"OMPI_MCA_orte_default_hostfile=FILE", "OMPI_MCA_plm_rsh_args" + attempts}, nil,
		},
		"mpi-operator for MPICH": {"ssh", "localhost:1\nn2:2\nn3:1\n", []string{"HYDRA_HOST_FILE=FILE", "HYDRA_LAUNCH_EXTRA_ARGS" + attempts}, nil},
		"kubectl":                {"kubectl", "localhost\nn2:2\nn3\n", []string{"I_MPI_HYDRA_HOST_FILE=FILE"}, []string{"--ssh", "kubectl exec -i"}},
		"ssh's arguments by MCA": {"ssh", "", nil, []string{"-H", "localhost,n2:2,n3", "--mca", "plm_rsh_args", attempts[1:]}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, home := inAllocation(t, c.tool, c.hosts, c.env, c.flags, "--stdin", "2",
				sh(`echo $FARSIDE_RANK $HOST $VIA $FARSIDE_LOCAL_RANK/$FARSIDE_LOCAL_SIZE $(cat); exec "$@" >&2`), "sh", role("gather", "1"))
			p.Stdin = strings.NewReader("typed")
			want := []string{"0 here fork 0/1", "1 n2 " + c.tool + " 0/2", "2 n2 " + c.tool + " 1/2 typed", "3 n3 " + c.tool + " 0/1"}
			require.Equal(t, want, p.expect(0, gathered(4)...).lines())
			requireEmptyDir(t, home)
		})
	}
}

func TestAHelperThatCallsBackFailsLikeAnyOther(t *testing.T) {
	t.Parallel()
	run := func(parts ...any) (*process, string) {
		return inAllocation(t, "pbs_tmrsh", "localhost\nn2\n", []string{"PBS_NODEFILE=FILE"}, parts...)
	}
	p, home := run("--helper", "/no/farside", role("idle"))
	p.expect(1, "host n2 (rank 1): cannot start farside there", "pbs_tmrsh: exit status 127")
	requireEmptyDir(t, home)

	p, _ = run(role("fault", "1", "exit", "3"))
	p.expect(3, "rank 1 on n2 exited with status 3")

	p, home = run(role("idle"))
	p.ready(2)
	p.signal(syscall.SIGKILL)
	p.expect(137)
	requireEmptyDir(t, home)
}

func TestRanksOnThisHostAreCountedTogetherUnderAnyName(t *testing.T) {
	t.Parallel()
	p := job(t, "-H", "localhost:2,127.0.0.1", sh(`echo $FARSIDE_LOCAL_RANK/$FARSIDE_LOCAL_SIZE $MPI_LOCALRANKID/$MPI_LOCALNRANKS`))
	require.Equal(t, []string{"0/3 0/3", "1/3 1/3", "2/3 2/3"}, p.with("FARSIDE_LOCAL_RANK=9").expect(0).lines())
}
