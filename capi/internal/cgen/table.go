package main

import (
	"slices"
	"strings"
)

// An element is what a routine's name says that it moves: a type, or only a size.
type element struct {
	name, ctype string
	basic       string // the type that a typedef stands for on 64-bit Linux
	size        string // in bytes, where ctype is void
}

var elements = []element{
	{name: "float", ctype: "float"}, {name: "double", ctype: "double"}, {name: "longdouble", ctype: "long double"},
	{name: "complexf", ctype: "float _Complex"}, {name: "complexd", ctype: "double _Complex"},
	{name: "char", ctype: "char"}, {name: "schar", ctype: "signed char"}, {name: "uchar", ctype: "unsigned char"},
	{name: "short", ctype: "short"}, {name: "ushort", ctype: "unsigned short"},
	{name: "int", ctype: "int"}, {name: "uint", ctype: "unsigned int"},
	{name: "long", ctype: "long"}, {name: "ulong", ctype: "unsigned long"},
	{name: "longlong", ctype: "long long"}, {name: "ulonglong", ctype: "unsigned long long"},
	{name: "int8", ctype: "int8_t", basic: "signed char"}, {name: "uint8", ctype: "uint8_t", basic: "unsigned char"},
	{name: "int16", ctype: "int16_t", basic: "short"}, {name: "uint16", ctype: "uint16_t", basic: "unsigned short"},
	{name: "int32", ctype: "int32_t", basic: "int"}, {name: "uint32", ctype: "uint32_t", basic: "unsigned int"},
	{name: "int64", ctype: "int64_t", basic: "long"}, {name: "uint64", ctype: "uint64_t", basic: "unsigned long"},
	{name: "size", ctype: "size_t", basic: "unsigned long"}, {name: "ptrdiff", ctype: "ptrdiff_t", basic: "long"},
	{name: "mem", ctype: "void", size: "1"}, {name: "8", ctype: "void", size: "1"}, {name: "16", ctype: "void", size: "2"},
	{name: "32", ctype: "void", size: "4"}, {name: "64", ctype: "void", size: "8"}, {name: "128", ctype: "void", size: "16"},
}

// A class is one of the specification's tables of types.
type class struct{ name, members string }

const (
	wide     = "int long longlong uint ulong ulonglong int32 int64 uint32 uint64 size ptrdiff"
	integers = "char schar uchar short ushort " + wide + " int8 int16 uint8 uint16"
	reals    = "float double longdouble "
)

var (
	rma         = class{"RMA", reals + integers}
	sized       = class{"SIZED", "8 16 32 64 128"}
	mem         = class{"MEM", "mem"}
	words       = class{"WORD", "32 64"}
	standardAMO = class{"AMO", wide}
	extendedAMO = class{"EXTENDED_AMO", "float double " + wide}
	bitwiseAMO  = class{"BITWISE_AMO", "uint ulong ulonglong int32 int64 uint32 uint64"}
	waitable    = class{"WAIT", "short ushort " + wide}
	integer     = class{"INTEGER", integers}
	arithmetic  = class{"ARITHMETIC", reals + integers + " complexf complexd"}
)

// A form says which variants a family has beside the plain one.
type form uint8

const (
	withContext form = 1 << iota // shmem_ctx_NAME
	generic                      // a name without the type, for C11 and C++
)

// A family is one routine for each member of a class. In the prototype, @ stands for the member's name
// and T for its type. The body may also use S, its size, and CTX.
type family struct {
	class           class
	forms           form
	prototype, body string
}

func families() []family {
	return slices.Concat(transfers(), atomics(), waits(), collectives(), reductions())
}

// typedAndSized returns shmem_TYPE_VERBSUFFIX, and shmem_VERBSIZESUFFIX for each class of sizes.
func typedAndSized(forms form, result, verb, suffix, params, body string, sizes ...class) []family {
	all := []family{{rma, forms | generic, result + " @_" + verb + suffix + "(" + params + ")", body}}
	for _, c := range sizes {
		all = append(all, family{c, forms, result + " " + verb + "@" + suffix + "(" + params + ")", body})
	}
	return all
}

