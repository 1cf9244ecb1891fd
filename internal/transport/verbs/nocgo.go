//go:build !cgo

package verbs

import (
	"fmt"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/transport"
)

var errNoCgo = fmt.Errorf("%w: this program was built with CGO_ENABLED=0", ErrUnavailable)

// Devices fails, since libibverbs cannot be loaded without cgo.
func Devices() ([]Device, error) { return nil, errNoCgo }

// Probe fails, since libibverbs cannot be loaded without cgo.
func Probe(*config.Settings) (atomics bool, err error) { return false, errNoCgo }

// Open fails, since libibverbs cannot be loaded without cgo.
func Open(transport.Env) (transport.ExchangeDriver, error) {
	return nil, errNoCgo
}
