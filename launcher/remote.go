package launcher

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/launch"
	"github.com/farside/farside/internal/launch/hostlist"
	"github.com/farside/farside/internal/launch/remote"
)

// reach gives a route to each site that is not this host, and reports whether there was none.
func (j *Job) reach(sites []launch.Site, settings *config.Settings) (local bool, err error) {
	dir, err := filepath.Abs(j.Dir)
	if err != nil {
		return false, err
	}
	exported := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return !strings.HasPrefix(entry, "FARSIDE_") && !strings.HasPrefix(entry, "SHMEM_")
	})
	allocation, _ := hostlist.Slurm(os.Getenv) // hosts that were given by name do not need it to make sense
	allocated := make(map[string]bool)
	for _, h := range allocation.Hosts {
		allocated[h.Name] = true
	}
	local = true
	for i := range sites {
		site := &sites[i]
		command := j.command(site.Host, allocated[site.Host])
		if command == nil {
			continue
		}
		local = false
		site.Spec.Dir, site.Spec.Env = dir, slices.Concat(exported, site.Spec.Env)
		site.Start = remote.Route{
			Command:      command,
			StartTimeout: config.StartTimeout.Get(settings),
			Silence:      config.PeerTimeout.Get(settings),
		}.Start
	}
	return local, nil
}

// command is what starts the helper on a host, or nil if the ranks can be started from here.
func (j *Job) command(host string, allocated bool) []string {
	helper := cmp.Or(j.Helper, "farside")
	self, _ := os.Hostname()
	switch {
	case len(j.Shell) == 0 && allocated:
		return remote.SrunCommand(host, helper)
	case strings.EqualFold(host, "localhost") || strings.EqualFold(host, self) || host == "127.0.0.1" || host == "::1":
		return nil
	case len(j.Shell) == 0:
		return remote.ShellCommand(remote.SSH(), host, helper)
	}
	return remote.ShellCommand(j.Shell, host, helper)
}
