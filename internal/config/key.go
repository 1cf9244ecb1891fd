package config

import (
	"fmt"
	"strings"
)

// A Key names a setting whose values have type T.
type Key[T any] struct{ index int }

// Name returns the key as users write it, such as "tcp.interface".
func (k Key[T]) Name() string { return table[k.index].name }

// Get returns the setting's value and marks it as used. It is safe for concurrent use.
// The caller must not change a slice that it returns.
func (k Key[T]) Get(s *Settings) T {
	v := &s.values[k.index]
	if !v.used.Load() {
		v.used.Store(true)
	}
	return v.parsed.(T)
}

// A setting is one line of the table, with its type erased.
type setting struct {
	name, fallback, accepts, help string
	parse                         func(string) (any, bool)
}

// table is in the order of declaration, and never changes after package initialisation.
var table = make([]setting, 0, 32)

func define[T any](name, fallback string, f format[T], help string) Key[T] {
	parse := func(s string) (any, bool) { return f.parse(s) }
	table = append(table, setting{name, fallback, f.accepts, help, parse})
	return Key[T]{len(table) - 1}
}

func (s *setting) key() string { return s.name }

func (s *setting) variable() string {
	return envPrefix + strings.ToUpper(strings.ReplaceAll(s.name, ".", "_"))
}

func (s *setting) read(value string) (any, error) {
	if strings.IndexByte(value, 0) < 0 {
		if v, ok := s.parse(value); ok {
			return v, nil
		}
	}
	return nil, fmt.Errorf("setting %s: bad value %.80q: want %s", s.name, value, s.accepts)
}

// find returns the index of the setting that spell spells as name.
func find(name string, spell func(*setting) string) (int, error) {
	for i := range table {
		if spell(&table[i]) == name {
			return i, nil
		}
	}
	return 0, fmt.Errorf("unknown setting %.80q: the nearest is %s (farside info lists them all)", name, nearest(name, spell))
}
