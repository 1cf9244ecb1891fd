package osc

import (
	"cmp"
	"strings"
)

// An Assert is a promise about a program that lets a synchronisation call do less.
// Several may be given, or combined with |.
type Assert uint8

// The assertions.
const (
	// NoCheck on a lock says that no other rank holds or will ask for one that conflicts.
	// On Post and the matching Start, both of which must have it, it says that the Post came first.
	NoCheck   Assert = 1 << iota
	NoStore          // the caller has not stored to its part since the last synchronisation
	NoPut            // nobody will update the caller's part until the next one
	NoPrecede        // the fence completes no operations; all ranks must say so
	NoSucceed        // the fence opens no epoch; all ranks must say so
)

func (a Assert) String() string {
	var names []string
	for i, name := range []string{"NoCheck", "NoStore", "NoPut", "NoPrecede", "NoSucceed", "0x20", "0x40", "0x80"} {
		if a&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return cmp.Or(strings.Join(names, "|"), "0")
}

func combine(asserts []Assert, allowed Assert) (all Assert, err error) {
	for _, a := range asserts {
		all |= a
	}
	if all&^allowed != 0 {
		return 0, faultf(ErrAssert, "the call takes %v, and not %v", allowed, all&^allowed)
	}
	return all, nil
}
