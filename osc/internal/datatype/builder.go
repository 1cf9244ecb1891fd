package datatype

import "fmt"

// A builder concatenates type maps. It keeps its first error for finish.
type builder struct {
	checked
	t     *Type
	parts []repetition
	err   error
}

func newBuilder() *builder { return &builder{t: &Type{align: 1}} }

// failed reports whether the type is already refused.
func (b *builder) failed() bool {
	if b.err == nil && b.overflow {
		b.err = ErrOverflow
	}
	return b.err != nil
}

// addBlock appends count consecutive elements of old, the first at offset.
func (b *builder) addBlock(old *Type, offset int64, count int) {
	b.addStrided(old, offset, count, old.Extent())
}

// addStrided appends count elements of old, the i-th at offset+i*stride.
func (b *builder) addStrided(old *Type, offset int64, count int, stride int64) {
	if count < 0 && b.err == nil {
		b.err = fmt.Errorf("%w: %d elements", ErrCount, count)
	}
	if b.t.size == 0 {
		b.t.basic = old.basic // so that even an empty type can be accumulated
	}
	if b.failed() || count == 0 {
		return
	}
	if old.sticky {
		bounds := b.sweep(old.bounds, offset, int64(count), stride)
		if b.t.sticky {
			bounds = bounds.join(b.t.bounds)
		}
		b.t.bounds, b.t.sticky = bounds, true
	}
	if old.size > 0 {
		b.addData(old, offset, int64(count), stride)
	}
}

func (b *builder) addData(old *Type, offset, count, stride int64) {
	t := b.t
	data := b.sweep(old.data, offset, count, stride)
	if t.size > 0 {
		data = data.join(t.data)
	}
	b.fit(data.length())
	t.data, t.size, t.align = data, b.add(t.size, b.mul(old.size, count)), max(t.align, old.align)
	if b.failed() {
		return
	}
	if t.basic != old.basic {
		t.basic, t.padded = 0, nil
	}
	b.parts = appendRepetition(b.parts, repetition{old.sig, count})
	t.runs, b.err = appendRepeated(t.runs, old.runs, offset, count, stride)
	if t.basic.Trimmed().Padded() && b.err == nil {
		t.padded, b.err = appendRepeated(t.padded, old.padded, offset, count, stride)
	}
}

// resize replaces the bounds with ones that derived types inherit.
func (b *builder) resize(lb, extent int64) {
	b.t.bounds, b.t.sticky = interval{lb, b.add(lb, extent)}, true
}

// finish returns the type, or an error that names the constructor.
func (b *builder) finish(constructor string) (*Type, error) {
	t := b.t
	if !t.sticky {
		// The standard's epsilon: pad, so that the next element is aligned as this one is.
		t.bounds = interval{t.data.lo, b.add(t.data.hi, -t.data.length()&(t.align-1))}
	}
	b.fit(t.Extent())
	if b.failed() {
		return nil, refuse(constructor, b.err)
	}
	t.sig = newSignature(b.parts)
	return t, nil
}

func refuse(constructor string, cause error) error {
	return fmt.Errorf("%s datatype: %w", constructor, cause)
}
