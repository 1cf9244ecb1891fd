// Package engine is the machinery behind wpool: it turns an operation on a peer's memory into
// an instruction on a mapping (the direct path) or a request that the peer executes (the served path).
//
// A [Pool] is one rank. Its owner exposes a [Region], and origins reach that through a [Remote]
// and a [Context]. A handle uses workers; a worker has one endpoint for each peer that it has
// talked to; at the peer, an inlet executes what the endpoint sends. Whoever is in [Pool.Wait]
// polls for all of them, and the agent does when nobody is.
//
// Locks are taken in this order: Pool.polling, Pool.mu, endpoint.mu, then the leaves
// (every other mutex). None is held across a wait.
package engine
