package engine

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/convert"
	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/internal/gpu/emu"
	"github.com/lockstep/lockstep/internal/model"
	"github.com/lockstep/lockstep/internal/model/device"
	"github.com/lockstep/lockstep/internal/verify/effort"
	"github.com/lockstep/lockstep/internal/verify/testmodel"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kernels/cpu"
	"github.com/lockstep/lockstep/kernels/cuda"
)

var emulateAll = flag.Bool("emulate-all", false, "run every placement of every family on the emulator, which takes many minutes")

// A standIn takes a GPU's place in a split, and computes as fast as the CPU. Its memory is its own, as a GPU's is.
type standIn struct {
	kernels.Backend
	emulator // for the rest of what a GPU does
}

type emulator struct{ device.GPU }

func (s standIn) Close() error { return errors.Join(s.Backend.Close(), s.GPU.Close()) }

func init() {
	device.Register("stand-in", func(limits kernels.Limits, _ device.Options) (kernels.Backend, error) {
		gpu, err := device.Open("emu", limits, device.Options{})
		if err != nil {
			return nil, err
		}
		be, err := cpu.New(limits, cpu.Options{Threads: 1})
		return standIn{be, emulator{gpu.(device.GPU)}}, err
	})
}

// placements lists every split point, two GPUs, and for a mixture each number of layers whose experts are on the CPU.
func placements(t *testing.T, path, gpu string) (all []Options) {
	m, err := model.Open(path)
	require.NoError(t, err)
	defer m.File.Close()
	layers, two := m.Config.Layers, gpu+","+gpu
	for n := 1; n < layers; n++ {
		all = append(all, Options{Device: gpu, GPULayers: n})
	}
	all = append(all, Options{Device: two}, Options{Device: two, GPULayers: max(layers-1, 1)})
	for n := 1; n <= layers && m.File.Metadata.Has(m.Config.Architecture+".expert_count"); n++ {
		all = append(all, Options{Device: gpu, CPUMoE: n}, Options{Device: two, CPUMoE: n})
	}
	return all
}

func TestWhereALayerRunsChangesNothing(t *testing.T) {
	if !cpu.Supported() {
		t.Skip("needs a processor that the cpu back end supports")
	}
	paths, err := filepath.Glob("../testdata/families/*.gguf")
	require.NoError(t, err)
	if testing.Short() {
		paths = []string{recurrentModel}
	}
	for i, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".gguf"), func(t *testing.T) {
			t.Parallel()
			rng := rand.New(rand.NewPCG(20, uint64(i)))
			var requests []Request
			for range 4 {
				r := randomRequest(t, rng, 8)
				r.Prompt, r.Logits = slices.Concat(testmodel.Prompt(kernels.PageLen, 0), r.Prompt[:2+rng.IntN(8)]), true // they share a page
				requests = append(requests, r)
			}
			want := plainly(t, path, requests)
			check := func(o Options, requests []Request, want []string) {
				if o.DraftFixed = 3; !strings.Contains(path, "qwen35-stacked") { // that one has a layer for multi-token prediction
					o.Draft = path
				}
				drafts, _ := checkSpeculation(t, path, o, requests, want)
				assert.Positive(t, drafts.Drafted)
			}
			for _, o := range placements(t, path, "stand-in") {
				o.NoOpOffload = true
				check(o, requests, want)
			}

			emulated := placements(t, path, "emu")
			if *emulateAll {
				for _, o := range append(emulated, Options{Device: "emu"}) {
					check(o, requests, want)
				}
			} else if i%3 == 0 && !testing.Short() && effort.Takes(path, 3) { // the emulator is slow, so it takes a sample
				short := subject(5, 4)
				check(emulated[len(emulated)-1-i/3%2], []Request{short}, plainly(t, path, []Request{short}))
			}
		})
	}
}

// A watchedGPU counts what crosses to and from an emulator, and fails when it is told to.
type watchedGPU struct {
	*emu.Driver
	graphs int
	failAt int // the launch of a graph, from 1
	failed bool
}

func (w *watchedGPU) LaunchGraph(g driver.GraphExec, s driver.Stream) error {
	if w.graphs++; w.graphs == w.failAt {
		w.failed = true
		return nil // as a kernel's fault does, this leaves the work undone and shows only at the next wait
	}
	return w.Driver.LaunchGraph(g, s)
}

func (w *watchedGPU) WaitEvent(e driver.Event) error {
	if w.failed {
		return driver.ErrIllegalAddress
	}
	return w.Driver.WaitEvent(e)
}

// watch returns the name of a list of such GPUs.
func watch(t *testing.T, n int) (list string, gpus []*watchedGPU) {
	var names []string
	for i := range n {
		gpu := &watchedGPU{Driver: emu.New(emu.Options{})}
		own, name := driver.Register(func() (driver.Driver, error) { return gpu, nil }), fmt.Sprint(t.Name(), "#", i)
		device.Register(name, func(limits kernels.Limits, _ device.Options) (kernels.Backend, error) {
			return cuda.Open(limits, cuda.Options{Driver: own})
		})
		names, gpus = append(names, name), append(gpus, gpu)
	}
	return strings.Join(names, ","), gpus
}

const moeModel = "../testdata/families/qwen3moe.gguf"

