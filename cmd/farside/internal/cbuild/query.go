package cbuild

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// A Query is a question that a build system puts to the wrapper, in the spelling of Open MPI's or of MPICH's.
type Query string

const (
	// Version asks for the wrapper's version, which is the caller's to know.
	Version Query = "showme:version"

	wholeCommand   Query = "showme"
	compileCommand Query = "compile-info"
)

var spellings = map[string]Query{
	"showme": wholeCommand, "show": wholeCommand, "link-info": wholeCommand, "link_info": wholeCommand,
	"compile-info": compileCommand, "compile_info": compileCommand,
	"show-compile-info": "showme:compile", "show-link-info": "showme:link",
}

// TakeQuery returns the first query among the arguments, or "", and the arguments that are not queries.
func TakeQuery(args []string) (query Query, rest []string) {
	for _, arg := range args {
		name := strings.TrimLeft(arg, "-")
		q := spellings[name]
		if strings.HasPrefix(name, "showme:") {
			q = Query(name)
		}
		switch {
		case q == "" || name == arg:
			rest = append(rest, arg)
		case query == "":
			query = q
		}
	}
	return query, rest
}

// Answer returns the line that answers a query other than [Version], in words that a shell reads back unchanged.
func (p Prefix) Answer(query Query, args []string, cxx bool) (string, error) {
	checkCompile, checkLink, rest := p.takeCheck(args, cxx)
	compileFlags, linkFlags := slices.Concat(p.CompileFlags(), checkCompile), slices.Concat(checkLink, p.LinkFlags())
	parts := map[Query][]string{
		"showme:command": compiler(cxx),
		"showme:compile": compileFlags,
		"showme:link":    linkFlags,
		"showme:incdirs": {p.join("include")},
		"showme:libdirs": {p.join("lib")},
		"showme:libs":    {"farside", "m"},
	}
	words, known := parts[query]
	var err error
	switch {
	case known:
	case query == compileCommand:
		words = slices.Concat(compiler(cxx), compileFlags, rest)
	case query == wholeCommand && len(rest) == 0:
		words = slices.Concat(compiler(cxx), compileFlags, linkFlags)
	case query == wholeCommand:
		words, err = p.Command(args, cxx)
	default:
		err = fmt.Errorf("there is no --%s: the queries are %v", query, append(slices.Sorted(maps.Keys(parts)), Version))
	}
	for i, word := range words {
		if !plainWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " "), err
}

var plainWord = regexp.MustCompile(`^[\pL\pN_@%+=:,./-]+$`)
