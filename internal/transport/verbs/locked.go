//go:build cgo

package verbs

import (
	"errors"
	"fmt"
	"math"
	"os"

	"go.uber.org/atomic"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport/verbs/ibv"
)

// lockedBytes is what this process has registered. Like the limit on it, it is the whole process's.
var lockedBytes atomic.Int64

// lockLimit returns how much this process may lock, and whether there is a limit at all.
func lockLimit() (int64, bool) {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil || limit.Cur > math.MaxInt64/2 {
		return 0, false
	}
	if ibv.Imitated() { // which locks nothing
		return int64(limit.Cur), false
	}
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return int64(limit.Cur), err != nil || sets[0].Effective&(1<<unix.CAP_IPC_LOCK) == 0
}

// A need says whether the transport can do without a registration.
type need bool

const (
	// optional registrations leave a quarter of the limit, so that later connections can still be made.
	optional  need = false
	essential need = true
)

// required returns the limit under which a registration may bring the total to this.
func (n need) required(total int64) int64 {
	if n == essential {
		return total
	}
	return (total*4 + 2) / 3
}

// A lockError says that the locked-memory limit refused a registration.
type lockError struct{ bytes, limit, required int64 }

func (e *lockError) Error() string {
	return fmt.Sprintf("registering %d bytes needs a locked-memory limit of at least %d bytes, and it is %d: "+
		"raise it with `ulimit -l %d` or `ulimit -l unlimited`", e.bytes, e.required, e.limit, (e.required+1023)/1024)
}

// Unwrap marks the shortage as this rank's own, so that a connection which it prevents is not blamed on the peer.
func (*lockError) Unwrap() error { return unix.ENOMEM }

// explainQueue adds the likely cause to a failure to make a queue, which most devices keep in locked memory.
func explainQueue(err error) error {
	if limit, limited := lockLimit(); limited && errors.Is(err, unix.ENOMEM) {
		return fmt.Errorf("%w: the locked-memory limit (ulimit -l) of %d bytes may be too low", err, limit)
	}
	return err
}

// A region is a registration that is counted against the limit.
type region struct {
	ibv.MR
	charge int64
}

func (d *driver) lock(mem []byte, access ibv.Access, n need) (region, error) {
	page, start := uint64(os.Getpagesize()), sys.Address(mem)
	charge := int64((start%page + uint64(len(mem)) + page - 1) / page * page)
	required := n.required(lockedBytes.Add(charge))
	limit, limited := lockLimit()

	var err error = &lockError{int64(len(mem)), limit, required}
	if !limited || required <= limit {
		mr, refusal := d.domain.Register(start, len(mem), access)
		if refusal == nil {
			return region{mr, charge}, nil
		}
		err = fmt.Errorf("registering %d bytes: %w", len(mem), refusal)
		// Others in this process lock memory too, and a container's root has the capability in name only.
		if limit > 0 && errors.Is(refusal, unix.ENOMEM) {
			err = &lockError{int64(len(mem)), limit, max(required, limit+charge)}
		}
	}
	lockedBytes.Sub(charge)
	return region{}, err
}

func (r region) close() error {
	lockedBytes.Sub(r.charge)
	return r.Close()
}

// An arena is registered memory of the transport's own, outside Go's heap.
type arena struct {
	region
	bytes []byte
}

func (d *driver) newArena(size int, access ibv.Access, n need) (arena, error) {
	bytes, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return arena{}, fmt.Errorf("mapping %d bytes: %w", size, err)
	}
	r, err := d.lock(bytes, access, n)
	if err != nil {
		return arena{}, errors.Join(err, unix.Munmap(bytes))
	}
	return arena{r, bytes}, nil
}

func (a *arena) buffer(i int) []byte { return a.bytes[i*bufferSize:][:bufferSize] }

func (a *arena) close() error {
	if a.bytes == nil {
		return nil
	}
	return errors.Join(a.region.close(), unix.Munmap(a.bytes))
}
