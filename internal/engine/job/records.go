package job

import (
	"errors"
	"sync"
)

// records are what a rank keeps for others to read when they first need it, so that none has to hold everyone's.
type records struct {
	mu   sync.Mutex
	byID map[uint64][]byte
}

// Publish lets other ranks look a record up, until Withdraw. It is local, and keeps the bytes.
func (j *Job) Publish(id uint64, record []byte) {
	r := &j.records
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byID == nil {
		r.byID = map[uint64][]byte{}
	}
	r.byID[id] = record
}

// Withdraw undoes Publish.
func (j *Job) Withdraw(id uint64) {
	j.records.mu.Lock()
	defer j.records.mu.Unlock()
	delete(j.records.byID, id)
}

// LookUp returns what another rank has published. It takes one round trip, whatever that rank's program is doing.
func (j *Job) LookUp(rank int, id uint64) ([]byte, error) {
	if err := j.PeerErr(rank); err != nil {
		return nil, err
	}
	reply, err := j.Ask(rank, topicRecord, Encode(id))
	return reply.Payload, err
}

func (j *Job) serveRecord(_ int, payload []byte) (Reply, error) {
	id, err := Decode[uint64](payload)
	if err != nil {
		return Reply{}, err
	}
	j.records.mu.Lock()
	defer j.records.mu.Unlock()
	record, ok := j.records.byID[id]
	if !ok {
		return Reply{}, errors.New("no such record")
	}
	return Reply{Payload: record, FD: -1}, nil
}
