// Package providers is the one table of the transports that exist.
package providers

import (
	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/internal/transport/ofi"
	"github.com/farside/farside/internal/transport/shm"
	"github.com/farside/farside/internal/transport/tcp"
	"github.com/farside/farside/internal/transport/verbs"
)

// All returns the transports, from the most to the least preferred. Unless it is named,
// ofi is there only on devices that verbs does not serve.
func All() []transport.Provider {
	return []transport.Provider{shm.CMA{}, shm.Provider{}, ofi.Provider{}, verbs.Provider{}, tcp.Provider{}}
}
