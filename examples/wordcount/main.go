// Wordcount counts words in a hash table that is spread over the PEs.
//
//	farside run -n 4 ./examples/wordcount [-top N] FILE...
//
// A word is a run of bytes between ASCII white space, of any length. A directory is walked.
// The output is "COUNT WORD" lines, by falling count and then by bytes. Every host must see
// the files under the same names.
package main

import (
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"

	"github.com/farside/farside/shmem"
	"github.com/farside/farside/shmem/convey"
)

type sender = convey.Sender[[]byte]

// combineLimit is how many different words a PE counts by itself before it tells their owners.
const combineLimit = 100_000

func main() {
	top := flag.Int("top", 10, "print the `N` most frequent words; 0 prints all")
	flag.Parse()
	shmem.Main(func(world *shmem.Team) error {
		if flag.NArg() == 0 || *top < 0 {
			return errors.New("usage: wordcount [-top N] FILE..., where N is 0 or more")
		}
		c, err := convey.NewBytes(world)
		if err != nil {
			return err
		}
		pieces, err := dealPieces(world, c, flag.Args())
		if err != nil {
			return err
		}
		owned, err := countWords(world, c, pieces)
		if err != nil {
			return err
		}
		return printTop(world, c, owned, *top)
	})
}

// countWords reads this PE's pieces, and returns the job's counts of the words that this PE owns.
func countWords(world *shmem.Team, c *convey.Conveyor[[]byte], pieces []piece) (*table, error) {
	seen, owned := newTable(), newTable()
	var read, received int64
	tellOwners := func(s *sender) {
		var message []byte
		for word, count := range seen.all {
			message = appendEntry(message[:0], word, count)
			s.Send(int(crc32.ChecksumIEEE(word)%uint32(world.NPEs())), message)
		}
		seen.reset()
	}
	err := c.Exchange(context.Background(), func(s *sender) error {
		var r reader
		for _, p := range pieces {
			err := r.read(p, func(text []byte) error {
				if read += countText(seen, text); seen.used >= combineLimit {
					tellOwners(s)
				}
				return s.Context().Err()
			})
			if err != nil {
				return err
			}
		}
		tellOwners(s)
		return nil
	}, func(_ *sender, _ int, batch [][]byte) error {
		for _, message := range batch {
			word, count := parseEntry(message)
			owned.add(word, count)
			received += count
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if lost := shmem.ReduceValue(world, read-received, shmem.Sum); lost != 0 {
		return nil, fmt.Errorf("check failed: %d more words were read than counted", lost)
	}
	return owned, nil
}

func appendEntry(message, word []byte, count int64) []byte {
	return append(binary.AppendUvarint(message, uint64(count)), word...)
}

func parseEntry(message []byte) (word []byte, count int64) {
	v, n := binary.Uvarint(message)
	return message[n:], int64(v)
}
