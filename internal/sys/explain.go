package sys

import (
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"
)

type limitError struct {
	cause error
	limit string
}

func (e *limitError) Error() string { return e.cause.Error() + " (" + e.limit + ")" }
func (e *limitError) Unwrap() error { return e.cause }

// Explain adds the name and value of the limit behind EMFILE, ENFILE, ENOMEM or EFBIG.
// It returns nil, any other error, and one that it has already explained, unchanged.
func Explain(err error) error {
	if _, done := errors.AsType[*limitError](err); done {
		return err
	}
	switch {
	case errors.Is(err, unix.EMFILE):
		return &limitError{err, fmt.Sprintf("ulimit -n is %d", softLimit(unix.RLIMIT_NOFILE))}
	case errors.Is(err, unix.ENFILE):
		return &limitError{err, "the host has reached fs.file-max" + sysctlValue("fs/file-max")}
	case errors.Is(err, unix.EFBIG):
		return &limitError{err, fmt.Sprintf("ulimit -f is %d bytes, and also bounds shared memory", softLimit(unix.RLIMIT_FSIZE))}
	case errors.Is(err, unix.ENOMEM):
		return &limitError{err, memoryLimits()}
	}
	return err
}

// sysctlValue returns a clause with the value, or "" when there is no descriptor left to read it with.
func sysctlValue(name string) string {
	if value := readFile("/proc/sys/" + name); value != "" {
		return ", which is " + value
	}
	return ""
}

// memoryLimits names the likeliest reason for ENOMEM, which the kernel does not give.
func memoryLimits() string {
	const slack = 8 // one call can need several mappings, and some may have gone since
	mappings := countLines("/proc/self/maps")
	most, known := number(readFile("/proc/sys/vm/max_map_count"))
	switch limit := AddressSpaceLimit(); {
	case known && mappings+slack >= most:
		return fmt.Sprintf("vm.max_map_count is %d, and this process has reached it", most)
	case limit != 0:
		used, _ := field(strings.ReplaceAll(readFile("/proc/self/status"), "\t", " "), "VmSize:")
		return fmt.Sprintf("ulimit -v is %d KiB, of which %d are in use", limit>>10, used)
	case readFile("/proc/sys/vm/overcommit_memory") == "2":
		return "vm.overcommit_memory is 2, so reserved memory counts as used"
	}
	return fmt.Sprintf("the host's memory or the address space is exhausted: ulimit -v is unlimited, and vm.max_map_count is %d with %d in use", most, mappings)
}
