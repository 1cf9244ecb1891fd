package job

import (
	"math"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine/job/sockets"
	"github.com/farside/farside/internal/sys"
)

// fewestSockets leaves room for the ring's two connections, two listeners' next calls, and a dial with its channel.
const fewestSockets = 8

func (j *Job) socketLimit() int { return SocketLimit(j.Settings, sys.DescriptorLimit()) }

// SocketLimit is the setting, or else leaves half of the descriptors to the program and to connections that need two.
func SocketLimit(s *config.Settings, descriptors int64) int {
	limit := int64(config.Sockets.Get(s))
	if limit == 0 {
		limit = (descriptors - ownDescriptors) / 2
	}
	return int(min(max(limit, fewestSockets), math.MaxInt32))
}

// DescriptorsFor returns the least limit on descriptors from which SocketLimit makes room for that many sockets.
func DescriptorsFor(sockets int) int { return 2*sockets + ownDescriptors }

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
