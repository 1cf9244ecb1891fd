package pmi

import (
	"fmt"
	"io"
	"strings"
	"sync"
)

// chunk is the longest value that we put. Slurm advertises 1024, but corrupts its stream well before that.
const chunk = 512

// Client is one rank's side of plain PMI-1. Abort and Relay may overlap other calls; nothing else may.
// It reads only while it waits for an answer, so between calls another client in the process may use the connection.
type Client struct {
	conn       io.Writer
	calling    sync.Mutex // held from a request to its answer
	lines      *LineReader
	finalized  bool // under calling
	rank, size int
	space      string // the job's key-value space
	chunk      int
	round      int
}

// Dial initializes the connection.
func Dial(conn io.ReadWriter, rank, size int) (*Client, error) {
	c := &Client{conn: conn, lines: NewLineReader(conn, MaxRequest)}
	if _, err := c.call(versioned("init"), "response_to_init"); err != nil {
		return nil, err
	}
	return Attach(conn, rank, size)
}

func versioned(cmd string) message {
	return command(cmd).with("pmi_version", "1").with("pmi_subversion", "1")
}

// Attach is Dial for a connection that another client in the process has initialized. Slurm answers only the first init.
func Attach(conn io.ReadWriter, rank, size int) (*Client, error) {
	c := &Client{conn: conn, lines: NewLineReader(conn, MaxRequest), rank: rank, size: size}
	maxes, err := c.call(command("get_maxes"), "maxes")
	if err != nil {
		return nil, err
	}
	d := decoder{message: maxes}
	c.chunk = int(min(chunk, d.int("vallen_max")-1))
	if d.err != nil || c.chunk < 1 {
		return nil, fmt.Errorf("%w: the server allows values of %q bytes", ErrProtocol, maxes.get("vallen_max"))
	}
	name, err := c.call(command("get_my_kvsname"), "my_kvsname")
	if err != nil {
		return nil, err
	}
	c.space = name.get("kvsname")
	return c, nil
}

// JobName is the same on every rank, and tells this job from others.
func (c *Client) JobName() string { return c.space }

// roundTrip sends one request and reads its answer. Servers do not allow pipelining, and hang up after a finalize.
func (c *Client) roundTrip(cmd string, request []byte) ([]byte, error) {
	c.calling.Lock()
	defer c.calling.Unlock()
	if cmd == "finalize" {
		if c.finalized {
			return granted("finalize_ack").line(), nil
		}
		c.finalized = true
	}
	if _, err := c.conn.Write(request); err != nil {
		return nil, fmt.Errorf("sending PMI %s: %w", cmd, err)
	}
	line, err := c.lines.Next()
	if err != nil {
		return nil, fmt.Errorf("awaiting the answer to PMI %s: %w", cmd, err)
	}
	return line, nil
}

// call requires a request to be granted. Hydra omits rc on success.
func (c *Client) call(request message, answer string) (message, error) {
	line, err := c.roundTrip(request.cmd, request.line())
	if err != nil {
		return message{}, err
	}
	m, err := parse(line)
	if err != nil {
		return m, err
	}
	if rc := m.get("rc"); m.cmd != answer || rc != "" && rc != "0" {
		return m, fmt.Errorf("%w: %s was answered with %.200q", ErrProtocol, request.cmd, strings.TrimSpace(string(line)))
	}
	return m, nil
}

// Allgather has rank 0 collect the blocks and publish them as one,
// so that the other ranks make a round trip per chunk and not per peer.
func (c *Client) Allgather(dst, src []byte) error {
	c.round++
	if c.rank != 0 {
		if err := c.put(c.rank, src); err != nil {
			return err
		}
	}
	if err := c.barrier(); err != nil {
		return err
	}
	if c.rank == 0 {
		if err := c.collect(dst, src); err != nil {
			return err
		}
	}
	if err := c.barrier(); err != nil || c.rank == 0 {
		return err
	}
	return c.get(0, dst)
}

// Pick is Allgather for the blocks of some ranks, and takes a round trip for each. With nil it is Allgather.
func (c *Client) Pick(dst, src []byte, of []int) error {
	if of == nil {
		return c.Allgather(dst, src)
	}
	c.round++
	err := c.put(c.rank, src)
	if err == nil {
		err = c.barrier()
	}
	for i := 0; i < len(of) && err == nil; i++ {
		err = c.get(of[i], dst[i*len(src):][:len(src)])
	}
	return err
}

func (c *Client) collect(dst, own []byte) error {
	n := copy(dst, own)
	for rank := 1; rank < c.size; rank++ {
		if err := c.get(rank, dst[rank*n:][:n]); err != nil {
			return err
		}
	}
	return c.put(0, dst)
}

func (c *Client) barrier() error {
	_, err := c.call(command("barrier_in"), "barrier_out")
	return err
}

func (c *Client) keyed(cmd string, owner, part int) message {
	return command(cmd).with("kvsname", c.space).with("key", fmt.Sprintf("farside-%d-%d-%d", c.round, owner, part))
}

// terminator ends a value, so that a reader notices a block of another length than its own.
const terminator = "."

func (c *Client) put(owner int, data []byte) error {
	text := encoding.EncodeToString(data) + terminator
	for part := 0; text != ""; part++ {
		n := min(len(text), c.chunk)
		if _, err := c.call(c.keyed("put", owner, part).with("value", text[:n]), "put_result"); err != nil {
			return err
		}
		text = text[n:]
	}
	return nil
}

func (c *Client) get(owner int, data []byte) error {
	var text []byte
	want := encoding.EncodedLen(len(data))
	for part := 0; len(text) <= want && part <= want; part++ {
		m, err := c.call(c.keyed("get", owner, part), "get_result")
		if err != nil {
			return err
		}
		value, last := strings.CutSuffix(m.get("value"), terminator)
		text = append(text, value...)
		if last && len(text) == want {
			_, err = encoding.Decode(data, text)
			return err
		}
		if last {
			break
		}
	}
	return fmt.Errorf("allgather: rank %d gave a block of another length than rank %d", owner, c.rank)
}

// Finalize tells the server that this process may exit. The connection is useless afterwards.
func (c *Client) Finalize() error {
	_, err := c.call(command("finalize"), "finalize_ack")
	return err
}

// Abort asks the server to kill the job.
func (c *Client) Abort(status int) error {
	_, err := c.conn.Write(command("abort").withInt("exitcode", int64(status)).line())
	return err
}
