package sys

import (
	"math"
	"path"
	"slices"
	"strings"
	"sync"
)

// A cgroup is where one controller keeps its files for this process.
type cgroup struct {
	dirs []string // its own directory, then each visible ancestor: every one's limit binds
	v1   bool
}

type cgroups struct{ cpu, memory cgroup }

var ownCgroups = sync.OnceValue(func() cgroups {
	membership, mounts := readFile("/proc/self/cgroup"), readFile("/proc/self/mountinfo")
	return cgroups{findCgroup("cpu", membership, mounts), findCgroup("memory", membership, mounts)}
})

// findCgroup locates a controller, given the text of /proc/self/cgroup and /proc/self/mountinfo.
func findCgroup(controller, membership, mounts string) cgroup {
	group, v1 := cgroupPath(controller, membership)
	if group == "" {
		return cgroup{}
	}
	for line := range strings.SplitSeq(mounts, "\n") {
		// ID PARENT DEVICE ROOT MOUNTPOINT ... - TYPE SOURCE OPTIONS
		before, after, _ := strings.Cut(line, " - ")
		matches := strings.HasPrefix(after, "cgroup2 ")
		if v1 {
			matches = strings.HasPrefix(after, "cgroup ") && listed(controller, after[strings.LastIndexByte(after, ' ')+1:])
		}
		if !matches {
			continue
		}
		if f := strings.Fields(before); len(f) >= 5 {
			if dirs := ancestry(group, unescapeMount(f[3]), unescapeMount(f[4])); dirs != nil {
				return cgroup{dirs, v1}
			}
		}
	}
	return cgroup{}
}

// cgroupPath prefers version 1, because a controller mounted there is absent from version 2.
func cgroupPath(controller, membership string) (group string, v1 bool) {
	for line := range strings.SplitSeq(membership, "\n") {
		switch f := strings.SplitN(line, ":", 3); {
		case len(f) < 3:
		case listed(controller, f[1]):
			return f[2], true
		case f[0] == "0":
			group = f[2]
		}
	}
	return group, false
}

func listed(word, list string) bool { return slices.Contains(strings.Split(list, ","), word) }

func unescapeMount(s string) string {
	return strings.ReplaceAll(strings.ReplaceAll(s, `\040`, " "), `\134`, `\`)
}

// ancestry lists the directories of group and its ancestors, in a mount that shows root at point.
func ancestry(group, root, point string) (dirs []string) {
	below, ok := strings.CutPrefix(group+"/", strings.TrimSuffix(root, "/")+"/")
	if !ok || strings.HasPrefix(below, "../") {
		return nil
	}
	for below = path.Clean("/" + below); below != "/"; below = path.Dir(below) {
		dirs = append(dirs, point+below)
	}
	return append(dirs, point)
}

// cpus returns the tightest CPU quota, rounded up.
func (c cgroup) cpus() int {
	least := math.MaxInt
	for _, dir := range c.dirs {
		if quota, period := c.quota(dir); period > 0 {
			least = min(least, int((quota+period-1)/period))
		}
	}
	return least
}

// quota returns a period of 0 if dir sets no quota.
func (c cgroup) quota(dir string) (quota, period int64) {
	file := "/cpu.max"
	if c.v1 {
		file = "/cpu.cfs_quota_us"
	}
	first, second, _ := strings.Cut(readFile(dir+file), " ")
	quota, ok := number(first)
	if !ok {
		return 0, 0
	}
	if c.v1 {
		second = readFile(dir + "/cpu.cfs_period_us")
	}
	period, _ = number(second)
	return quota, period
}

// headroom returns the least memory that any level has left, and the file that holds its limit.
// Page cache counts as free. Shared memory does not: the kernel keeps it on the anonymous lists.
func (c cgroup) headroom() (least int64, limitFile string) {
	limitName, usageName, prefix := "/memory.max", "/memory.current", ""
	if c.v1 {
		limitName, usageName, prefix = "/memory.limit_in_bytes", "/memory.usage_in_bytes", "total_"
	}
	least = math.MaxInt64
	for _, dir := range c.dirs {
		limit, ok := number(readFile(dir + limitName))
		if !ok || limit >= 1<<62 { // version 1 writes "no limit" as a huge number
			continue
		}
		used, _ := number(readFile(dir + usageName))
		stat := readFile(dir + "/memory.stat")
		for _, reclaimable := range [...]string{"active_file", "inactive_file", "slab_reclaimable"} {
			n, _ := field(stat, prefix+reclaimable)
			used -= n
		}
		if left := max(limit-max(used, 0), 0); left < least {
			least, limitFile = left, dir+limitName
		}
	}
	return least, limitFile
}
