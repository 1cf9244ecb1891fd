//go:build !cgo

package pmix

import "errors"

var errNoCgo = errors.New("this program was built without cgo, which libpmix needs: build it with CGO_ENABLED=1")

func load([]string) error                   { return errNoCgo }
func initialize() (string, int, int, error) { return "", 0, 0, errNoCgo }
func hasOwn(string) bool                    { return false }
func put(string, string) error              { return errNoCgo }
func fence(int) error                       { return errNoCgo }
func publish(string, string) error          { return errNoCgo }
func lookUp(string) (string, error)         { return "", errNoCgo }
func get(int, string) (string, error)       { return "", errNoCgo }
func finalize(Daemon) error                 { return errNoCgo }
func abort(int) error                       { return errNoCgo }
