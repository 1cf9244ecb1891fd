package engine

// PublicRemote is a Remote with no exported field, so that wpool can define its type from it.
type PublicRemote struct{ remote Remote }

// Inner returns the Remote.
func (r *PublicRemote) Inner() *Remote { return &r.remote }
