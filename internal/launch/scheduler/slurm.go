package scheduler

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/farside/farside/internal/launch/hostlist"
	"github.com/farside/farside/internal/launch/remote"
)

// maxNodes bounds what a node list may expand to.
const maxNodes = 1 << 17

// slurm reads the allocation. The launcher may itself be confined to one task's CPUs, so srun starts every helper.
func slurm(env environment) (Allocation, error) {
	list, err := Slurm(env)
	return Allocation{List: list, Shell: remote.Srun(), EvenHere: true}, err
}

// Slurm returns the allocation's nodes with a slot for each task. Outside an allocation the list is empty.
func Slurm(getenv func(string) string) (hostlist.List, error) {
	var l hostlist.List
	if getenv("SLURM_JOB_ID") == "" || getenv("SLURM_JOB_NODELIST") == "" {
		return l, nil
	}
	nodes := getenv("SLURM_JOB_NODELIST")
	names, err := expandNodes(nodes)
	if err != nil {
		return l, fmt.Errorf("SLURM_JOB_NODELIST=%.80s: %w", nodes, err)
	}
	// Inside a step, SLURM_TASKS_PER_NODE describes the step and not the allocation.
	for _, variable := range []string{"SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"} {
		if counts := expandCounts(getenv(variable)); len(counts) == len(names) {
			for i, name := range names {
				err = cmp.Or(err, l.Add(hostlist.Host{Name: name, Slots: counts[i]}))
			}
			return l, err
		}
	}
	return l, fmt.Errorf("neither SLURM_TASKS_PER_NODE nor SLURM_JOB_CPUS_PER_NODE describes the %d nodes of %.80s: give --hosts", len(names), nodes)
}

// expandCounts expands "2(x3),1". It returns nil for anything else.
func expandCounts(text string) []int {
	var counts []int
	for item := range strings.SplitSeq(text, ",") {
		count, repeat, _ := strings.Cut(strings.TrimSuffix(item, ")"), "(x")
		n, errCount := strconv.Atoi(count)
		times, errTimes := strconv.Atoi(cmp.Or(repeat, "1"))
		if errCount != nil || errTimes != nil || times > maxNodes-len(counts) {
			return nil
		}
		for range times {
			counts = append(counts, n)
		}
	}
	return counts
}

var errTooManyNodes = fmt.Errorf("more than %d nodes", maxNodes)

// expandNodes expands "a[01-03,7],r[1-2]n[1-2],b".
func expandNodes(text string) ([]string, error) {
	var names []string
	for text != "" {
		stems := []string{""}
		for text != "" && text[0] != ',' {
			endings, rest, err := nextPart(text)
			if err != nil {
				return nil, err
			}
			if len(stems)*len(endings) > maxNodes-len(names) {
				return nil, errTooManyNodes
			}
			if stems, text = product(stems, endings), rest; len(stems[0]) > hostlist.MaxName {
				return nil, errors.New("a name is too long")
			}
		}
		names, text = append(names, stems...), strings.TrimPrefix(text, ",")
	}
	return names, nil
}

// nextPart returns the alternatives that text starts with: one piece of plain text, or the numbers in brackets.
func nextPart(text string) (alternatives []string, rest string, err error) {
	if text[0] != '[' {
		end := strings.IndexAny(text+",", "[,")
		return []string{text[:end]}, text[end:], nil
	}
	ranges, rest, closed := strings.Cut(text[1:], "]")
	if !closed {
		return nil, "", errors.New("a bracket is not closed")
	}
	for item := range strings.SplitSeq(ranges, ",") {
		from, to, _ := strings.Cut(item, "-")
		low, errLow := strconv.ParseUint(from, 10, 32)
		high, errHigh := strconv.ParseUint(cmp.Or(to, from), 10, 32)
		if errLow != nil || errHigh != nil || high < low || len(from) > hostlist.MaxName {
			return nil, "", fmt.Errorf("%.40q is not a range", item)
		}
		if high-low >= uint64(maxNodes-len(alternatives)) {
			return nil, "", errTooManyNodes
		}
		for n := low; n <= high; n++ {
			alternatives = append(alternatives, fmt.Sprintf("%0*d", len(from), n))
		}
	}
	return alternatives, rest, nil
}

func product(stems, endings []string) []string {
	all := make([]string, 0, len(stems)*len(endings))
	for _, stem := range stems {
		for _, ending := range endings {
			all = append(all, stem+ending)
		}
	}
	return all
}
