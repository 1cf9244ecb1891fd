// Package finalize keeps a Close from hiding why its rank is closing, and ends waits that a Close has left hopeless.
//
// Close is collective, and programs defer it. So a rank that panics or returns an error arrives in Close
// first, while its peers wait for something else, and the cause cannot be shown until Close returns.
// Yet a healthy rank's Close has to wait, however slow the peers are. A Close therefore returns before
// its collective part has ended only in these cases. That part then ends in the background, and the
// pool's last Close, or Run, waits for it.
//
//  1. It runs during a panic. It does not begin, so that no peer fails first and takes the blame,
//     unless every other rank turns out to be closing too, as after a panic that all of them recover from.
//  2. The function given to Run has deferred it, and so is returning. It begins once Run has the result.
//  3. It is not the pool's last, and the job has stalled: every rank only waits.
//
// # Finding a stall
//
// A rank that has been in Close for a while sends a probe round the ring of ranks, on the out-of-band
// channel. A rank that neither waits nor closes drops it, and so does a closing rank with a higher number
// than the sender's, which sends its own. So a job that is merely slow pays one notice for each closing rank.
//
//  1. Survey: each rank adds what a verdict could do for it. If that is nothing anywhere, the probe ends.
//  2. Quiesce: each looks whether any goroutine of its process can still act, completes all that it has
//     sent, and adds the number of long waits that have begun or ended on it.
//  3. Confirm: each has its waits look at their conditions again, and adds that number again.
//  4. Verdict: the numbers only rise, so equal sums mean that no wait has ended anywhere. If no goroutine
//     could act either, then nothing was sent after step 2, all that was sent had arrived before step 3,
//     and it satisfied nobody. The stall is then certain. See [probe.decide] for what follows.
//
// Finalizer.mu is the only lock. Under it, only Env.Unref is called.
package finalize
