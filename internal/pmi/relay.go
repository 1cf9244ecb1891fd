package pmi

import "io"

// Relay serves a guest until it hangs up, and returns at once. The extension's commands are told from the guest's by
// their names, so the two never wait for each other. Answers arrive from Join until Leave.
func (c *ExtendedClient) Relay(guest io.ReadWriteCloser) {
	var answers io.Writer = guest
	c.guest.Store(&answers)
	go relay(guest, c.write)
}

// Relay serves a guest until it hangs up, and returns at once. The guest's requests take turns with the client's own.
// The server sees one init, which Dial has sent, and one finalize.
func (c *Client) Relay(guest io.ReadWriteCloser) {
	go relay(guest, func(request []byte) error {
		m, err := parse(request)
		var answer []byte
		switch {
		case err != nil:
		case m.cmd == "init" && m.get("pmi_version") == "1":
			answer = versioned("response_to_init").with("rc", "0").line()
		case m.cmd == "init":
			answer = versioned("response_to_init").with("rc", "-1").line()
		case m.cmd == "abort":
			_, err = c.conn.Write(request)
			return err
		default:
			answer, err = c.roundTrip(m.cmd, request)
		}
		if err == nil {
			_, err = guest.Write(answer)
		}
		return err
	})
}

// relay hangs up on the guest after an error, so that the guest does not wait for ever.
func relay(guest io.ReadCloser, forward func(request []byte) error) {
	defer guest.Close()
	for lines := NewLineReader(guest, MaxRequest); ; {
		if request, err := lines.Next(); err != nil || forward(request) != nil {
			return
		}
	}
}
