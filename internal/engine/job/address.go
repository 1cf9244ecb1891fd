package job

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/auth"
	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine/job/oob"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
)

// Version changes with anything that two ranks share: frames, the out-of-band channel and shared-memory layouts.
const Version = 3

// address is all that a rank publishes in a job on one host. Its encoded size of 128 bytes, and the place
// of Version, never change, so that ranks of any two versions can tell each other so.
type address struct {
	Version  uint16
	Failed   bool
	Agent    bool   // it serves while its program computes
	JobWide  uint32 // a digest of the settings on which all ranks must agree
	PID      uint32
	CPUs     uint32 // in its affinity mask
	Machine  uint64 // equal when abstract sockets and loopback are shared
	Host     uint64 // the machine, or a pretended part of it
	CPUSet   uint64 // equal when two ranks compete for the same CPUs
	Process  uint64
	Name     oob.Name
	Secret   oob.Secret // rank 0's is the job's: see Job.keyFor
	HostName [44]byte   // for messages
}

// networkAddress is what a rank adds when the job needs a network.
type networkAddress struct {
	Failed      bool
	IPCount     uint8
	Port        uint16
	Abilities   transport.Table                // as probed
	DriverBytes [transport.MaxProviders]uint16 // the length of each provider's own address
	IPs         [oob.MaxIPs][16]byte
	PublicKey   auth.PublicKey // zero in a small job on one machine
}

var processID = sync.OnceValue(func() uint64 {
	var id [8]byte
	_, _ = rand.Read(id[:]) // never fails
	return binary.LittleEndian.Uint64(id[:])
})

// Digest hashes bytes alike in every process.
func Digest(parts ...[]byte) uint64 {
	h := fnv.New64a()
	for _, part := range parts {
		_, _ = h.Write(part)
	}
	return h.Sum64()
}

func (j *Job) ownAddress() address {
	machine, hostName := sys.MachineID(), config.Host.Get(j.Settings)
	var affinity unix.CPUSet
	_ = unix.SchedGetaffinity(0, &affinity)
	a := address{
		Version: Version,
		Agent:   config.Agent.Get(j.Settings),
		JobWide: j.jobWideSettings(),
		PID:     uint32(os.Getpid()),
		CPUs:    uint32(sys.AllowedCPUs()),
		Machine: Digest(machine[:]),
		Host:    Digest(machine[:], []byte(hostName)),
		CPUSet:  Digest([]byte(sys.BootID()), apply.BytesOf(&affinity)),
		Process: processID(),
	}
	_, _ = rand.Read(a.Name[:])
	_, _ = rand.Read(a.Secret[:])
	if hostName == "" {
		hostName, _ = os.Hostname()
	}
	copy(a.HostName[:], hostName)
	return a
}

// jobWideSettings digests what the settings mean, so that two spellings of one choice agree.
func (j *Job) jobWideSettings() uint32 {
	meaning := []byte{byte(config.PeerFailure.Get(j.Settings))}
	if config.CheckRaces.Get(j.Settings) {
		meaning = append(meaning, config.CheckRaces.Name()...)
	}
	for lane, p := range j.Providers {
		meaning = binary.LittleEndian.AppendUint16(append(meaning, p.Name()...), uint16(j.offered[lane]))
	}
	return uint32(Digest(meaning))
}

// checkVersions and checkJobWide give the same answer on every rank.
func checkVersions(all []address) error {
	for rank := range all {
		if v := all[rank].Version; v != all[0].Version {
			return versionError(0, all[0].Version, rank, v)
		}
	}
	return nil
}

func versionError(rank int, version uint16, other int, othersVersion uint16) error {
	return fmt.Errorf("rank %d speaks wire version %d and rank %d version %d: build every rank against the same release of Farside",
		rank, version, other, othersVersion)
}

func checkJobWide(all []address) error {
	for rank := range all {
		if all[rank].JobWide != all[0].JobWide {
			return fmt.Errorf("ranks 0 and %d differ in a setting that all must share: %s", rank, config.JobWide())
		}
	}
	return nil
}

// setDirectory takes the directory's block, and works out what this rank needs of it often.
func (j *Job) setDirectory(block []byte) (err error) {
	if j.directory, err = openDirectory(block, j.size); err != nil {
		return err
	}
	d := &j.directory
	if d.entries[j.rank].Name != j.own.Name {
		return errMisplaced
	}
	j.lanes = make([]transport.Lanes, len(d.sites))
	for i := range d.sites {
		j.lanes[i] = j.routeTo(&d.sites[i]).Choose()
	}
	l := Locality{CPUs: int(j.own.CPUs)}
	for rank := range d.entries {
		if d.site(rank).Machine == j.own.Machine {
			l.OnMachine++
		}
		if d.entries[rank].CPUSet == j.own.CPUSet {
			l.OnCPUs++
		}
		if d.entries[rank].Process == j.own.Process {
			l.InProcess++
		}
	}
	j.locality = l
	return nil
}

func (j *Job) channelAddress(rank int) oob.Address {
	return new(j.directory.contact(rank, j.rank)).address()
}

func (j *Job) key(rank int) ([]byte, error) {
	return j.keyFor(rank, j.directory.entries[rank].PublicKey)
}

// keyFor returns what this rank and another prove to each other. Rank 0's secret travels with the addresses, which between
// machines the launcher may carry in the clear. So there the key also has a part that never travels. A small job on one machine
// listens only there, and saves the time that agreeing takes.
func (j *Job) keyFor(rank int, public auth.PublicKey) ([]byte, error) {
	secret := j.secret[:]
	if j.keys == (auth.KeyPair{}) {
		return secret, nil
	}
	agreed, err := j.keys.Agree(public)
	if err != nil {
		return nil, fmt.Errorf("the public key of rank %d: %w", rank, err)
	}
	return append(agreed, secret...), nil
}

// SameHost reports whether the rank can share memory with this one.
func (j *Job) SameHost(rank int) bool { return j.Host(rank) == j.own.Host }

// Host identifies a rank's host, the same way on every rank.
func (j *Job) Host(rank int) uint64 { return j.directory.site(rank).Host }

// HostName names a rank's host, for people.
func (j *Job) HostName(rank int) string {
	return string(bytes.TrimRight(j.directory.site(rank).HostName[:], "\x00"))
}

// PID returns a rank's process identifier, in that rank's own namespace.
func (j *Job) PID(rank int) int { return int(j.directory.entries[rank].PID) }

// Name returns a rank's random name. This rank's own stays at one address, where no other process has it.
func (j *Job) Name(rank int) *oob.Name {
	if rank == j.rank {
		return &j.own.Name
	}
	return new(j.directory.entries[rank].Name)
}

// HasAgent reports whether a rank serves requests while its program computes.
func (j *Job) HasAgent(rank int) bool { return j.directory.entries[rank].Agent != 0 }

// Locality counts the ranks that share something with this one, itself included.
type Locality struct {
	OnMachine, OnCPUs, InProcess int
	CPUs                         int // in the affinity mask that OnCPUs ranks have
}

// Locality returns this rank's.
func (j *Job) Locality() Locality { return j.locality }
