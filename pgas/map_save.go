package pgas

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"

	"github.com/farside/farside/internal/agree"
	"github.com/farside/farside/internal/codec"
	"github.com/farside/farside/shmem"
)

// Save is collective. It does a Sync, and writes the map to a directory that every PE can reach, which it
// makes if need be. Each PE writes its own entries, and all are on disk when it returns.
//
// It replaces an earlier save there only once the new one is whole, so a kill, a full disk or the end of ctx
// leaves that as it was. Other files in the directory are left alone. If it fails, it fails on every PE.
func (m *Map[K, V]) Save(ctx context.Context, dir string) error {
	return agree.Wrap(m.team, "Map.Save", m.save(ctx, dir))
}

func (m *Map[K, V]) save(ctx context.Context, dir string) (err error) {
	defer agree.Catch(&err)
	asked := fmt.Sprintf("a save in %q", dir)
	if err := m.begin(ctx, asked, dir); err != nil {
		return err
	}
	saved := manifest{Version: mapFormat, Key: codec.Structure[K](), Value: codec.Structure[V](), Parts: make([]partInfo, len(m.buffers))}
	saved.Directory = string(agree.Broadcast(m.team, []byte(partsPrefix+rand.Text()), 0))
	if m.me == 0 {
		err = os.MkdirAll(filepath.Join(dir, saved.Directory), 0o777)
	}
	if err := agree.On(m.team, asked, err); err != nil {
		return err
	}

	mine, err := m.writePart(ctx, saved.partPath(dir, m.me))
	if err := agree.On(m.team, asked, err); err != nil {
		if m.me == 0 {
			_ = os.RemoveAll(filepath.Join(dir, saved.Directory)) // or else the next save does
		}
		return err
	}
	if shmem.FCollect(m.team, saved.Parts, []partInfo{mine}); m.me == 0 {
		err = saved.commit(dir)
	}
	return agree.On(m.team, asked, err)
}

// begin starts a save or a load. A PE does not leave either when its context ends, but fails it on all.
func (m *Map[K, V]) begin(ctx context.Context, asked, dir string) error {
	if err := m.err(); err != nil {
		return err
	}
	var unfit error
	if dir == "" {
		unfit = agree.Invalid("the directory's name is empty")
	}
	if err := agree.On(m.team, asked, cmp.Or(unfit, context.Cause(ctx))); err != nil {
		return err
	}
	return m.sync(context.Background())
}

// Load is collective. It replaces the map's entries by those that [Map.Save] wrote in a directory, on any
// number of PEs. The types must have the same structure and field names as the saved ones, but may
// themselves have other names. No write may overlap it.
//
// If a file is missing or damaged, or ctx ends, it fails on every PE, and the map stays as it was.
func (m *Map[K, V]) Load(ctx context.Context, dir string) error {
	return agree.Wrap(m.team, "Map.Load", m.load(ctx, dir))
}

func (m *Map[K, V]) load(ctx context.Context, dir string) (err error) {
	defer agree.Catch(&err)
	asked := fmt.Sprintf("a load from %q", dir)
	if err := m.begin(ctx, asked, dir); err != nil {
		return err
	}
	var text []byte
	if m.me == 0 {
		text, err = os.ReadFile(filepath.Join(dir, manifestName))
	}
	if err := agree.On(m.team, asked, err); err != nil {
		return err
	}
	saved, err := parseManifest(agree.Broadcast(m.team, text, 0), codec.Structure[K](), codec.Structure[V]())
	if err != nil { // on every PE
		return fmt.Errorf("%s: %w", filepath.Join(dir, manifestName), err)
	}

	loaded, err := newMap[K, V](m.team, nil, nil)
	if err != nil {
		return err
	}
	for part := m.me; part < len(saved.Parts) && err == nil; part += len(m.buffers) {
		err = loaded.readPart(ctx, saved.partPath(dir, part), saved.Parts[part])
	}
	if err = agree.On(m.team, asked, err); err == nil {
		err = loaded.sync(context.Background())
	}
	if err == nil {
		m.mu.Lock()
		loaded.mu.Lock()
		m.table, loaded.table = loaded.table, newTable[K, V](false)
		loaded.mu.Unlock()
		m.mu.Unlock()
	}
	return cmp.Or(err, loaded.close()) // which no PE leaves before all have their new entries
}
