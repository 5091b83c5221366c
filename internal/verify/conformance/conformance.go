// Package conformance holds every back end to ref, bit for bit.
//
// It does not import package testing, because a GPU runs some of the same cases before it is trusted with a model.
package conformance

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kernels/ref"
)

// Open returns a fresh instance of the back end under test.
type Open = func(kernels.Limits) (kernels.Backend, error)

// Case is one comparison with ref. Check returns nil, or says where the results first differ.
type Case struct {
	Name  string
	Check func(Open) error
}

// Cases returns the suite for the forward pass's operations.
func Cases() []Case {
	return slices.Concat(matmulCases(), attentionCases(), windowCases(), sinkCases(), quantizedKVCases(),
		rowWiseCases(), moeCases(), deltaNetCases(), fusedCases())
}

// An oracle is a back end whose results count as right.
type oracle struct {
	name string
	open Open
}

var refOracle = oracle{"ref", func(l kernels.Limits) (kernels.Backend, error) { return ref.New(l), nil }}

// compare makes a case that plays a script on ref and on the back end, and compares all that the script reads back.
func compare(name string, limits kernels.Limits, script func(*rig)) Case {
	return refOracle.compare(name, limits, script)
}

// compare keeps the oracle's results, so that checking the case again costs only the back end's time.
func (o oracle) compare(name string, limits kernels.Limits, script func(*rig)) Case {
	expected := sync.OnceValues(func() ([]reading, error) { return play(o.open, limits, script) })
	return Case{name, func(open Open) error {
		want, err := expected()
		if err != nil {
			return fmt.Errorf("%s, on %s: %w", name, o.name, err)
		}
		got, err := play(open, limits, script)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		for i, w := range want {
			if err := w.compare(got[i], o.name); err != nil {
				return fmt.Errorf("%s, %s: %w", name, w.source, err)
			}
		}
		return nil
	}}
}

// play runs a script on a fresh back end.
func play(open Open, limits kernels.Limits, script func(*rig)) ([]reading, error) {
	be, err := open(limits)
	if err != nil {
		return nil, err
	}
	r := newRig(be)
	script(r)
	return r.readings, errors.Join(r.err, be.Close())
}

// A reading is the first rows of a buffer.
type reading struct {
	source string // the step and the operation that wrote them
	cols   int
	values []float32
}

// compare treats all NaNs alike: a NaN is an error, so its payload never matters.
func (want reading) compare(got reading, oracle string) error {
	first, count := 0, 0
	for i, w := range slices.Backward(want.values) {
		g := got.values[i]
		if math.Float32bits(g) != math.Float32bits(w) && (!math.IsNaN(float64(g)) || !math.IsNaN(float64(w))) {
			first, count = i, count+1
		}
	}
	if count == 0 {
		return nil
	}
	g, w := got.values[first], want.values[first]
	return fmt.Errorf("row %d, column %d is %g (%#08x), but %s has %g (%#08x); %d of %d values differ",
		first/want.cols, first%want.cols, g, math.Float32bits(g), oracle, w, math.Float32bits(w), count, len(want.values))
}
