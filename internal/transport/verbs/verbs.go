// Package verbs carries a job's traffic over InfiniBand and RoCE, through libibverbs.
//
// The library is loaded with dlopen at first use, and declared by this package, so building
// needs no RDMA headers and one binary runs with or without a device.
package verbs

import (
	"fmt"

	"github.com/farside/farside/internal/transport"
)

// ErrUnavailable is wrapped by every error that says why this process cannot use verbs.
var ErrUnavailable = fmt.Errorf("verbs is %w", transport.ErrUnavailable)

// A Device is one port of an RDMA device.
type Device struct {
	Name      string
	Port      int
	State     string // "active" if it can carry traffic
	LinkLayer string // "InfiniBand" or "Ethernet"
	GIDIndex  int    // the one that would be chosen, or -1 if the port has none
	GID       string
}

func (d Device) String() string {
	gid := "no GID"
	if d.GIDIndex >= 0 {
		gid = fmt.Sprintf("GID %d %s", d.GIDIndex, d.GID)
	}
	return fmt.Sprintf("%s port %d: %s, %s, %s", d.Name, d.Port, d.State, d.LinkLayer, gid)
}
