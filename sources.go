// Package farside is the root of a runtime for one-sided communication. Programs import shmem or osc.
package farside

import (
	"embed"
	"io/fs"
)

//go:embed go.mod go.sum capi osc shmem wpool memhooks internal
var sources embed.FS

// Sources returns the part of this module from which the C library is built.
// The farside command carries it, so that it can build the library anywhere.
func Sources() fs.FS { return sources }
