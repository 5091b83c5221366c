package cuda_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/engine"
	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/internal/gpu/emu"
	"github.com/lockstep/lockstep/internal/model/device"
	"github.com/lockstep/lockstep/internal/verify/effort"
	"github.com/lockstep/lockstep/internal/verify/testmodel"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kernels/cuda"
	"github.com/lockstep/lockstep/sampler"
	"github.com/lockstep/lockstep/tensor"
)

// The first request has a prompt of two steps, and decodes with steps queued ahead. The second reads its logits back.
var requests = []engine.Request{
	{Prompt: []int32{5, 6, 7}, MaxTokens: 3, IgnoreEOS: true, Sampling: sampler.Config{Temperature: 1, TopP: 1}},
	{Prompt: []int32{8}, MaxTokens: 1, Top: 2, Logits: true},
}

// A life is what came of opening an engine, making the requests and closing it.
type life struct {
	tokens [2][]string // all that was streamed with each, for each request
	errs   []error     // of each request and then of Close, or of Open alone
}

func live(t *testing.T, path, name string) (l life) {
	e, err := engine.Open(path, engine.Options{Device: name, Batch: 1, Chunk: 2, Context: 64})
	if err != nil {
		return life{errs: []error{err}}
	}
	for i, r := range requests {
		_, err := e.Generate(t.Context(), r, func(token engine.Token) error {
			l.tokens[i] = append(l.tokens[i], fmt.Sprint(token))
			return nil
		})
		l.errs = append(l.errs, err)
	}
	l.errs = append(l.errs, e.Close())
	return l
}

func TestAFailureOfAnyDriverCallEndsInAnErrorAndNoWrongToken(t *testing.T) {
	spec := testmodel.Tiny
	spec.Types = []tensor.Type{tensor.F32} // the fewest and smallest kernels to load
	path := spec.Build().File(t)
	want := live(t, path, "ref")
	require.NoError(t, errors.Join(want.errs...))

	for name, c := range map[string]struct {
		gpu    failing
		remedy string
	}{
		"a fault that sticks":      {failing{sticky: true, result: driver.ErrIllegalAddress}, "start the program again"},
		"one call short of memory": {failing{result: driver.ErrOutOfMemory}, "shorter context"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			gpu := &failing{}
			device.Register(name, func(l kernels.Limits, _ device.Options) (kernels.Backend, error) {
				return cuda.Open(l, cuda.Options{Driver: driver.Named(gpu)})
			})
			stride := 1
			if testing.Short() {
				stride = 23
			} else if !effort.All() {
				stride = 7
			}
			for c.gpu.at = 1; ; c.gpu.at += stride {
				*gpu = c.gpu
				gpu.Driver, gpu.mu = emu.New(emu.Options{}), new(sync.Mutex)
				got := live(t, path, name)
				if gpu.failed == "" {
					assert.Equal(t, want, got, "with no failure")
					assert.Greater(t, gpu.calls, 300)
					return
				}
				call := fmt.Sprintf("call %d, %s", gpu.at, gpu.failed)
				first := slices.IndexFunc(got.errs, func(err error) bool { return err != nil })
				if first == -1 && !gpu.sticky && (gpu.failed == "LoadModule" || gpu.failed == "SetContext") {
					require.Equal(t, want, got, call) // a module that fails beside others is loaded again alone
					continue
				}
				require.NotEqual(t, -1, first, call)
				require.ErrorIs(t, got.errs[first], gpu.result, call)
				require.Regexp(t, `^[^\n]*emulated H100: [^\n]*`+c.remedy+`[^\n]*$`, got.errs[first].Error(), call)
				for i, tokens := range got.tokens {
					if i < first {
						require.Equal(t, want.tokens[i], tokens, call)
					} else if i > first {
						require.Empty(t, tokens, call)
					}
					require.True(t, slices.Equal(want.tokens[i][:len(tokens)], tokens), call)
				}
			}
		})
	}
}
