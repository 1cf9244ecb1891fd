package transport

// A Describer is a Driver that can tell people what it uses. It is safe for concurrent use, and does not communicate.
type Describer interface {
	// Describe is about the way to one rank.
	Describe(rank int) Description
}

// A Description is a driver's account of itself, in plain words.
type Description struct {
	Device string  // such as "mlx5_0 port 1, InfiniBand, 200 Gb/s"
	Why    string  // that one and no other
	Limits []Limit // those that slow this job, or are about to
}

// A Limit is something in the way, and what a user can do about it.
type Limit struct{ What, Remedy string }
