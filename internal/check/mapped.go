package check

import "slices"

// Two ranks of which one has the other's memory for loads and stores can signal through it unseen. So each counts as
// following all that the other has done, whenever it ends a wait. To be ready for that, both settle after each completion.

// Mapping comes before the program is given a pointer into another rank's memory.
func (c *Checker) Mapping(rank int) {
	if c == nil || rank == c.me {
		return
	}
	c.mu.Lock()
	p := c.peer(rank)
	known := slices.Contains(c.neighbours, p)
	c.addNeighbour(p)
	c.mu.Unlock()
	if !known {
		c.settle(completions, rank)
		c.ask(p, roundTrip, encoder{byte(tagMapping)})
	}
}

func (c *Checker) addNeighbour(p *peer) {
	if !slices.Contains(c.neighbours, p) {
		c.neighbours = append(c.neighbours, p)
	}
}

func (c *Checker) lockedNeighbours() []*peer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.neighbours // which only grows
}

func (c *Checker) followNeighbours() {
	for _, p := range c.lockedNeighbours() {
		c.ask(p, roundTrip, encoder{byte(tagFollow)})
	}
}

func (c *Checker) settleForNeighbours() {
	if len(c.lockedNeighbours()) > 0 {
		c.settle(completions, nobody)
	}
}
