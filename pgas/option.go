package pgas

import (
	"github.com/farside/farside/internal/agree"
)

// An Option changes how an array or a run of tasks is set up. [Workers] is for [RunTasks]. The others are for
// [NewArray] and [LoadArray], take one argument for each dimension, and must be the same on every PE.
// A call refuses an option that is not for it, and none is for [NewMap].
type Option struct {
	name  string  // of the function that made it
	scope subject // what it is for
	set   func(*options) error
}

// A subject is what takes options, as an error calls it.
type subject string

const forTasks subject = "RunTasks"

// options holds what every Option can set. A zero field means the default.
type options struct {
	workers int
	array   arrayOptions
}

func parseOptions(s subject, opts []Option) (o options, err error) {
	for _, opt := range opts {
		switch {
		case opt.set == nil: // the zero Option changes nothing
		case opt.scope != s:
			return o, agree.Invalid("the option %s is for %s, not for %s", opt.name, opt.scope, s)
		default:
			if err := opt.set(&o); err != nil {
				return o, err
			}
		}
	}
	return o, nil
}

// Workers has RunTasks run this PE's tasks on n goroutines. The default is one for each of the rank's
// cores. PEs may differ in it.
func Workers(n int) Option {
	return Option{"Workers", forTasks, func(o *options) error {
		if n < 1 {
			return agree.Invalid("%d workers", n)
		}
		o.workers = n
		return nil
	}}
}
