package sampler_test

import (
	"errors"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/internal/model/device"
	"github.com/lockstep/lockstep/internal/verify/conformance"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kernels/cpu"
	"github.com/lockstep/lockstep/sampler"
)

var inf, nan = float32(math.Inf(1)), float32(math.NaN())

// A bench is one device's sampler, behind the settings of this package.
type bench struct {
	kernels.Backend
	samplers map[int]kernels.Sampler // by vocabulary
}

const benchSlots, benchContext = 4, 64

func openBench(t *testing.T, name string) *bench {
	if name == "cpu" && !cpu.Supported() {
		t.Skip("this processor lacks AVX2")
	}
	limits := kernels.Limits{Rows: 1, Outputs: 1, Sequences: benchSlots, Context: benchContext}
	be, err := device.Open(name, limits, device.Options{})
	if errors.Is(err, driver.ErrNoDriver) || errors.Is(err, driver.ErrNoDevice) {
		t.Skip("there is no NVIDIA GPU")
	}
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, be.Close()) })
	return &bench{be, map[int]kernels.Sampler{}}
}

func onEveryDevice(t *testing.T, test func(*testing.T, *bench)) {
	for _, name := range []string{"ref", "cpu", "emu", "cuda"} {
		t.Run(name, func(t *testing.T) { test(t, openBench(t, name)) })
	}
}

// A request is the input of some draws.
type request struct {
	sampler.Config
	logits            []float32
	prompt, generated []int32
	mask              []uint32
	top               int
}

// compile also makes the sampler for the request's vocabulary.
func (b *bench) compile(t *testing.T, r request) *kernels.Sampling {
	vocab := len(r.logits)
	settings, err := r.Compile(vocab, benchContext)
	require.NoError(t, err)
	if b.samplers[vocab] == nil {
		b.samplers[vocab], err = b.NewSampler(vocab)
		require.NoError(t, err)
	}
	return settings
}

func (b *bench) check(t *testing.T, r request) error {
	settings := b.compile(t, r)
	return b.samplers[len(r.logits)].Check(settings)
}

// start gives a request to n sequences, with sample numbers from 0. step draws the next token of each.
func (b *bench) start(t *testing.T, r request, sequences int) (step func() []kernels.Result) {
	vocab, settings := len(r.logits), b.compile(t, r)
	buffer, err := b.NewBuffer(1, vocab)
	require.NoError(t, err)
	require.NoError(t, b.Write(buffer, r.logits))

	draws := make([]kernels.Draw, sequences)
	for slot := range draws {
		draws[slot], settings.Sample, settings.Top = kernels.Draw{Slot: slot, Mask: r.mask}, uint32(slot), r.top
		require.NoError(t, b.samplers[vocab].Start(slot, settings, r.prompt, r.generated))
	}
	return func() []kernels.Result {
		results := make([]kernels.Result, sequences)
		require.NoError(t, b.samplers[vocab].Sample(buffer, draws, results))
		return results
	}
}

func (b *bench) draw(t *testing.T, r request) kernels.Result { return b.start(t, r, 1)()[0] }

// The back ends' own tests run this suite on the CPU and on the emulator.
func TestARealGPUMatchesRef(t *testing.T) {
	openBench(t, "cuda")
	open := func(l kernels.Limits) (kernels.Backend, error) { return device.Open("cuda", l, device.Options{}) }
	for _, c := range append(conformance.SampleCases(), conformance.RandomSampleCase(kernels.MaxVocab, 15, 2, 0)) {
		t.Run(c.Name, func(t *testing.T) { require.NoError(t, c.Check(open)) })
	}
}