func TestADecodedTokenCrossesEachBoundaryOnce(t *testing.T) {
	// Each stage is one graph, and takes an upload of the batch. The last device also downloads the token.
	for name, c := range map[string]struct {
		o    Options
		want []emu.Calls
	}{
		"cpu then gpu": {Options{GPULayers: 1}, []emu.Calls{{GraphLaunches: 1, Uploads: 1 + 1, Downloads: 1}}},
		"two gpus":     {Options{}, []emu.Calls{{GraphLaunches: 1, Uploads: 1, Downloads: 1}, {GraphLaunches: 1, Uploads: 1 + 1, Downloads: 1}}},
		// The embedding goes up. Then for each of two layers the stream and the routing come down, and the experts' sum goes up.
		"experts on the cpu": {Options{CPUMoE: 2}, []emu.Calls{{GraphLaunches: 3, Uploads: 3 + 1 + 2, Downloads: 2*2 + 1}}},
	} {
		t.Run(name, func(t *testing.T) {
			var gpus []*watchedGPU
			c.o.Device, gpus = watch(t, len(c.want))
			s := newStepper(t, moeModel, c.o)
			s.submit(Request{Prompt: testmodel.Prompt(2, 0), MaxTokens: 3, IgnoreEOS: true})
			s.step()
			for _, gpu := range gpus {
				gpu.ResetCounters()
			}
			s.step()
			row := 4 * s.model.Config.Width
			for i, gpu := range gpus {
				got := gpu.Calls()
				assert.Less(t, got.UploadBytes+got.DownloadBytes, (got.Uploads+got.Downloads)*row, "nothing larger than a row of the stream crosses")
				got.UploadBytes, got.DownloadBytes, got.KernelLaunches = 0, 0, got.KernelLaunches-(i+1)/len(gpus) // the sampler
				assert.Equal(t, c.want[i], got, "GPU %d", i)
			}
		})
	}
}

func TestAFaultOnAnyDeviceGivesAnErrorAndNoWrongToken(t *testing.T) {
	request := subject(2, 4)
	tokens := func(e *Engine) (got []Token, err error) {
		_, err = e.Generate(t.Context(), request, func(token Token) error {
			token.Logits = slices.Clone(token.Logits)
			got = append(got, token)
			return nil
		})
		return got, err
	}
	want, err := tokens(open(t, moeModel, Options{Device: "ref", NoSpeculation: true}))
	require.NoError(t, err)
	for faulty := range 2 {
		for _, at := range []int{1, 4} {
			list, gpus := watch(t, 2)
			e := open(t, moeModel, Options{Device: list, CPUMoE: 2, Invariant: true, NoSpeculation: true})
			gpus[faulty].failAt = at
			got, err := tokens(e)
			require.ErrorIs(t, err, driver.ErrIllegalAddress)
			assert.Len(t, got, at/4, "each step has two graphs on each GPU")
			assert.True(t, slices.EqualFunc(want[:len(got)], got, func(a, b Token) bool { return a.ID == b.ID && slices.Equal(a.Logits, b.Logits) }))
			_, err = tokens(e)
			assert.ErrorIs(t, err, driver.ErrIllegalAddress, "and so does every later request")
		}
	}
}

func TestAPromptStreamsTheCPUsWeightsWithTheSameBits(t *testing.T) {
	if testing.Short() {
		t.Skip("too slow for -short")
	}
	path := filepath.Join(t.TempDir(), "q8_0.gguf")
	require.NoError(t, convert.File(t.Context(), moeModel, path, convert.Options{Quant: "q8_0"}))
	request := subject(34, 2)
	want := generateFingerprint(t, open(t, path, Options{Device: "ref"}), request)
	uploaded := map[bool]int{}
	for _, off := range []bool{false, true} {
		list, gpus := watch(t, 1)
		e := open(t, path, Options{Device: list, GPULayers: 1, CPUMoE: 2, NoOpOffload: off, Invariant: true, NoSpeculation: true})
		gpus[0].ResetCounters()
		assert.Equal(t, want, generateFingerprint(t, e, request))
		uploaded[off] = gpus[0].Calls().UploadBytes
	}
	experts, _ := open(t, path, Options{Device: "ref"}).File().Tensor("blk.0.ffn_up_exps.weight")
	assert.Greater(t, uploaded[false], uploaded[true]+3*experts.Bytes(), "the first of each kind is tried on the GPU")
}

func TestATraceSaysWhereEachKernelRuns(t *testing.T) {
	var plan string
	list, gpus := watch(t, 1)
	e := open(t, moeModel, Options{Device: list, CPUMoE: 1, Note: func(line string) { plan = line }})
	assert.Regexp(t, `^cpu has the experts of 1 layer \(.*\), cuda:0 has 2 layers \(.*\); the context is 256 tokens$`, plan)
	assert.Equal(t, "cpu+cuda:0", e.Info().Device)
	calls, err := e.Trace(t.Context(), testmodel.Prompt(2, 0), e.Defaults())
	require.NoError(t, err)
	var onCPU []string
	for _, k := range calls {
		if k.Device != "cuda:0" {
			onCPU = append(onCPU, k.Label+" on "+k.Device)
		}
	}
	assert.Equal(t, []string{"token_embd on cpu", "blk.0.moe on cpu"}, onCPU)
	assert.Greater(t, gpus[0].graphs, 4*(len(calls)-len(onCPU)-1), "each but the sampler is a graph, which is timed four times")
}
