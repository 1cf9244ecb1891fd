//go:build !cgo

package fi

import "errors"

var errNoCgo = errors.New("this program was built with CGO_ENABLED=0")

// Load fails, since libfabric cannot be loaded without cgo.
func Load() (Library, error) { return Library{}, errNoCgo }

// List fails as Load does.
func List(string) ([]Info, error) { return nil, errNoCgo }

// Open fails as Load does.
func Open(string, Info) (Endpoint, error) { return nil, errNoCgo }
