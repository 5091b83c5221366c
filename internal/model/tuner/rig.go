package tuner

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/lockstep/lockstep/internal/gpu/tuning"
	"github.com/lockstep/lockstep/internal/model/device"
	"github.com/lockstep/lockstep/internal/trace"
	"github.com/lockstep/lockstep/internal/verify/conformance"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kernels/cuda"
)

// A rig runs the model's operations on a sibling of its back end. The graphs and the scratch go when that closes, and a
// launch that the driver refuses ends only the sibling.
type rig struct {
	*Tuner
	sibling  device.GPU
	options  cuda.Options
	filled   map[kernels.KV]int // pages
	prepared int                // positions

	sampler kernels.Sampler
	logits  kernels.Buffer // a peaked row and a flat one
}

func (t *Tuner) newRig() (*rig, error) {
	if err := t.gpu.Read(nil, t.calls[0].Out, 0); err != nil { // the sibling's stream would not wait for the weights
		return nil, err
	}
	be, err := t.gpu.Sibling(t.gpu.Limits())
	if err != nil {
		return nil, err
	}
	r := &rig{Tuner: t, sibling: be.(device.GPU), options: t.gpu.Options(), filled: map[kernels.KV]int{}}
	r.options.Tuning = nil // the result must hold for runs without the user's choices too

	// The largest plans reserve the scratch for all. If it moved later, equal launches would look different.
	for _, c := range []tuning.Class{tuning.NewClass(tuning.Layers, be.Limits().Rows, 0), tuning.NewClass(tuning.Logits, be.Limits().Outputs, 0)} {
		if t.batchOf(c) == nil {
			continue
		}
		if _, err := r.variant(c, nil); err != nil {
			_ = be.Close() // the first error is the cause
			return nil, err
		}
	}
	return r, nil
}

// A variant is a class's work under one set of choices.
type variant struct {
	tuning.Pass
	// run runs it once from a known state, and returns the microseconds and the bits of its result.
	run func() (float64, []uint32, error)
}

func (r *rig) variant(c tuning.Class, choices tuning.Choices) (variant, error) {
	if err := r.sibling.Reconfigure(r.options, choices); err != nil {
		return variant{}, err
	}
	if c.Part == tuning.Sampler {
		return r.draws()
	}
	batch, calls := r.batchOf(c), r.callsOf(c)
	if err := r.prepare(len(batch.Pages[0]) * kernels.PageLen); err != nil {
		return variant{}, err
	}
	var operations []func(*kernels.Batch)
	for _, call := range calls {
		operations = append(operations, func(b *kernels.Batch) { call.Run(r.sibling, b) })
	}
	pass, err := r.sibling.Plan(batch, operations)
	return variant{pass, func() (float64, []uint32, error) {
		r.reset(calls, len(batch.Pages)*len(batch.Pages[0]))
		micros, err := pass.Time(r.Clock, 1)
		if err != nil {
			return 0, nil, err
		}
		result := calls[len(calls)-1].Out
		values, bits := make([]float32, len(batch.Rows)*result.Cols()), make([]uint32, len(batch.Rows)*result.Cols())
		err = r.sibling.Read(values, result, 0)
		for i, v := range values {
			bits[i] = math.Float32bits(v)
		}
		return micros, bits, err
	}}, err
}

// prepare waits for what it starts, since the sibling's stream would not.
func (r *rig) prepare(positions int) error {
	if positions <= r.prepared {
		return nil
	}
	r.prepared = positions
	return cmp.Or(r.Prepare(positions), r.gpu.Read(nil, r.calls[0].Out, 0))
}

// reset gives the calls ordinary keys, values and state. Their outputs become NaN, so none can pass on an earlier run's work.
func (r *rig) reset(calls []trace.Call, pages int) {
	const nan, hundredth = 0xff, 0x3c // as the bytes of a float32
	var outputs []kernels.Buffer
	for _, c := range calls {
		if !slices.Contains(outputs, c.Out) {
			outputs = append(outputs, c.Out)
			r.sibling.Fill(c.Out, nan)
		}
		if c.State != nil {
			r.sibling.Fill(c.State, hundredth)
		}
		n := pages
		if slides(c) {
			n = cmp.Or(r.WindowPages, pages)
		}
		if c.KV != nil && r.filled[c.KV] < n {
			r.filled[c.KV] = n
			r.sibling.FillKV(c.KV, n)
		}
	}
}

// draws is the sampler's work. Nearly every real row is peaked, but a flat one must not become slow, so one in eight is flat.
func (r *rig) draws() (variant, error) {
	if r.sampler == nil {
		if err := r.newSampler(); err != nil {
			return variant{}, err
		}
	}
	settings := kernels.Sampling{InvTemp: 1 / 0.7, TopP: kernels.FullShare / 10 * 9, Repeat: 1}
	if err := r.sampler.Start(0, &settings, nil, nil); err != nil {
		return variant{}, err
	}
	var bits []uint32
	pass, err := r.sibling.Record(func() (err error) {
		var drawn [1]kernels.Result
		for i := 0; i < 8 && err == nil; i++ {
			err = r.sampler.Sample(r.logits, []kernels.Draw{{Row: i / 7}}, drawn[:])
			bits = append(bits, uint32(drawn[0].Token), uint32(drawn[0].Fault))
		}
		return err
	})
	return variant{pass, func() (float64, []uint32, error) {
		micros, err := pass.Time(r.Clock, 1)
		return micros, bits, err
	}}, err
}

func (r *rig) newSampler() (err error) {
	vocab := r.calls[0].Weights[0].Rows()
	if r.logits, err = r.sibling.NewBuffer(2, vocab); err != nil {
		return err
	}
	values := make([]float32, 2*vocab)
	for i, row := range conformance.SampleBenches()[:2] {
		row.Fill(rand.New(rand.NewPCG(1, 2)), values[i*vocab:][:vocab])
	}
	if err := r.sibling.Write(r.logits, values); err != nil {
		return err
	}
	r.sampler, err = r.sibling.NewSampler(vocab)
	return err
}
