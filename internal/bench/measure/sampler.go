package measure

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/internal/gpu/tuning"
	"github.com/lockstep/lockstep/internal/model/device"
	"github.com/lockstep/lockstep/internal/verify/conformance"
	"github.com/lockstep/lockstep/kernels"
)

// A Draw is the sampler's median time for one kind of row, in microseconds.
type Draw struct {
	Row   string `json:"row"`
	Vocab int    `json:"vocab"`
	// Call includes the wait for the token. The emulator has none.
	Call float64 `json:"call_us,omitempty"`
	// Launch is that of each in a run of launches on a GPU, so it includes the gap between two.
	Launch   float64 `json:"launch_us,omitempty"`
	Modelled bool    `json:"modelled,omitempty"`
}

// Sampler times each of the rows on which every sampler is measured, and reports it at once.
func Sampler(ctx context.Context, be kernels.Backend, repeats int, report func(Draw) error) error {
	for _, row := range slices.Concat(conformance.SampleBenches(), conformance.HardSampleBenches(), conformance.StageSampleBenches()) {
		draw, err := timeDraws(be, row, repeats)
		if err != nil {
			return fmt.Errorf("sampling a row that is %s: %w", row.Name, err)
		}
		if err := cmp.Or(report(draw), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func timeDraws(be kernels.Backend, row conformance.SampleBench, repeats int) (d Draw, err error) {
	d = Draw{Row: row.Name, Vocab: row.Vocab, Modelled: device.Emulator(be) != nil}
	step, err := row.Start(be, 1, nil)
	if err != nil {
		return d, err
	}
	gpu, isGPU := be.(device.GPU)
	draws := 1
	if isGPU && !d.Modelled {
		draws = 64 // each is too short to time alone
	}
	run := func() (err error) {
		for i := 0; i < draws && err == nil; i++ {
			err = step()
		}
		return err
	}
	each := func(time func() (float64, error)) (float64, error) {
		micros := make([]float64, 1+repeats) // the first warms up
		for i := range micros {
			if micros[i], err = time(); err != nil {
				return 0, err
			}
		}
		return tuning.Median(micros[1:]) / float64(draws), nil
	}

	if !d.Modelled {
		if d.Call, err = each(func() (float64, error) { return tuning.Wall.Time(run) }); err != nil {
			return d, err
		}
	}
	if !isGPU {
		return d, nil
	}
	pass, err := gpu.Record(run)
	if err != nil {
		return d, err
	}
	defer pass.Close()
	if clock := tuning.ClockOf(gpu.Driver()); clock.Modelled {
		d.Launch, err = pass.Time(clock, 1)
	} else {
		d.Launch, err = each(func() (float64, error) { return pass.Time(clock, 1) })
	}
	return d, err
}
