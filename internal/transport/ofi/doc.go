// Package ofi carries a job's traffic through libfabric, and so over EFA, Slingshot and Omni-Path.
//
// A rank has one reliable datagram endpoint, and asks the provider for no order of any kind. Connections are
// this package's own: each is a numbered stream of messages, and a numbered series of writes and reads.
//
// # Connecting
//
//  1. Each end draws a random token. The dialler sends its token and its endpoint's name over the out-of-band channel,
//     which has proved the job's key, and the answerer replies with its own. A message starts with its receiver's
//     token, and any other is dropped: anybody can reach an endpoint. For the same reason RMA keys are random,
//     unless the provider chooses them.
//  2. The dialler sends a probe through the fabric, and waits for the reply. So a fabric that does not join the two
//     hosts is an error of Dial, and the engine can still fall back.
//
// # A message
//
//  1. Send copies the bytes into a slot, behind a header with their sequence number, and posts the slot.
//     A short one is injected, and so has no completion. A second copy is kept until the peer acknowledges it.
//  2. If the provider's queue is full, the slot stays in its connection's backlog, and whoever polls tries again.
//  3. The receiver copies the payload to its place in the connection's window, and posts the receive buffer again at once.
//     So a reader that has paused holds no buffer that another connection needs, and the order of arrival does not matter.
//  4. Every header says how many messages its sender has received, and how many consumed, which opens the window.
//     A reader that has nothing to send says so in a header alone, after half a window.
//
// # A write or a read
//
// Its local buffer is a slot, or if it is long the caller's own memory, registered where the provider pins memory.
// A write asks for delivery completion. Completions come in any order, and a connection counts only the unbroken run of them.
//
// # Progress
//
// The provider works only when it is polled, even as the target of RMA. The progress thread sleeps on the provider's
// descriptor. A timer bounds that sleep, since some providers have no descriptor and others miss events: see sleepTime.
// Without that thread, a timer polls for as long as this rank has requests in flight.
//
// # Failure
//
// After a completion with an error, a connection asks its peer out of band what to send again and what to refuse: see recovery.
// A provider need not report the loss of an injected message, so a connection whose messages stay unacknowledged
// asks too, and gives up in the end: see sweep.
//
// libfabric cannot take back one operation, only all of an endpoint's. So this transport does not promise
// [transport.Revokes], and the engine uses its RMA only in a job that ends with the first loss. Halting the endpoint
// is then the way to get a buffer back.
//
// # Locks
//
//	the registration cache's
//		driver.mu, which guards the endpoint and every connection
//
// Handlers are called with neither held.
package ofi