func transfers() []family {
	const (
		buffers = "T *dest, const T *source, "
		signal  = "size_t nelems, uint64_t *sig_addr, uint64_t signal, int sig_op, int pe"
		strides = "ptrdiff_t dst, ptrdiff_t sst, "
		call    = "(__func__, CTX, dest, source, bytes_of(nelems, S), "
	)
	all := []family{
		{rma, withContext | generic, "void @_p(T *dest, T value, int pe)", "put_value(__func__, CTX, dest, &value, S, pe)"},
		{rma, withContext | generic, "T @_g(const T *source, int pe)", "T value; get_value(__func__, CTX, &value, source, S, pe); return value"},
	}
	add := func(verb, suffix, params, body string, sizes ...class) {
		all = append(all, typedAndSized(withContext, "void", verb, suffix, buffers+params, body, sizes...)...)
	}
	for _, mode := range []struct{ suffix, name string }{{"", "BLOCKING"}, {"_nbi", "NONBLOCKING"}} {
		add("put", mode.suffix, "size_t nelems, int pe", "farside_put"+call+"pe, "+mode.name+")", sized, mem)
		add("get", mode.suffix, "size_t nelems, int pe", "farside_get"+call+"pe, "+mode.name+")", sized, mem)
		add("put", "_signal"+mode.suffix, signal, "farside_put_signal"+call+"sig_addr, signal, sig_op, pe, "+mode.name+")", sized, mem)
	}
	for _, verb := range []string{"put", "get"} {
		strided := "farside_" + verb + "_strided(__func__, CTX, dest, source, STRIDES(S, dst, sst, "
		add("i"+verb, "", strides+"size_t nelems, int pe", strided+"1, nelems), pe)", sized)
		add("ib"+verb, "", strides+"size_t bsize, size_t nblocks, int pe", strided+"bsize, nblocks), pe)", sized)
	}
	return all
}

func atomics() (all []family) {
	const value = "T *dest, T value"
	for _, a := range []struct {
		class                class
		plain, fetching      string // "" where there is no such routine
		oldPlain, oldFetches string // deprecated names, which other libraries offer for every type
		params, operation    string
	}{
		{extendedAMO, "", "fetch", "", "fetch", "const T *source", "AMO_LOAD, source, 0, 0"},
		{extendedAMO, "set", "swap", "set", "swap", value, "AMO_SWAP, dest, value, 0"},
		{standardAMO, "", "compare_swap", "", "cswap", "T *dest, T cond, T value", "AMO_COMPARE_SWAP, dest, value, cond"},
		{standardAMO, "inc", "fetch_inc", "inc", "finc", "T *dest", "AMO_ADD, dest, 1, 0"},
		{standardAMO, "add", "fetch_add", "add", "fadd", value, "AMO_ADD, dest, value, 0"},
		{bitwiseAMO, "and", "fetch_and", "", "", value, "AMO_AND, dest, value, 0"},
		{bitwiseAMO, "or", "fetch_or", "", "", value, "AMO_OR, dest, value, 0"},
		{bitwiseAMO, "xor", "fetch_xor", "", "", value, "AMO_XOR, dest, value, 0"},
	} {
		params, args := a.params+", int pe)", "(T, CTX, "+a.operation+", pe)"
		if a.plain != "" {
			all = append(all, family{a.class, withContext | generic, "void @_atomic_" + a.plain + "(" + params, "AMO" + args})
		}
		all = append(all,
			family{a.class, withContext | generic, "T @_atomic_" + a.fetching + "(" + params, "return FETCHING_AMO" + args},
			family{a.class, withContext | generic, "void @_atomic_" + a.fetching + "_nbi(T *fetch, " + params, "NONBLOCKING_AMO(fetch, " + args[1:]})
		if a.oldPlain != "" {
			all = append(all, family{a.class, generic, "void @_" + a.oldPlain + "(" + params, "AMO" + args})
		}
		if a.oldFetches != "" {
			all = append(all, family{a.class, generic, "T @_" + a.oldFetches + "(" + params, "return FETCHING_AMO" + args})
		}
	}
	return all
}

