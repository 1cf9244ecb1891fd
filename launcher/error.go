package launcher

import "syscall"

// Error is the first real failure of a job. Ranks that failed only because of it are not blamed.
// After a timeout it matches context.DeadlineExceeded, and after a cancellation the context's cause.
type Error struct {
	// Rank is the rank at fault, or -1 if no single rank is.
	Rank int
	// Host is where the failure happened. It is empty if the job has no Hosts, or no host is at fault.
	Host string
	// Status is the job's exit status: the rank's own, 128 plus a signal's number, 124 after a timeout,
	// 126 or 127 if the program could not be executed or found, and otherwise 1.
	Status int
	// Signal is what killed the rank or interrupted the job, or 0.
	Signal syscall.Signal

	text  string
	cause error
}

// Error names the rank, the host and the cause. After a timeout, further lines say what each rank was waiting for.
func (e *Error) Error() string { return e.text }

// Unwrap returns the error behind a failure that was not a rank's, or nil.
func (e *Error) Unwrap() error { return e.cause }
