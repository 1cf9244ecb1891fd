package config

import (
	"fmt"
	"reflect"
	"strings"
	"sync/atomic"
)

// A Source says where a value came from.
type Source string

// The sources, from the weakest to the strongest.
const (
	FromDefault     Source = "default"
	FromEnvironment Source = "environment"
	FromFlag        Source = "--set"
	FromCode        Source = "code"
)

// Settings holds a value for every key. The values never change, and it is safe for concurrent use.
type Settings struct{ values []value }

type value struct {
	text   string
	parsed any // of its key's type
	source Source
	used   atomic.Bool
}

// Load works out every setting. Code overrides the --set flags that [FlagEnv] put in environ, and
// those override the FARSIDE_* variables. Within one source the last assignment wins, and an empty
// variable counts as unset. An unknown name or a bad value is an error even if it is overridden.
func Load(code []Assignment, environ []string) (*Settings, error) {
	s := &Settings{make([]value, len(table))}
	for i := range table {
		if err := s.set(i, table[i].fallback, FromDefault); err != nil {
			return nil, err
		}
	}
	flags, err := s.readEnvironment(environ)
	if err != nil {
		return nil, err
	}
	if err := s.assign(flags, FromFlag); err != nil {
		return nil, fmt.Errorf("--set: %w", err)
	}
	if err := s.assign(code, FromCode); err != nil {
		return nil, err
	}
	return s, nil
}

// readEnvironment applies the FARSIDE_* variables, and returns the --set flags found among them.
func (s *Settings) readEnvironment(environ []string) ([]Assignment, error) {
	var flags string
	for _, entry := range environ {
		name, text, _ := strings.Cut(entry, "=")
		if name == flagVariable {
			flags = text
		}
		if text == "" || !isSetting(name) || isServiceURL(name, text) {
			continue
		}
		i, err := find(name, (*setting).variable)
		if err != nil && isForeign(name) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("environment: %w", err)
		}
		if err := s.set(i, text, FromEnvironment); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return decodeFlags(flags)
}

func (s *Settings) assign(all []Assignment, source Source) error {
	for _, a := range all {
		i, err := find(a.Key, (*setting).key)
		if err != nil {
			return err
		}
		if err := s.set(i, a.Value, source); err != nil {
			return err
		}
	}
	return nil
}

func (s *Settings) set(i int, text string, source Source) error {
	parsed, err := table[i].read(text)
	if err != nil {
		return err
	}
	v := &s.values[i]
	v.text, v.parsed, v.source = text, parsed, source
	return nil
}

// Unused lists the keys that were given and that nothing has read.
func (s *Settings) Unused() []string {
	var keys []string
	for i := range s.values {
		if v := &s.values[i]; v.source != FromDefault && !v.used.Load() {
			keys = append(keys, table[i].name)
		}
	}
	return keys
}

// Conflict reports the first of code's assignments that is invalid, or that asks for another value
// than s holds. Two spellings of one value, such as 1M and 1024K, do not conflict.
func (s *Settings) Conflict(code []Assignment) error {
	asked := Settings{make([]value, len(table))}
	if err := asked.assign(code, FromCode); err != nil {
		return err
	}
	for i := range table {
		want, have := &asked.values[i], &s.values[i]
		if want.source == FromCode && !reflect.DeepEqual(want.parsed, have.parsed) {
			return fmt.Errorf("setting %s: cannot change to %q: the open pool has %q (%s)", table[i].name, want.text, have.text, have.source)
		}
	}
	return nil
}

// An Entry describes one setting and its value.
type Entry struct {
	Name     string // the key
	Variable string // the environment variable
	Value    string // as it was written
	Source   Source
	Default  string
	Accepts  string // the valid values, in words
	Help     string
}

// All describes every setting, in the table's order. It marks none as used.
func (s *Settings) All() []Entry {
	all := make([]Entry, len(table))
	for i := range table {
		t, v := &table[i], &s.values[i]
		all[i] = Entry{t.name, t.variable(), v.text, v.source, t.fallback, t.accepts, t.help}
	}
	return all
}
