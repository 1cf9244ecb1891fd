// Package auth makes connections between members of one job. A [Dialer] tries all of a rank's addresses
// until one is proved to lead to that rank, and a [Server] admits only callers that prove the job's key.
//
// # The handshake
//
// Each proof is an HMAC-SHA-256, under the key of the two ranks, of its step's label and all that came before.
// So no proof reveals the key, or can be reflected at its maker.
//
//  1. The caller sends a greeting: both ranks, the connection's purpose, a nonce and a proof.
//  2. The server checks it. It refuses a stranger with one byte, and tells it nothing else.
//     To a member it answers with a nonce and a proof, as soon as its rank is ready to be called.
//  3. The caller checks that, and so knows that this address leads to the right rank: another may lead to
//     a different job, as a container bridge's does. It may get this far on several connections. On one of them it
//     commits, by sending a proof that covers the server's nonce, which no recording of an earlier handshake can.
//
// Until the commit, either end may drop a connection and nobody is the worse: the caller dials again.
// After it both count the connection as made, so neither sets a deadline any more, and the kernel is told to
// outlast an outage. [Conn.Encrypt] may follow.
//
// # Strangers and bursts
//
// A server holds a bounded number of connections that have not greeted yet. The rest wait in the kernel's backlog.
// While any wait there, those that have had their time are dropped, so idle strangers cannot lock the job out.
// A member that was merely slow is dropped too, and dials again. A member that has greeted is outside that bound and
// is never dropped, however slow it is. A recorded greeting holds one connection at most, since its nonce names its place.
//
// # Time
//
// A dialer retries whatever may pass: no route, no answer, a full backlog, a hang-up. A refusal is final, since
// it says that the process has gone. The dialer counts only attempts that failed and its own pauses between them,
// each up to a bound, so time for which it was not running is never held against the peer.
//
// # Locks
//
// Neither is taken under the other. Nothing is called or awaited under Server.mu, and encrypted.writing is held across one write.
package auth
