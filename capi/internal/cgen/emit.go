package main

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

func classLists(all []family) string {
	var b strings.Builder
	b.WriteString("/* Each list calls X(name, type, size, ...). A DISTINCT list has no two names for one type. */\n")
	list := func(name string, members []element) {
		fmt.Fprintf(&b, "\n#define FARSIDE_%s(X, A, B)", name)
		for i, e := range members {
			if i%3 == 0 {
				b.WriteString(" \\\n   ")
			}
			fmt.Fprintf(&b, " X(%s, %s, %s, A, B)", e.name, e.ctype, cmp.Or(e.size, "sizeof("+e.ctype+")"))
		}
		b.WriteString("\n")
	}
	for _, c := range classesOf(all) {
		list(c.name+"_TYPES", c.elements())
		if slices.ContainsFunc(all, func(f family) bool { return f.class == c && f.forms&generic != 0 }) {
			list("DISTINCT_"+c.name+"_TYPES", c.distinct())
		}
	}
	return b.String()
}

// expansions returns, for each class, a macro with a line for each of its routines, and its use on the class's list.
func expansions(all []family, list string, line func(routine) string) string {
	var b strings.Builder
	for _, c := range classesOf(all) {
		b.WriteString("#define FARSIDE_EACH(N, T, S, A, B)")
		for _, f := range all {
			if f.class != c {
				continue
			}
			for _, r := range f.routines() {
				b.WriteString(" \\\n    " + line(r))
			}
		}
		fmt.Fprintf(&b, "\nFARSIDE_%s%s_TYPES(FARSIDE_EACH, 0, 0)\n#undef FARSIDE_EACH\n\n", list, c.name)
	}
	return strings.TrimSuffix(b.String(), "\n")
}

func declarations(all []family) string {
	return expansions(all, "", func(r routine) string { return fmt.Sprintf("%s %s(%s);", r.result, r.name, r.paramList()) })
}

func definitions(all []family) string {
	return expansions(all, "", func(r routine) string {
		return fmt.Sprintf("ROUTINE(%s, %s, %s) { %s; }", r.result, r.name, r.paramList(), r.body)
	})
}

var writtenPrototype = regexp.MustCompile(`(?m)^(?:FARSIDE_NORETURN )?\w+ \*?(\w+)\(.*[;,]$`)

// profiled declares the second name of each routine: the typed ones, and those in the written header.
func profiled(all []family, header string) string {
	twin := func(name string) string { return fmt.Sprintf("extern __typeof__(%s) p%s;", name, name) }
	var b strings.Builder
	plain, overloaded, _ := strings.Cut(header, "/* Type-generic names. */")
	for _, match := range writtenPrototype.FindAllStringSubmatch(plain, -1) {
		if name := match[1]; !strings.Contains(overloaded, "#define "+name+"(") {
			b.WriteString(twin(name) + "\n")
		}
	}
	return b.String() + "\n" + expansions(all, "", func(r routine) string { return twin(r.name) })
}

func generics(all []family) []family {
	return slices.DeleteFunc(slices.Clone(all), func(f family) bool { return f.forms&generic == 0 })
}

func overloads(all []family) string {
	return expansions(generics(all), "DISTINCT_", func(r routine) string {
		return fmt.Sprintf("inline __attribute__((__always_inline__)) %s %s(%s) { return %s(%s); }", r.result, r.genericName, r.paramList(), r.name, r.arguments())
	})
}

func selections(all []family) string {
	var b strings.Builder
	for _, f := range generics(all) {
		r := f.routines()[0]
		selector := "FARSIDE_SELECT"
		switch {
		case f.forms&withContext != 0:
			selector += "_WITH_CONTEXT"
		case r.params[0] == "shmem_team_t team":
			selector += "_AFTER_TEAM"
		}
		fmt.Fprintf(&b, "#define %s(...) %s(FARSIDE_DISTINCT_%s_TYPES, %s, __VA_ARGS__)\n",
			r.genericName, selector, f.class.name, strings.TrimPrefix(r.genericName, "shmem"))
	}
	return b.String()
}
