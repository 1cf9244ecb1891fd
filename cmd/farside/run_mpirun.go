package main

import (
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/launcher"
)

// This file has the flags of Open MPI's mpirun, 4 and 5, and of MPICH's Hydra. Those that mean something here are
// honoured, and those that only tune the other runtime are ignored with a warning. Any other is unknown.

// synonyms are their names for our flags.
var synonyms = map[string]string{
	"np": "ranks", "c": "ranks", "host": "hosts", "hostlist": "hosts",
	"machinefile": "hostfile", "machine": "hostfile", "default-hostfile": "hostfile", "wd": "wdir",
	"N": "ranks-per-host", "npernode": "ranks-per-host", "ppn": "ranks-per-host", "perhost": "ranks-per-host",
	"binding": "bind-to", "cpu-list": "cpu-set", "prepend-rank": "tag-output", "l": "tag-output",
	"output-filename": "output-dir", "output-directory": "output-dir", "do-not-launch": "dry-run",
	"output-proctable": "report-bindings", "launcher-exec": "ssh", "bootstrap-exec": "ssh",
}

// shorthands are flags that stand for one of ours with a certain value, in which % is the flag's own.
var shorthands = map[string]string{
	"pernode": "ranks-per-host=1", "npersocket": "map-by=ppr:%:socket", "ppr": "map-by=ppr:%",
	"bynode": "map-by=node", "byslot": "map-by=slot", "bycore": "map-by=core", "bysocket": "map-by=socket",
	"bind-to-core": "bind-to=core", "bind-to-socket": "bind-to=socket", "bind-to-none": "bind-to=none",
	"cpus-per-proc": "map-by=:pe=%", "cpus-per-rank": "map-by=:pe=%", "use-hwthread-cpus": "map-by=:hwtcpus",
	"oversubscribe": "map-by=:oversubscribe", "nooversubscribe": "map-by=:nooversubscribe",
	"nolocal": "map-by=:nolocal", "skip-launch-node": "map-by=:nolocal",
	"iface":                "set=" + config.TCPInterface.Name() + "=%",
	"disable-auto-cleanup": "set=" + config.PeerFailure.Name() + "=report",
	"enable-recovery":      "set=" + config.PeerFailure.Name() + "=report",
}

// ignored has the flags that only tune the other runtime, by the number of their values.
var ignored = [...]string{
	0: `v verbose noprefix novm d debug-devel debug-daemons debug-daemons-file leave-session-attached do-not-resolve
		use-regexp show-progress disable-recovery report-child-jobs-separately get-stack-traces display-topo
		enable-x disable-x disable-hostname-propagation enable-hostname-propagation hybrid-hosts profile pmi-port
		print-all-exitcodes`,
	1: `prefix am tune launch-agent personality max-vm-size tmpdir report-uri
		rmk topolib demux membind nameserver usize localhost memory-alloc-kinds`,
	2: `omca pmixmca gpmixmca`,
}

// alreadySo has the flags that ask for what farside run does anyway.
const alreadySo = "allow-run-as-root report-state-on-timeout"

func (p *parser) declareForeign() {
	p.foreign = make(map[string]runFlag)
	declare := func(names string, flag runFlag) {
		for name := range strings.FieldsSeq(names) {
			p.foreign[name] = flag
		}
	}
	turnOn := func(option *bool) runFlag {
		return runFlag{apply: func([]string) error { *option = true; return nil }}
	}
	for values, names := range ignored {
		declare(names, runFlag{values: values, apply: p.ignore})
	}
	for name, meaning := range shorthands {
		own, value, _ := strings.Cut(meaning, "=")
		declare(name, runFlag{values: strings.Count(value, "%"), toggle: name == "oversubscribe", apply: func(values []string) error {
			return p.own.Lookup(own).Value.Set(strings.Replace(value, "%", strings.Join(values, ""), 1))
		}})
	}
	declare(alreadySo, runFlag{toggle: true, apply: func([]string) error { return nil }})
	declare("V version info", turnOn(&p.showVersion))
	declare("q quiet", turnOn(&p.quiet))
	declare("display-map display-devel-map display-diffable-map print-rank-map", turnOn(&p.showMap))
	declare("display-allocation display-devel-allocation", turnOn(&p.showHosts))
	declare("merge-stderr-to-stdout", turnOn(&p.mergeOutput))
	declare("display", oneValue(p.display))
	declare("output", oneValue(p.output))
	declare("rank-by", oneValue(p.mapping.parseRankBy))
	declare("app configfile", oneValue(func(path string) error { p.appFile = path; return nil }))
	declare("launcher bootstrap", oneValue(p.chooseLauncher))
	declare("mca gmca prtemca", runFlag{values: 2, apply: p.mca})
	declare("genvlist", oneValue(func(names string) error { return p.export(&p.job.Env, strings.Split(names, ",")...) }))
	declare("envlist", oneValue(func(names string) error { return p.export(&p.program().Env, strings.Split(names, ",")...) }))
	declare("genvall envall", runFlag{apply: func([]string) error {
		p.job.Env = append(slices.DeleteFunc(os.Environ(), describesThisHost), p.job.Env...)
		return nil
	}})
	p.declareBuildFlags()
}