func waits() []family {
	const one = "(__func__, WAIT_SET(T, ALL, ivar, 1, NULL, NULL, "
	all := []family{
		{waitable, generic, "void @_wait_until(T *ivar, int cmp, T cmp_value)", "farside_wait" + one + "cmp, &cmp_value, 0))"},
		{waitable, generic, "int @_test(T *ivar, int cmp, T cmp_value)", "return farside_test" + one + "cmp, &cmp_value, 0))"},
		{waitable, generic, "void @_wait(T *ivar, T cmp_value)", "farside_wait" + one + "SHMEM_CMP_NE, &cmp_value, 0))"},
	}
	for _, q := range []struct{ name, waitResult, testResult, param, indices string }{
		{"all", "void", "int", "", "NULL"},
		{"any", "size_t", "size_t", "", "NULL"},
		{"some", "size_t", "size_t", "size_t *indices, ", "indices"},
	} {
		for _, v := range []struct{ suffix, param, values string }{
			{"", "T cmp_value", "&cmp_value, 0"},
			{"_vector", "const T *cmp_values", "cmp_values, 1"},
		} {
			rest := q.name + v.suffix + "(T *ivars, size_t nelems, " + q.param + "const int *status, int cmp, " + v.param + ")"
			set := "(__func__, WAIT_SET(T, " + strings.ToUpper(q.name) + ", ivars, nelems, " + q.indices + ", status, cmp, " + v.values + "))"
			wait := "farside_wait" + set
			if q.waitResult != "void" {
				wait = "return " + wait
			}
			all = append(all,
				family{waitable, generic, q.waitResult + " @_wait_until_" + rest, wait},
				family{waitable, generic, q.testResult + " @_test_" + rest, "return farside_test" + set})
		}
	}
	return all
}

const (
	activeSetParams = "int PE_start, int logPE_stride, int PE_size, "
	activeSet       = "ACTIVE_SET(PE_start, logPE_stride, PE_size, pSync)"
)

func collectives() (all []family) {
	for _, c := range []struct{ verb, function, params, args string }{
		{"broadcast", "farside_broadcast", "size_t nelems, int PE_root", "bytes_of(nelems, S), PE_root"},
		{"collect", "farside_go_collect", "size_t nelems", "bytes_of(nelems, S)"},
		{"fcollect", "farside_fcollect", "size_t nelems", "bytes_of(nelems, S)"},
		{"alltoall", "farside_go_alltoall", "size_t nelems", "bytes_of(nelems, S)"},
		{"alltoalls", "farside_go_alltoalls", "ptrdiff_t dst, ptrdiff_t sst, size_t nelems", "STRIDES(S, dst, sst, 1, nelems)"},
	} {
		params := "T *dest, const T *source, " + c.params
		call := func(group, element string) string {
			return c.function + "(__func__, " + group + ", " + element + ", dest, source, " + c.args + ")"
		}
		forms := typedAndSized(0, "int", c.verb, "", "shmem_team_t team, "+params, "return "+call("TEAM(team)", "BYTES"), mem)
		forms[0].body = "return " + call("TEAM(team)", "ELEMENT(T)")
		all = append(all, forms...)
		all = append(all, family{words, 0, "void " + c.verb + "@(" + params + ", " + activeSetParams + "long *pSync)", call(activeSet, "BYTES")})
	}
	return all
}

func reductions() (all []family) {
	call := func(group, op, extent, count string) string {
		return "farside_reduce(__func__, " + group + ", dest, source, " + count + ", REDUCTION(T, OP_" + strings.ToUpper(op) + ", " + extent + "))"
	}
	for _, r := range []struct {
		op    string
		class class
	}{{"and", integer}, {"or", integer}, {"xor", integer}, {"max", rma}, {"min", rma}, {"sum", arithmetic}, {"prod", arithmetic}} {
		all = append(all,
			family{r.class, generic, "int @_" + r.op + "_reduce(shmem_team_t team, T *dest, const T *source, size_t nreduce)",
				"return " + call("TEAM(team)", r.op, "TOTAL", "nreduce")},
			family{r.class, 0, "void @_" + r.op + "_to_all(T *dest, const T *source, int nreduce, " + activeSetParams + "T *pWrk, long *pSync)",
				"(void)pWrk; " + call(activeSet, r.op, "TOTAL", "nreduce")})
	}
	for _, scan := range []string{"inscan", "exscan"} {
		all = append(all, family{arithmetic, generic, "int @_sum_" + scan + "(shmem_team_t team, T *dest, const T *source, size_t nelems)",
			"return " + call("TEAM(team)", "sum", strings.ToUpper(scan), "nelems")})
	}
	return all
}
