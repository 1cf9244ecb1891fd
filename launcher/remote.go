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
	"github.com/farside/farside/internal/launch/scheduler"
)

// reach gives a route to each site that is not this host, and reports whether there was none.
func (j *Job) reach(sites []launch.Site, settings *config.Settings) (local bool, err error) {
	programs := slices.Clone(sites[0].Spec.Programs)
	for i := range programs {
		if programs[i].Dir, err = filepath.Abs(programs[i].Dir); err != nil {
			return false, err
		}
	}
	exported := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return !strings.HasPrefix(entry, "FARSIDE_") && !strings.HasPrefix(entry, "SHMEM_")
	})
	allocation, _ := scheduler.Find(os.Getenv) // hosts that were given by name do not need it to make sense
	hostname, _ := os.Hostname()
	self := allocation.Self(hostname)
	route := remote.Route{
		Self:         cmp.Or(self, hostname),
		StartTimeout: config.StartTimeout.Get(settings),
		PeerTimeout:  config.PeerTimeout.Get(settings),
	}
	if self == "" && len(allocation.Hosts) > 0 {
		route.Self = allocation.Hosts[0].Name // where PBS runs a job's script
	}
	local = true
	for i := range sites {
		site := &sites[i]
		shell, scheduled := j.Shell, len(j.Shell) == 0 && allocation.Has(site.Host)
		if scheduled {
			shell = allocation.Shell
		}
		if (hostlist.IsLocal(site.Host) || site.Host == self) && (!scheduled || !allocation.EvenHere) {
			continue
		}
		if len(shell) == 0 {
			shell = remote.SSH()
		}
		local, route.Command = false, remote.NewCommand(shell, site.Host, cmp.Or(j.Helper, "farside"))
		site.Spec.Programs, site.Spec.Env = programs, slices.Concat(exported, site.Spec.Env)
		site.Start = route.Start
	}
	return local, nil
}