func (p *parser) ignore(values []string) error {
	p.ignored = append(p.ignored, strings.Join(append([]string{p.typed}, values...), " "))
	return nil
}

// hydraEnv returns Hydra's -env or -genv, which take NAME VALUE or NAME=VALUE. words is what follows, up to three.
// Our own --env VAR[=value] may also be written with one dash, and holds wherever Hydra's reading is not possible.
func (p *parser) hydraEnv(name string, words []string) (runFlag, bool) {
	if name != "genv" && p.typed != "-env" {
		return runFlag{}, false
	}
	joined := len(words) > 0 && strings.Contains(words[0], "=")
	into := &p.job.Env
	if name == "env" {
		if joined || len(words) < 3 || p.isFlag(words[1]) {
			return runFlag{}, false
		}
		into = &p.program().Env
	}
	flag := runFlag{values: 2, apply: func(values []string) error { return p.export(into, strings.Join(values, "=")) }}
	if joined {
		flag.values = 1
	}
	return flag, true
}

func (p *parser) isFlag(word string) bool {
	name, _, _ := strings.Cut(strings.TrimLeft(word, "-"), "=")
	_, known := p.lookup(name)
	return known && word[0] == '-'
}

// describesThisHost reports a variable that would be wrong on another host, or in another job.
func describesThisHost(entry string) bool {
	const prefixes = `HOST= HOSTNAME= PWD= OLDPWD= SHLVL= _= DISPLAY= TMPDIR= XDG_RUNTIME_DIR= SSH_ KRB5CCNAME=
		CUDA_VISIBLE_DEVICES= PMI_ PMIX_ OMPI_COMM_WORLD_ SLURM PBS_ LSB_ SGE_`
	return strings.IndexByte(entry, '=') < 1 ||
		slices.ContainsFunc(strings.Fields(prefixes), func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
}

// mca honours the parameters that say how to reach hosts.
func (p *parser) mca(values []string) error {
	switch value := values[1]; values[0] {
	case "plm_rsh_agent", "plm_ssh_agent", "orte_rsh_agent":
		p.agent = value
	case "plm_rsh_args", "plm_ssh_args":
		p.agentArgs = value
	case "orte_default_hostfile", "prte_default_hostfile":
		return p.program().setHostFile(value)
	default:
		return p.ignore(values)
	}
	return nil
}

func (p *parser) chooseLauncher(name string) error {
	switch name {
	case "ssh", "rsh":
		p.agent = name
	case "fork", "slurm", "pbs", "lsf", "sge": // what this host and a scheduler's get anyway
	default:
		return errors.New("want one of ssh, rsh, fork, slurm, pbs, lsf, sge")
	}
	return nil
}

// display takes Open MPI 5's list of reports.
func (p *parser) display(list string) error {
	for report := range strings.SplitSeq(strings.ToLower(list), ",") {
		switch report {
		case "map", "map-devel":
			p.showMap = true
		case "allocation", "alloc":
			p.showHosts = true
		case "bind", "bindings":
			p.job.ReportRanks = true
		default:
			return errors.New("want some of map, allocation, bindings")
		}
	}
	return nil
}

// output takes Open MPI 5's list of ways to treat output.
func (p *parser) output(list string) error {
	for way := range strings.SplitSeq(list, ",") {
		switch key, dir, _ := strings.Cut(way, "="); strings.ToLower(key) {
		case "tag", "tag-detailed", "rank":
			p.job.TagOutput = true
		case "merge", "merge-stderr-to-stdout":
			p.mergeOutput = true
		case "dir", "directory":
			p.job.OutputDir = dir
		default:
			return errors.New("want some of tag, merge, dir=DIR")
		}
	}
	return nil
}

// units are the names of the units of hardware.
var units = map[string]launcher.Binding{
	"hwthread": launcher.BindThread, "core": launcher.BindCore, "socket": launcher.BindSocket, "package": launcher.BindSocket,
	"numa": launcher.BindNUMA, "l1cache": launcher.BindL1Cache, "l2cache": launcher.BindL2Cache, "l3cache": launcher.BindL3Cache,
	"l1": launcher.BindL1Cache, "l2": launcher.BindL2Cache, "l3": launcher.BindL3Cache,
	"board": launcher.BindNone, "machine": launcher.BindNone,
}
