// Package kerneltest holds every back end to ref, bit for bit.
//
// It does not import package testing, because a GPU runs some of the same cases before it is trusted with a model.
package kerneltest

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/ref"
)

// Open returns a fresh instance of the back end under test.
type Open = func(kernels.Limits) (kernels.Backend, error)

// Case is one comparison with ref. Check returns nil, or says where the results first differ.
type Case struct {
	Name  string
	Check func(Open) error
}

// Cases returns the suite for the forward pass's operations.
func Cases() []Case { return slices.Concat(productCases(), attendCases()) }

// compare makes a case that plays a script on ref and on the back end, and compares all that the script reads back.
func compare(name string, limits kernels.Limits, script func(*rig)) Case {
	return Case{name, func(open Open) error {
		want := newRig(ref.New(limits))
		script(want)

		be, err := open(limits)
		if err != nil {
			return err
		}
		got := newRig(be)
		script(got)
		if err := errors.Join(want.err, got.err, be.Close()); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		for i, w := range want.readings {
			if err := w.compare(got.readings[i]); err != nil {
				return fmt.Errorf("%s, step %d: %w", name, i, err)
			}
		}
		return nil
	}}
}

// A reading is the first rows of a buffer.
type reading struct {
	cols   int
	values []float32
}

// compare treats all NaNs alike: a NaN is an error, so its payload never matters.
func (want reading) compare(got reading) error {
	for i, w := range want.values {
		g := got.values[i]
		bothNaN := math.IsNaN(float64(g)) && math.IsNaN(float64(w))
		if math.Float32bits(g) != math.Float32bits(w) && !bothNaN {
			return fmt.Errorf("row %d, column %d is %g (%#08x), but ref has %g (%#08x)",
				i/want.cols, i%want.cols, g, math.Float32bits(g), w, math.Float32bits(w))
		}
	}
	return nil
}
