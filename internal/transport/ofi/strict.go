package ofi

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport/ofi/fi"
)

const (
	strictDepth  = 48 // requests to one peer that it holds before it pushes back
	strictInject = 192
	addressBits  = 48
)

// A strict endpoint makes a software provider as demanding as efa or cxi, and as disorderly as either may be when it
// is asked for no order. It holds requests until they are polled, releases them in a random order, shuffles completions,
// and now and then claims to be full. It refuses whatever breaks the rules of its registration modes.
//
// Both demand PROV_KEY, ALLOCATED and LOCAL. As efa it adds VIRT_ADDR, has no descriptor to wait on, and injects nothing.
// As cxi it adds ENDPOINT, and addresses by offset.
type strict struct {
	fi.Endpoint
	info    fi.Info
	hasFD   bool
	random  *rand.Rand
	regions map[uint64]*strictRegion // by descriptor
	serial  uint64
	held    []fi.Request
	using   map[uint64]*strictRegion // by context, until the request completes
	halted  bool
}

func newStrict(inner fi.Endpoint, as config.Imitation, seed, stream uint64) *strict {
	s := &strict{
		Endpoint: inner, info: inner.Info(), random: rand.New(rand.NewPCG(seed, stream)),
		regions: map[uint64]*strictRegion{}, using: map[uint64]*strictRegion{},
	}
	s.info.Provider += " as " + as.String()
	s.info.Mode, s.info.MaxTransfer = fi.ProviderKey|fi.Allocated|fi.Local, min(s.info.MaxTransfer, 1<<20)
	if as == config.ImitateEFA {
		s.info.Mode, s.info.MaxInject = s.info.Mode|fi.VirtualAddr, 0
	} else {
		s.info.Mode, s.info.MaxInject, s.hasFD = s.info.Mode|fi.BoundEndpoint, min(s.info.MaxInject, strictInject), true
	}
	return s
}

func (s *strict) Info() fi.Info { return s.info }

func (s *strict) WaitFD() int {
	if !s.hasFD {
		return -1
	}
	return s.Endpoint.WaitFD()
}

func (s *strict) TryWait() bool { return len(s.held) == 0 && s.Endpoint.TryWait() }

func (s *strict) Post(requests []fi.Request) (int, error) {
	for i, r := range requests {
		if s.heldFor(r.Peer) >= strictDepth || s.random.IntN(16) == 0 {
			return i, nil
		}
		if r.Kind == fi.Inject { // its buffer is the caller's again on return, so it cannot wait
			if r.Length > uint64(s.info.MaxInject) {
				return i, fmt.Errorf("strict: %d bytes are too many to inject", r.Length)
			}
			if n, err := s.Endpoint.Post(requests[i : i+1]); n == 0 {
				return i, err
			}
			continue
		}
		if err := s.admit(&r); err != nil {
			return i, err
		}
		s.held = append(s.held, r)
	}
	return len(requests), nil
}

// heldFor counts by peer, because the provider below may push back for ever on those to a dead one, where a device would fail them.
func (s *strict) heldFor(peer fi.Peer) (n int) {
	for _, r := range s.held {
		if r.Peer == peer && r.Kind != fi.Receive {
			n++
		}
	}
	return n
}

// admit checks a request, and rewrites it for the provider below.
func (s *strict) admit(r *fi.Request) error {
	need := fi.ForMessages
	if r.Kind == fi.Write || r.Kind == fi.Read {
		if need = fi.ForRMA; s.info.Mode.Has(fi.VirtualAddr) {
			r.Remote -= r.Key & (1<<addressBits - 1)
		}
	}
	region := s.regions[r.Descriptor]
	switch {
	case r.Length > uint64(s.info.MaxTransfer):
		return fmt.Errorf("strict: %d bytes are too many for one request", r.Length)
	case region == nil || !region.enabled:
		return errors.New("strict: the local buffer has no enabled registration")
	case r.Local < region.start || r.Local+r.Length > region.end || region.access&need != need:
		return errors.New("strict: the descriptor does not cover this use of the local buffer")
	case s.using[r.Context] != nil:
		return errors.New("strict: the context is in use")
	}
	s.using[r.Context], r.Descriptor = region, 0
	region.users++
	return nil
}

