// Package convey makes tiny messages fast by sending them in large buffers.
//
// A [Conveyor] runs exchanges. In one, every PE produces messages for any PEs, handles those that
// reach it, and may send more from its handler. The exchange ends by itself when no message is left.
// [Array] is a ready-made use: updates and reads at scattered places of a distributed array.
//
// Each PE has a few buffers for every neighbour, and a producer waits when they are full. In a
// small team all PEs are neighbours. A large one is a grid, in which a message travels along a row
// and then along a column, so that buffer memory grows as the square root of the team's size.
package convey
