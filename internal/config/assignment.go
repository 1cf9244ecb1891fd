package config

import (
	"fmt"
	"strconv"
	"strings"
)

const (
	envPrefix    = "FARSIDE_"
	flagVariable = "FARSIDE_JOB_SET" // carries the launcher's --set flags
)

// An Assignment gives a setting a value, both as the user wrote them.
type Assignment struct{ Key, Value string }

// Parse reads "key=value" and checks it.
func Parse(s string) (Assignment, error) {
	key, value, ok := strings.Cut(s, "=")
	if !ok {
		return Assignment{}, fmt.Errorf("setting %.80q: want key=value", s)
	}
	a := Assignment{key, value}
	if err := Check(a); err != nil {
		return Assignment{}, err
	}
	return a, nil
}

// Check reports an unknown key, with the nearest valid one, or a bad value.
func Check(a Assignment) error {
	_, _, err := a.resolve()
	return err
}

func (a Assignment) resolve() (index int, parsed any, err error) {
	if index, err = find(a.Key, (*setting).key); err != nil {
		return 0, nil, err
	}
	parsed, err = table[index].read(a.Value)
	return index, parsed, err
}

// FlagEnv returns the one NAME=value environment entry that carries --set flags to a rank.
// It is printable ASCII, whatever the flags hold.
func FlagEnv(flags []Assignment) string {
	quoted := make([]string, len(flags))
	for i, a := range flags {
		quoted[i] = strconv.QuoteToASCII(a.Key + "=" + a.Value)
	}
	return flagVariable + "=" + strings.Join(quoted, " ")
}

// decodeFlags reads the value of the entry that FlagEnv wrote.
func decodeFlags(s string) ([]Assignment, error) {
	var flags []Assignment
	for s != "" {
		quoted, err := strconv.QuotedPrefix(s)
		if err != nil {
			return nil, fmt.Errorf("%s is damaged at %.40q: only the launcher should set it", flagVariable, s)
		}
		flag, _ := strconv.Unquote(quoted) // QuotedPrefix has checked it
		key, value, _ := strings.Cut(flag, "=")
		flags = append(flags, Assignment{key, value})
		s = strings.TrimPrefix(s[len(quoted):], " ")
	}
	return flags, nil
}