func (s *strict) finish(context uint64) {
	if region := s.using[context]; region != nil {
		region.users--
		delete(s.using, context)
	}
}

func (s *strict) Poll(receives []fi.Request, found []fi.Completion) (posted, completed int, err error) {
	for ; posted < len(receives); posted++ {
		r := receives[posted]
		if err := s.admit(&r); err != nil {
			return posted, 0, err
		}
		s.held = append(s.held, r)
	}
	if err = s.release(); err == nil {
		_, completed, err = s.Endpoint.Poll(nil, found)
	}
	if failure, ok := errors.AsType[*fi.Failure](err); ok {
		s.finish(failure.Context)
	}
	for i := range completed {
		s.finish(found[i].Context)
		j := s.random.IntN(i + 1)
		found[i], found[j] = found[j], found[i]
	}
	return posted, completed, err
}

// release posts about three in four of the requests that are held.
func (s *strict) release() error {
	for tries := len(s.held); tries > 0; tries-- {
		if s.random.IntN(4) == 0 {
			continue
		}
		i := s.random.IntN(len(s.held))
		n, err := s.Endpoint.Post(s.held[i : i+1])
		if n == 0 && err == nil {
			continue
		}
		context := s.held[i].Context
		if s.held = slices.Delete(s.held, i, i+1); err != nil {
			return &fi.Failure{Context: context, Cause: err}
		}
	}
	return nil
}

func (s *strict) Halt() error {
	for _, r := range s.regions {
		if r.enabled && s.info.Mode.Has(fi.BoundEndpoint) {
			return errors.New("strict: a registration is still bound to the endpoint")
		}
	}
	s.held, s.halted = nil, true
	return s.Endpoint.Halt()
}

func (s *strict) Close() error {
	if len(s.regions) > 0 {
		return fmt.Errorf("strict: %d registrations are still open", len(s.regions))
	}
	return s.Endpoint.Close()
}

type strictRegion struct {
	owner           *strict
	below           fi.Region // once it is enabled, if peers may reach it
	mem             []byte
	start, end      uint64
	access          fi.Access
	key, descriptor uint64
	enabled         bool
	users           int
}

// Register chooses a key of 64 bits that holds the address, from which an origin works out the offset that the provider below wants.
func (s *strict) Register(mem []byte, access fi.Access, _ uint64) (fi.Region, error) {
	start, page := sys.Address(mem), uint64(os.Getpagesize())
	if _, _, errno := unix.Syscall(unix.SYS_MSYNC, uintptr(start&^(page-1)), uintptr(start%page)+uintptr(len(mem)), unix.MS_ASYNC); errno != 0 {
		return nil, fmt.Errorf("strict: the memory is not all mapped: %w", errno)
	}
	s.serial++
	r := &strictRegion{owner: s, mem: mem, start: start, end: start + uint64(len(mem)), access: access, key: fi.NoKey, descriptor: s.serial}
	if !s.info.Mode.Has(fi.BoundEndpoint) {
		if err := r.enable(); err != nil {
			return nil, err
		}
	}
	s.regions[r.descriptor] = r
	return r, nil
}

func (r *strictRegion) enable() (err error) {
	key := 1<<63 | r.descriptor<<addressBits | r.start
	if r.access&fi.ForPeers != 0 {
		r.below, err = r.owner.Endpoint.Register(r.mem, r.access, key)
	}
	if r.enabled = err == nil; r.enabled {
		r.key = key
	}
	return err
}

func (r *strictRegion) Bind() error {
	if r.enabled {
		return errors.New("strict: the registration is not one to bind")
	}
	return r.enable()
}

func (r *strictRegion) Key() uint64        { return r.key }
func (r *strictRegion) Descriptor() uint64 { return r.descriptor }

// Close refuses while a request uses the memory, unless it has to come before Halt.
func (r *strictRegion) Close() error {
	s := r.owner
	if r.users > 0 && !s.halted && !s.info.Mode.Has(fi.BoundEndpoint) {
		return errors.New("strict: a request still uses the registration")
	}
	delete(s.regions, r.descriptor)
	if r.below != nil {
		return r.below.Close()
	}
	return nil
}
