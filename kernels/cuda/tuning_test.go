package cuda

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/internal/gpu/emu"
	"github.com/lockstep/lockstep/kernels"
)

func TestUnknownTuningIsRefused(t *testing.T) {
	d := emu.New(emu.Options{})
	_, err := open(d, kernels.Limits{}, Options{Tuning: map[string]int{"speed": 11}})
	assert.ErrorContains(t, err, `there is no tuning called "speed": choose from `)
	_, err = open(d, kernels.Limits{}, Options{Tuning: map[string]int{attendBlocksPerSM.Name: 3}})
	assert.EqualError(t, err, "the tuning attend-blocks-per-sm is 3, and must be one of [1 2 4 8]")
}

// A spy records which launches are dependent, and answers for the registers as a real driver would.
type spy struct {
	driver.Driver
	dependent []bool
}

func (s *spy) LaunchKernel(l *driver.Launch, stream driver.Stream) error {
	s.dependent = append(s.dependent, l.Dependent)
	return s.Driver.LaunchKernel(l, stream)
}

func (*spy) CompileLog(driver.Module) string { return "first line\nsecond line\n" }

func (*spy) FunctionAttribute(_ driver.Function, a driver.FunctionAttribute) (int, error) {
	return map[driver.FunctionAttribute]int{driver.Registers: 40, driver.LocalBytes: 8}[a], nil
}

func TestOnHopperEveryKernelOfADecodeStepButTheFirstIsLaunchedEarly(t *testing.T) {
	for _, c := range []struct {
		profile    emu.Profile
		off, early bool
	}{{emu.H100, false, true}, {emu.H100, true, false}, {emu.SM86, false, false}} {
		d := &spy{Driver: emu.New(emu.Options{Profile: c.profile})}
		l := openLayer(t, d, small, Options{NoGraphs: true, NoDependentLaunch: c.off})
		d.dependent = nil // those so far repacked the weights
		l.step(t, small.batch(chunk{0, 0, 1}))
		require.Greater(t, len(d.dependent), 5)
		for i, dependent := range d.dependent {
			assert.Equal(t, c.early && i > 0, dependent, "launch %d of %+v", i, c)
		}
	}
}

func TestReportOutlivesTheBackEnd(t *testing.T) {
	be := openLayer(t, &spy{Driver: emu.New(emu.Options{})}, small, Options{}).be.(*backend)
	require.NoError(t, be.Close())
	assert.Contains(t, be.Report(), "attention_f16/attention_1: 40 registers, 8 local bytes\n    first line\n    second line\n")
	assert.Contains(t, be.Report(), "embed_q6_k/embed: 40 registers")
}
