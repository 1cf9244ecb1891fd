package bootstrap

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/farside/farside/internal/bootstrap/hostmpi"
	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/pmi"
	"github.com/farside/farside/internal/pmi/pmix"
	"github.com/farside/farside/internal/sys"
)

var pmixVariables = []string{pmix.EnvNamespace, pmix.EnvRank}

// stepServesPMIx tells the variables of srun --mpi=pmix from those of a launcher around a plain srun.
func (env environment) stepServesPMIx() bool {
	namespace := env(pmix.EnvNamespace)
	return env.inSlurmStep() && strings.HasPrefix(namespace, "slurm.pmix.") && strings.HasSuffix(namespace, "."+env("SLURM_STEP_ID"))
}

// besidePMIx finds variables that number the same job as PMIx's, which do not give its size.
func (d discovery) besidePMIx() (numbering, bool) {
	env := d.env
	if env.stepServesPMIx() {
		return env.bySrun(), true
	}
	// prterun passes on the variables of an mpirun around it. These two differ between jobs, in Open MPI 5 and 4.
	n := env.byMpirun()
	if env(n.rankVar) == env(pmix.EnvRank) &&
		d.depth([]string{n.rankVar, n.sizeVar, "OMPI_FILE_LOCATION", "OMPI_MCA_ess_base_jobid"}) <= d.depth(pmixVariables) {
		return n, true
	}
	return env.byHand(), env(envRank) == env(pmix.EnvRank) && env(pmi.EnvSocket) == ""
}

// joinPMIx connects to the launcher's PMIx server. Ranks that know their job's size meet at a rendezvous instead,
// if they are on one host, if the user has named one, or if PMIx cannot be had.
func (d discovery) joinPMIx() (*Session, error) {
	n, numbered := d.besidePMIx()
	if numbered && (n.oneHost || config.Rendezvous.Get(d.settings) != "") {
		return d.env.rendezvous(n)
	}
	slurm := d.env.stepServesPMIx()
	server := d.findPMIxServer()
	client, err := pmix.Dial(d.pmixLibraries(server), d.pmixDaemon(server))
	if err == nil {
		return newSession(client.Rank(), client.Size(), &pmixLauncher{client: client, rank: client.Rank(), slurm: slurm}), nil
	}
	if !numbered {
		return nil, fmt.Errorf("%s is set, so this process is one rank of a job, but it cannot use its launcher's PMIx: %w; or %s",
			pmix.EnvRank, err, numberByHand)
	}
	s, rendezvousErr := d.env.rendezvous(n)
	if rendezvousErr != nil {
		return nil, rendezvousErr
	}
	if l, ok := s.via.(*rendezvousLauncher); ok {
		l.instead = fmt.Errorf("it cannot use its launcher's PMIx: %w", err)
	}
	return s, nil
}

func (d discovery) pmixDaemon(server pmixServer) pmix.Daemon {
	if d.env.stepServesPMIx() || d.env("PRTE_LAUNCHED")+d.env("OMPI_COMM_WORLD_RANK") == "" {
		return pmix.NoDaemon
	}
	if len(server.libraries) > 0 {
		return pmix.Daemon(server.pid)
	}
	return pmix.UnseenDaemon
}

// A pmixServer is the ancestor that brought PMIx's variables, and the copies of libpmix that it has mapped.
// One with none has only passed the variables on, as a container's runtime does.
type pmixServer struct {
	pid       int
	libraries []string
}

func (d discovery) findPMIxServer() pmixServer {
	depth := d.depth(pmixVariables)
	if depth == len(d.ancestors()) {
		return pmixServer{}
	}
	server := pmixServer{pid: d.ancestors()[depth].pid}
	mappings, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", server.pid))
	for line := range strings.Lines(string(mappings)) {
		if _, path, ok := strings.Cut(strings.TrimSpace(line), " /"); ok && strings.HasPrefix(filepath.Base(path), pmix.Library) {
			server.libraries = append(server.libraries, "/"+path)
		}
	}
	return server
}

