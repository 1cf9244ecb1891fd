package coll

import (
	"unsafe"
)

// ForeignSignature returns the flag that a [Group.Barrier] of that kind posts, but for the step's bits.
func (k Kind) ForeignSignature() uint64 { return uint64((&signature{kind: k}).pack()) << stepBits }

// A ForeignArea is all that code in another language needs to run a collective of one step by itself.
//
// It enters by making State odd, as [Group.enter] does. It posts its data and its flag for the step after Step.
// Once it has seen that flag from every member, it stores the step's number in Step, and the next even number in State.
// Until then it may give up: it puts State back, and calls the group's own method, which posts the same again.
// It must give up if it was the last to come and the event count has sleepers, since they are then its to wake.
//
// State and Step point into the group, which the caller keeps alive.
type ForeignArea struct {
	State, Step, Sleepers unsafe.Pointer
	// Flags, Slots and Stages are where the first member posts in even and in odd steps. The data of a flag follows its word.
	Flags, Slots, Stages          [2]unsafe.Pointer
	FlagSize, SlotSize, StageSize int
	// Data goes in the first of the three that holds it.
	FlagData, SlotData, StageData int
	StepMask                      uint64
	Members, Me                   int
}

// ForeignArea describes the group's area. It is zero unless that holds all of the members.
func (g *Group) ForeignArea() (f ForeignArea) {
	if !g.oneArea() {
		return f
	}
	a := &g.area
	f = ForeignArea{
		State: unsafe.Pointer(&g.state), Step: unsafe.Pointer(&a.step), Sleepers: unsafe.Pointer(a.event.Sleepers()),
		FlagSize: flagSize, SlotSize: slotSize, StageSize: a.stage, FlagData: flagData, SlotData: slotData, StageData: slotData,
		StepMask: stepMask, Members: len(g.ranks), Me: g.me,
	}
	for set := range 2 {
		f.Flags[set], f.Slots[set] = unsafe.Pointer(&a.flags[set][0]), unsafe.Pointer(&a.slots[set][0].data)
		if !g.unstaged {
			f.Stages[set], f.StageData = unsafe.Pointer(&a.stages[set][0]), shortData
		}
	}
	return f
}
