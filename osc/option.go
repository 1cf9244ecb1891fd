package osc

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/farside/farside/internal/engine"
)

// An Option adjusts a new window or allocation. Ranks may give different ones.
type Option struct{ key, value string }

// Info gives one of MPI's info keys. As in MPI, a key that is not known is ignored:
// [Window.Info] returns those in use. A bad value for a known key is an ErrInfoValue.
func Info(key, value string) Option { return Option{key, value} }

// Name names the window in this rank's errors. See [Window.SetName].
func Name(name string) Option { return Option{keyName, name} }

// Align asks that allocated memory start at a multiple of n bytes, a power of two up to 1 GiB.
// It always starts at a multiple of 64. Align is the info key mpi_minimum_memory_alignment.
func Align(n int) Option { return Info(keyAlignment, strconv.Itoa(n)) }

// NonContiguous lets [AllocateShared] give each rank memory of its own, if every rank says so.
// It is the info key alloc_shared_noncontig.
func NonContiguous() Option { return Info(keyNonContiguous, "true") }

const (
	keyName          = "farside_name"
	keyAlignment     = "mpi_minimum_memory_alignment"
	keyNonContiguous = "alloc_shared_noncontig"
	keyNoLocks       = "no_locks"
)

type infoKey struct {
	name, initial string
	valid         func(value string) bool
	fixed         bool // once the window exists
}

var infoKeys = [...]infoKey{
	{keyNoLocks, "false", isBool, false},
	{"accumulate_ordering", "rar,raw,war,waw", isOrdering, false},
	{"accumulate_ops", "same_op_no_op", func(v string) bool { return v == "same_op" || v == "same_op_no_op" }, false},
	{"mpi_accumulate_granularity", "0", func(v string) bool { return number(v) >= 0 }, false},
	{"same_size", "false", isBool, true},
	{"same_disp_unit", "false", isBool, true},
	{keyNonContiguous, "false", isBool, true},
	{keyAlignment, "64", isAlignment, true},
}

func isBool(v string) bool { return v == "true" || v == "false" }

// number returns -1 for what is not one.
func number(v string) int64 {
	n, err := strconv.ParseInt(v, 10, 64)
	if err != nil {
		return -1
	}
	return n
}

func isAlignment(v string) bool {
	n := number(v)
	return n > 0 && n&(n-1) == 0 && n <= engine.MaxAlign
}

func isOrdering(v string) bool {
	for order := range strings.SplitSeq(v, ",") {
		if !slices.Contains([]string{"rar", "raw", "war", "waw"}, strings.TrimSpace(order)) {
			return v == "none"
		}
	}
	return true
}

// hints are the info keys that were given. A value of this type is never changed.
type hints map[string]string

// with returns h and the options. On a window that exists, keys that shaped it are ignored.
func (h hints) with(opts []Option, exists bool) (hints, error) {
	if len(opts) == 0 {
		return h, nil
	}
	merged := hints{}
	maps.Copy(merged, h)
	for _, o := range opts {
		value := strings.TrimSpace(o.value)
		i := slices.IndexFunc(infoKeys[:], func(k infoKey) bool { return k.name == o.key })
		switch {
		case o.key == keyName:
			merged[o.key] = o.value
		case i < 0:
		case !infoKeys[i].valid(value):
			return h, faultf(ErrInfoValue, "%q is not a valid value of %s", o.value, o.key)
		case !exists || !infoKeys[i].fixed:
			merged[o.key] = value
		}
	}
	return merged, nil
}

func (h hints) isSet(key string) bool { return h[key] == "true" }

func (h hints) alignment() int64 {
	if v, ok := h[keyAlignment]; ok {
		return max(number(v), 64)
	}
	return 64
}

func (h hints) inUse() map[string]string {
	all := make(map[string]string, len(infoKeys))
	for _, k := range infoKeys {
		all[k.name] = cmp.Or(h[k.name], k.initial)
	}
	return all
}
