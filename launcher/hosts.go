package launcher

import (
	"os"

	"github.com/farside/farside/internal/launch/hostlist"
	"github.com/farside/farside/internal/launch/scheduler"
)

// Host is a machine and how many ranks it has room for. The slots of a repeated name add up.
type Host struct {
	// Name is kept as written, and may start with "USER@".
	// Outside Slurm, "localhost" and this host's own name are reached without a remote shell.
	Name string
	// Slots is at least 1.
	Slots int
	// MaxSlots, if not zero, is the most ranks that the host may get when the job has more ranks than slots.
	MaxSlots int
}

// ParseHosts reads a list such as "a:4,b:4". A host without a count has one slot.
func ParseHosts(list string) ([]Host, error) { return exported(hostlist.Parse(list)) }

// ReadHostFile reads one host to a line, as "a slots=4" or "a:4", or a scheduler's file. An error gives the file and the line.
func ReadHostFile(path string) ([]Host, error) { return exported(hostlist.ReadFile(path, 1)) }

// SlurmHosts returns the hosts of the Slurm allocation that this process is in, or nil outside one.
// [AllocatedHosts] also knows the other schedulers.
func SlurmHosts() ([]Host, error) { return exported(scheduler.Slurm(os.Getenv)) }

// AllocatedHosts returns the hosts of the Slurm, PBS, LSF or Grid Engine job that this process is in, or else those of
// an MPI's default host file, as in a pod of the Kubernetes mpi-operator. It returns nil if there are none.
func AllocatedHosts() ([]Host, error) {
	allocation, err := scheduler.Find(os.Getenv)
	return exported(allocation.List, err)
}

func exported(list hostlist.List, err error) ([]Host, error) {
	if err != nil {
		return nil, err
	}
	var hosts []Host
	for _, h := range list.Hosts {
		hosts = append(hosts, Host(h))
	}
	return hosts, nil
}
