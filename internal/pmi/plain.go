package pmi

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// The limits that the server advertises.
const (
	maxName  = 256
	maxKey   = 64
	maxValue = 1024
)

// maxKeysPerRank bounds the memory that a runaway client can cost the launcher.
const maxKeysPerRank = 1 << 14

// handlePlain serves PMI-1 as MPICH's client uses it.
func (s *Server) handlePlain(rank int, d *decoder) error {
	var answer message
	switch d.cmd {
	case "init":
		answer = s.initialize(rank, d.get("pmi_version"))
	case "get_maxes":
		answer = granted("maxes").withInt("kvsname_max", maxName).withInt("keylen_max", maxKey).withInt("vallen_max", maxValue)
	case "get_appnum":
		answer = granted("appnum").withInt("appnum", int64(s.job.Programs[rank]))
	case "get_universe_size":
		answer = granted("universe_size").withInt("size", int64(len(s.clients)))
	case "get_my_kvsname":
		answer = granted("my_kvsname").with("kvsname", s.job.Name)
	case "put":
		answer = s.put(d.get("key"), d.get("value"))
	case "get":
		answer = s.get(d.get("key"))
	case "barrier_in":
		return s.enter(rank, d.cmd, contribution{})
	case "finalize":
		s.clients[rank].plain = Left
		answer = granted("finalize_ack")
	case "abort":
		status := d.int("exitcode")
		if d.err != nil {
			status = 1
		}
		s.abort(rank, int(status), "", time.Time{})
		return nil
	case "publish_name", "unpublish_name", "lookup_name":
		answer = refused(strings.TrimSuffix(d.cmd, "_name")+"_result", "not_supported")
	default:
		return fmt.Errorf("%w: unsupported command %.40q", ErrProtocol, d.cmd)
	}
	s.job.Send(rank, answer.line())
	return nil
}

func granted(cmd string) message { return command(cmd).with("rc", "0") }

func refused(cmd, why string) message { return command(cmd).with("rc", "-1").with("msg", why) }

func (s *Server) initialize(rank int, wanted string) message {
	answer := versioned("response_to_init")
	if wanted != "1" {
		return answer.with("rc", "-1")
	}
	s.clients[rank].plain = Joined
	s.job.Owner.Joined(rank, nil)
	return answer.with("rc", "0")
}

func (s *Server) put(key, value string) message {
	switch {
	case key == "" || len(key) > maxKey || len(value) > maxValue:
		return refused("put_result", "key_or_value_has_a_bad_length")
	case len(s.store) >= maxKeysPerRank*len(s.clients):
		return refused("put_result", "too_many_keys")
	case s.store == nil:
		s.store = make(map[string]string)
	}
	s.store[key] = value
	return granted("put_result").with("msg", "success")
}

func (s *Server) get(key string) message {
	value, ok := s.store[key]
	if key == "PMI_process_mapping" {
		value = processMapping(s.job.Hosts)
		ok = len(value) < maxValue // without it MPICH compares host names
	}
	if !ok {
		return refused("get_result", "key_not_found")
	}
	return granted("get_result").with("msg", "success").with("value", value)
}

// processMapping tells MPICH which ranks share a host, in blocks of (first host, hosts, ranks on each).
func processMapping(hosts []int) string {
	type block struct{ first, hosts, each int }
	var blocks []block
	for len(hosts) > 0 {
		host := hosts[0]
		run := slices.IndexFunc(hosts, func(h int) bool { return h != host })
		if run < 0 {
			run = len(hosts)
		}
		hosts = hosts[run:]
		if n := len(blocks) - 1; n >= 0 && blocks[n].each == run && blocks[n].first+blocks[n].hosts == host {
			blocks[n].hosts++
		} else {
			blocks = append(blocks, block{host, 1, run})
		}
	}
	var text strings.Builder
	for _, b := range blocks {
		fmt.Fprintf(&text, ",(%d,%d,%d)", b.first, b.hosts, b.each)
	}
	return "(vector" + text.String() + ")"
}
