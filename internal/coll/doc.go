// Package coll has the collectives, written once for both interfaces.
//
// Members that can map each other's memory share a collective area in it, up to 64 to an area.
// The first member of an area is its leader. A collective goes through these steps:
//
//  1. Each member takes the group (enter). A second goroutine gets [ErrBusy] until the last step.
//  2. Each posts its signature in its area: the kind of collective, root, length, element and
//     operation, and whether its own arguments are bad. Short data is posted with it. It then reads
//     those of the other local members (step).
//  3. If there are several areas, the leaders exchange summaries in a butterfly of messages, and each
//     posts the result in its area. A summary is the check of the signatures so far, and the short data.
//  4. Every member now has the same check. If it has not passed, the members at fault broadcast their
//     error or their side of the mismatch, and all return the same error (resolve). These broadcasts
//     are the same whatever collective a member is in, so the group stays in step and can be used again.
//  5. A short collective is done. Long data is staged through the area if one holds the whole group,
//     and otherwise goes by the message algorithms that are optimal in bandwidth.
//
// No member leaves step 4 before all have entered step 2, so none runs ahead by more than a step,
// which is what lets an area have only two sets of buffers.
//
// Collectives do not flush, and none of their buffers escapes.
package coll
