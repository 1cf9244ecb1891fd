package main

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/farside/farside/internal/launch/gobuild"
)

// The flags of go build. Its -n, -v and -x mean something else here.
const (
	buildToggles = "race msan asan cover trimpath a work modcacherw linkshared buildvcs"
	buildValues  = "tags gcflags ldflags asmflags gccgoflags covermode coverpkg mod compiler installsuffix toolexec p"
	buildPaths   = "modfile overlay pgo pkgdir"
)

func (p *parser) declareBuildFlags() {
	pass := func(name string, values ...string) {
		p.buildFlags = append(p.buildFlags, strings.Join(append([]string{"-" + name}, values...), "="))
	}
	for name := range strings.FieldsSeq(buildToggles) {
		p.foreign[name] = runFlag{toggle: true, apply: func(values []string) error { pass(name, values...); return nil }}
	}
	for name := range strings.FieldsSeq(buildValues) {
		p.foreign[name] = oneValue(func(value string) error { pass(name, value); return nil })
	}
	for name := range strings.FieldsSeq(buildPaths) {
		p.foreign[name] = oneValue(func(path string) (err error) {
			if name != "pgo" || path != "auto" && path != "off" {
				if path, err = filepath.Abs(path); err != nil { // the go command runs in the program's directory
					return err
				}
			}
			pass(name, path)
			return nil
		})
	}
}

// build replaces the Go source among the job's programs with executables.
func (o *runOptions) build(ctx context.Context) (err error) {
	flags, anyBuilt := o.buildFlags, false
	if o.debug {
		flags = append([]string{"-gcflags=all=-N -l"}, flags...) // the user's own come later, and win
	}
	for i := range o.job.Programs {
		p, built := &o.job.Programs[i], false
		if p.Path == "" {
			return usageError{errNoProgram}
		}
		if p.Path, built, err = gobuild.Resolve(ctx, p.Path, flags); err != nil {
			return err
		}
		anyBuilt = anyBuilt || built
	}
	if len(o.buildFlags) > 0 && !anyBuilt {
		return usageError{fmt.Errorf("%s is for building Go source, and %s is none", o.buildFlags[0], o.programs[0].Path)}
	}
	return nil
}
