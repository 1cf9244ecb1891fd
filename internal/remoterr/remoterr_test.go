package remoterr

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

type withCode struct{ error }

func (withCode) Code() uint16    { return 34 }
func (e withCode) Unwrap() error { return e.error }

func TestTextSentinelsAndCodeArrive(t *testing.T) {
	sent := withCode{fmt.Errorf("%w, %w and %w", context.Canceled, context.DeadlineExceeded, io.EOF)}
	got := Parse(Append([]byte("head"), sent)[len("head"):])
	require.EqualError(t, got, sent.Error())
	require.ErrorIs(t, got, context.Canceled)
	require.ErrorIs(t, got, context.DeadlineExceeded)
	require.NotErrorIs(t, got, io.EOF, "it is not registered")
	coded, ok := errors.AsType[Coded](got)
	require.True(t, ok && coded.Code() == 34)

	_, ok = errors.AsType[Coded](Parse(Append(nil, io.EOF)))
	require.False(t, ok)
}

func TestLongTextIsCutBetweenCharacters(t *testing.T) {
	require.EqualError(t, Parse(Append(nil, errors.New(strings.Repeat("€", MaxText)))), strings.Repeat("€", MaxText/3))
}

func TestSentinelsOfOneTextAreRefused(t *testing.T) {
	require.NotPanics(t, func() { Register(context.Canceled) })
	require.Panics(t, func() { Register(errors.New(context.Canceled.Error())) })
}

// An error from another rank means the same when it is passed on.
func FuzzParse(f *testing.F) {
	f.Add(Append(nil, withCode{context.Canceled}))
	f.Add([]byte{200, 1})
	f.Fuzz(func(t *testing.T, b []byte) {
		first := Parse(b)
		second := Parse(Append(nil, first))
		require.EqualError(t, second, first.Error())
		require.Equal(t, errors.Is(first, context.Canceled), errors.Is(second, context.Canceled))
	})
}
