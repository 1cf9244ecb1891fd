package main

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// A routine is one variant of a family, as text for a macro with the parameters N, T and S.
type routine struct {
	result, name string
	genericName  string
	params       []string
	body         string
}

var prototypeParts = regexp.MustCompile(`^(\w+) (\S+)\((.*)\)$`)

// routines returns the plain variant, and then the one with a context if there is one.
func (f family) routines() []routine {
	all := []routine{f.routine("shmem_", "SHMEM_CTX_DEFAULT")}
	if f.forms&withContext != 0 {
		r := f.routine("shmem_ctx_", "ctx")
		r.params = slices.Insert(r.params, 0, "shmem_ctx_t ctx")
		all = append(all, r)
	}
	return all
}

func (f family) routine(prefix, ctx string) routine {
	parts := prototypeParts.FindStringSubmatch(f.prototype)
	return routine{
		result:      parts[1],
		name:        strings.TrimSuffix(prefix+strings.Replace(parts[2], "@", "##N##", 1), "##"),
		genericName: "shmem" + strings.TrimPrefix(parts[2], "@"),
		params:      strings.Split(parts[3], ", "),
		body:        strings.ReplaceAll(f.body, "CTX", ctx),
	}
}

func (r routine) paramList() string { return strings.Join(r.params, ", ") }

func (r routine) arguments() string {
	names := make([]string, len(r.params))
	for i, param := range r.params {
		names[i] = param[strings.LastIndexAny(param, " *")+1:]
	}
	return strings.Join(names, ", ")
}

func (c class) elements() (members []element) {
	for name := range strings.FieldsSeq(c.members) {
		members = append(members, elements[slices.IndexFunc(elements, func(e element) bool { return e.name == name })])
	}
	return members
}

// distinct leaves out the typedefs of types that the class has already: selection cannot tell them apart.
func (c class) distinct() (members []element) {
	seen := map[string]bool{}
	for _, e := range c.elements() {
		if basic := cmp.Or(e.basic, e.ctype); !seen[basic] {
			seen[basic] = true
			members = append(members, e)
		}
	}
	return members
}

func classesOf(all []family) (classes []class) {
	for _, f := range all {
		if !slices.Contains(classes, f.class) {
			classes = append(classes, f.class)
		}
	}
	return classes
}
