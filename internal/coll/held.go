package coll

// Held is a group that one goroutine has taken for a collective of several steps. Between the steps,
// as during them, any other collective on the group fails with [ErrBusy]. All of them count as one
// collective, for the status report and for an observer.
type Held Group

// Hold runs steps, which every member begins with one that names the [Kind].
func (g *Group) Hold(steps func(h *Held) error) (err error) {
	if err := g.enter(); err != nil {
		return err
	}
	defer g.exit(&err)
	return steps((*Held)(g))
}

// Agree is [Group.Agree] as a step.
func (h *Held) Agree(k Kind, value uint64, mine error) error {
	g := (*Group)(h)
	return g.stepped(g.agree(signature{kind: k, value: value}, mine))
}

// Arguments are what the members of a collective must agree on.
type Arguments struct {
	Digest  uint64
	Element Element
	// Describe continues the name of the Kind, as in "of 64 bytes". It is called only after a mismatch.
	Describe func() string
}

// AgreeOn is [Held.Agree] whose mismatch shows the arguments of both sides.
func (h *Held) AgreeOn(k Kind, args Arguments, mine error) error {
	g := (*Group)(h)
	g.arguments = args.Describe
	err := g.agree(signature{kind: k, element: args.Element, value: args.Digest}, mine)
	g.arguments = nil
	return g.stepped(err)
}

// Allgather is [Group.Allgather] as a step.
func (h *Held) Allgather(dst, src []byte) error {
	g := (*Group)(h)
	return g.stepped(g.allgather(Untyped, dst, src))
}

// A Team is a *shmem.Team, which this package cannot name.
type Team interface{ NPEs() int }

// OfTeam returns a team's group, or why the team cannot be used. Package shmem sets it, for the
// layers that are built on teams.
var OfTeam func(t Team) (*Group, error)
