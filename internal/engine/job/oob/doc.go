// Package oob is the out-of-band channel: control connections between the ranks that have dealings with each other.
// They carry set-up, descriptors and news of failure, and their heartbeats tell a silent rank from a busy one.
// They carry none of the user's data, but the sockets that do are dialled here too.
//
// # The life of a connection
//
//  1. The first call that names a rank dials it, over its abstract Unix socket on one host and over TCP otherwise.
//     Package auth proves both ends, and retries through an outage. A rank that has not started its engine holds
//     the call until it has. At most maxDials data sockets to one rank are being made at a time.
//  2. The callee sends one byte of welcome. A caller that is hung up on before it dials again, and so finds the
//     rank gone. Two ranks that call each other at once make both connections, and then close the one
//     that the higher rank dialled. Idle connections are closed in the same way when sockets run short (part.go).
//  3. Messages flow both ways, in order: notices, and requests whose replies come in the order of the requests.
//     One goroutine reads each connection and runs the [Handler]. A sender never waits for the peer: what the socket
//     cannot take at once is queued. So a reader never waits for another reader.
//  4. A rank that closes in good order says goodbye, and stays until the peer's host has acknowledged it. A rank whose
//     job fails announces that instead, and does not stay. An end with neither is a death, and is seen at once.
//
// # Silence
//
// Each rank sends heartbeats on every connection, and echoes those that it gets. A peer is lost when nothing has
// come from it for all of the timeout. Three things keep that from being a false charge:
//
//   - Time is counted in beats, and a pause of this process costs one, however long it is.
//   - Bytes that wait in the socket count as heard. It is then this rank's reader that is late.
//   - After an outage TCP may stall for as long again, so a rank whose heartbeats go unacknowledged also probes the peer
//     with a new connection. One that is proved counts as heard, at both ends.
//
// # Locks
//
//	Channel.mu
//		the budget's
//	conn.sending   held across a write that cannot block
//		conn.mu
//
// Nothing waits, and no handler runs, under any of them.
package oob
