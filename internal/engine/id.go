package engine

import "github.com/farside/farside/internal/engine/job"

// NextID returns a new identifier in the series of that name. It needs no communication:
// ranks agree on it if they have asked for that name equally often.
func (p *Pool) NextID(name string) uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.names == nil {
		p.names = map[string]uint64{}
	}
	p.names[name]++
	return DeriveID(job.Digest([]byte(name)), p.names[name])
}

// LatestID returns what NextID last returned for that name.
func (p *Pool) LatestID(name string) uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return DeriveID(job.Digest([]byte(name)), p.names[name])
}

// DeriveID returns the n-th identifier under a parent. It is never zero.
func DeriveID(parent, n uint64) uint64 {
	x := parent + n*0x9e3779b97f4a7c15 // SplitMix64
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return max(x^x>>31, 1)
}
