package cbuild

import (
	"errors"
	"fmt"
	"os"
)

// PrefixOption names an installed prefix for farside cc to use instead of the cache. It is the first argument.
const PrefixOption = "--farside-prefix="

// The installed files find each other by relative paths, so a prefix may be staged and moved.
const (
	wrapper = `#!/bin/sh
prefix=$(dirname "$(dirname "$(readlink -f "$0")")")
exec "$prefix/bin/farside" %s "$@"
`
	usePrefix = ` "` + PrefixOption + `$prefix"`

	pkgConfig = `prefix=${pcfiledir}/../..
includedir=${prefix}/include
libdir=${prefix}/lib

Name: Farside
Description: OpenSHMEM 1.6 for C and C++
Version: 1.6
Cflags: -I${includedir}
Libs: -L${libdir} -Wl,-rpath,${libdir} -lfarside
`
)

var wrappers = map[string]string{
	"oshcc": "cc" + usePrefix, "oshc++": "c++" + usePrefix, "oshcxx": "c++" + usePrefix, "oshCC": "c++" + usePrefix,
	"oshrun": "run",
}

// Install copies the headers and the library from p to another prefix, and adds a pkg-config file,
// the farside command at the given path, and the wrappers that call it.
func (p Prefix) Install(to Prefix, farside string) error {
	command, err := os.ReadFile(farside)
	if err != nil {
		return err
	}
	if err := copyTree(string(to), os.DirFS(string(p)), "."); err != nil {
		return err
	}
	err = errors.Join(
		to.linkAliases(),
		writeFile(to.join("bin", "farside"), command, 0o755),
		writeFile(to.join("lib", "pkgconfig", "farside.pc"), []byte(pkgConfig), 0o644))
	for name, arguments := range wrappers {
		err = errors.Join(err, writeFile(to.join("bin", name), fmt.Appendf(nil, wrapper, arguments), 0o755))
	}
	return err
}