// pmixLibraries lists where libpmix may be. The launcher's own copy goes first: it is sure to suit the server, and is
// often in no directory that the loader searches. mpirun says where it is, and prterun shows it in its mappings.
func (d discovery) pmixLibraries(server pmixServer) []string {
	var libraries []string
	if dir := d.env("OMPI_LIBDIR_LOC"); dir != "" {
		libraries = append(libraries, filepath.Join(dir, pmix.Library))
	}
	return append(slices.Compact(append(libraries, server.libraries...)), pmix.Library)
}

// pmixLauncher is a job under a launcher that serves PMIx. A rank is connected during start-up, and again to abort.
// The launcher then ends the job, and tells the other ranks nothing first: they learn why from the engine.
type pmixLauncher struct {
	rankStatus
	causePrinter
	client *pmix.Client
	rank   int
	slurm  bool  // the launcher kills an aborted job at once, and reports its own SIGKILL
	stuck  error // an allgather has timed out, and is still inside the library
}

func (l *pmixLauncher) join(s *Session, _ *config.Settings) error {
	if l.stuck != nil {
		return l.stuck
	}
	l.startStatus(s, l.client.JobName())
	return nil
}

func (l *pmixLauncher) allgather(dst, src []byte, of []int, timeout time.Duration) error {
	if l.stuck != nil {
		return l.stuck
	}
	l.gathering.Store(true)
	defer l.gathering.Store(false)
	late := make(chan struct{})
	if timeout > 0 {
		defer sys.AfterRunning(context.Background(), timeout, func() { close(late) })()
	}
	// The call may outlive this one, so it has buffers of its own.
	all, mine, done := make([]byte, len(dst)), slices.Clone(src), make(chan error, 1)
	go func() { done <- l.client.Pick(all, mine, of) }()
	var err error
	select {
	case err = <-done:
		copy(dst, all)
	case <-late:
		l.stuck = timedOut(notAllStarted, timeout)
		err = l.stuck
	}
	if err != nil {
		l.abort(1, err.Error()) // the others would wait in their next fence
	}
	return err
}

// started disconnects, since Open MPI 5 cannot start while the library is in use. A running MPI keeps the connection anyway.
func (l *pmixLauncher) started() {
	if hostmpi.Current() != hostmpi.Initialized && l.stuck == nil {
		_ = l.client.Finalize() // the server has gone, which the rank has no need to know
	}
}

func (l *pmixLauncher) leave() error {
	l.stopStatus()
	if l.stuck != nil {
		return l.stuck
	}
	return l.client.Finalize()
}

// abort cannot leave a grace, because this process may exit at any moment, and with another status.
func (l *pmixLauncher) abort(status int, cause string) {
	l.printCause(l.rank, status, cause)
	l.kill(pmi.ExitStatus(status))
}

// kill has the launcher end the job. It waits for the request to arrive, but not for a server that is stuck.
func (l *pmixLauncher) kill(status int) {
	awaitOutput()
	sent := make(chan error, 1)
	go func() {
		if status == 0 && l.slurm && !l.gathering.Load() {
			sent <- l.client.Disconnect() // a global exit reaches every rank through the engine, and each then exits by itself
		} else {
			sent <- l.client.Abort(status)
		}
	}()
	select {
	case <-sent:
	case <-time.After(grace):
	}
}

// lost gives mpirun the grace in which to see the death for itself, and to report its status. Slurm would let the job run on.
func (l *pmixLauncher) lost(_ int, cause string) {
	if l.slurm {
		l.abort(1, cause)
	}
}

func (l *pmixLauncher) heard(status int, _ string) {
	l.named.Store(true)
	if status == 0 && l.slurm {
		l.kill(0)
	}
}

func (l *pmixLauncher) die(status int, cause error) {
	l.abort(status, cause.Error())
	os.Exit(status)
}
