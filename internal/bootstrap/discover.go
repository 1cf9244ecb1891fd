package bootstrap

import (
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/pmi"
)

// environment looks up a variable.
type environment func(name string) string

// discover works out what started this process.
func discover(env environment) (*Session, error) {
	if env(pmi.EnvFD) != "" {
		return discoverPMI(env)
	}
	return newSession(0, 1, alone{}), nil
}

func discoverPMI(env environment) (*Session, error) {
	rank, size, err := env.identity(pmi.EnvRank, pmi.EnvSize)
	if err != nil {
		return nil, err
	}
	fd, err := strconv.Atoi(env(pmi.EnvFD))
	var stat unix.Stat_t
	if err != nil || unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return nil, fmt.Errorf("%s=%s is not a socket to the launcher: a wrapper around the program must keep that descriptor open, "+
			"and a rank that starts another Farside program must use a launcher or unset %[1]s", pmi.EnvFD, env(pmi.EnvFD))
	}
	unix.CloseOnExec(fd)
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, fmt.Errorf("preparing the launcher's socket: %w", err)
	}
	conn := os.NewFile(uintptr(fd), "launcher")
	return newSession(rank, size, native{pmi.NewLink(conn, size)}), nil
}

// identity reads a rank and a size from the two variables.
func (env environment) identity(rankVar, sizeVar string) (rank, size int, err error) {
	rank, rankErr := strconv.Atoi(env(rankVar))
	size, sizeErr := strconv.Atoi(env(sizeVar))
	if rankErr != nil || sizeErr != nil || rank < 0 || rank >= size {
		return 0, 0, fmt.Errorf("%s=%q and %s=%q do not name a rank of a job", rankVar, env(rankVar), sizeVar, env(sizeVar))
	}
	return rank, size, nil
}
