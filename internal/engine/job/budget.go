package job

import (
	"math"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine/job/sockets"
	"github.com/farside/farside/internal/sys"
)

// fewestSockets leaves room for the ring's two connections, two listeners' next calls, and a dial with its channel.
const fewestSockets = 8

// socketLimit is the setting, or else leaves half of the descriptors to the program and to connections that need two.
func (j *Job) socketLimit() int {
	limit := int64(config.Sockets.Get(j.Settings))
	if limit == 0 {
		limit = (sys.DescriptorLimit() - ownDescriptors) / 2
	}
	return int(min(max(limit, fewestSockets), math.MaxInt32))
}

// CountSocket counts a data socket to a rank against the budget, until release. The channel stays connected
// to that rank meanwhile, so that its heartbeats cover the socket, and its goodbye explains the socket's end.
func (j *Job) CountSocket(rank int, c sockets.Closer) (release func()) {
	socket := j.channel.Budget.Add(c)
	j.channel.Hold(rank, 1)
	j.Monitor(rank) // it may have parted since the socket was made, when neither end held it
	return func() {
		j.channel.Hold(rank, -1)
		socket.Release()
	}
}
