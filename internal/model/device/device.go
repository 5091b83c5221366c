// Package device turns a name such as "auto", "cpu" or "cuda:1" into an open back end.
package device

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/internal/model/options"
	"github.com/lockstep/lockstep/internal/verify/conformance"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kernels/cpu"
	"github.com/lockstep/lockstep/kernels/cuda"
	"github.com/lockstep/lockstep/kernels/ref"
)

var errTuning = errors.New("only a GPU, or its emulator, has launch choices to tune")

// Options are the user's choices, and how far to trust a GPU. The device's name and sizes come to [Open] apart, as its
// caller has settled them.
type Options struct {
	options.Options

	Needs       conformance.Needs // what a GPU must get right before it is trusted
	NoSelfCheck bool              // trusts it anyway, so that a faulty one can be examined
}

func (o Options) cuda() cuda.Options {
	return cuda.Options{
		NoGraphs: o.NoGraphs, NoDependentLaunch: o.NoDependentLaunch, FloatTensorCores: !o.Invariant, Tuning: o.Tuning,
	}
}

func (o Options) warnf(format string, args ...any) { o.Warnf(format, args...) }

// Check reports whether users may ask for a device of this name.
func Check(name string) error {
	_, _, err := parse(name)
	return err
}

// CheckList is [Check] for a model, which may be split over GPUs, as in "cuda:0,cuda:1".
func CheckList(list string) error {
	names, taken := strings.Split(list, ","), map[int]bool{}
	for _, name := range names {
		kind, ordinal, err := parse(name)
		switch {
		case err != nil:
			return err
		case len(names) > 1 && !IsGPU(name):
			return fmt.Errorf("only GPUs can be listed, and %s is none; the CPU takes what does not fit them", name)
		case kind == "cuda" && taken[ordinal]:
			return fmt.Errorf("cuda:%d is listed twice", ordinal)
		}
		taken[ordinal] = taken[ordinal] || kind == "cuda"
	}
	return nil
}

// List returns the names in a list that passes [CheckList], or that starts with a registered device.
func List(list string) ([]string, error) {
	names := strings.Split(list, ",")
	if _, ok := registered.Load(names[0]); ok {
		return names, nil
	}
	return names, CheckList(list)
}

// IsGPU reports whether a name asks for a GPU, or its emulator, and will take nothing else.
func IsGPU(name string) bool {
	return strings.HasPrefix(name, "cuda") || strings.HasPrefix(name, "emu")
}

func parse(name string) (kind string, ordinal int, err error) {
	switch kind, number, _ := strings.Cut(name, ":"); {
	case name == "auto" || name == "cuda" || name == "cpu" || name == "ref" || name == "emu":
		return name, 0, nil
	case kind == "cuda":
		if n, err := strconv.ParseUint(number, 10, 16); err == nil {
			return kind, int(n), nil
		}
	}
	return "", 0, fmt.Errorf("there is no device %q; the choices are auto, cuda, cuda:N, cpu, ref and emu", name)
}

// Opener opens one kind of back end.
type Opener func(kernels.Limits, Options) (kernels.Backend, error)

var registered sync.Map // a name to its Opener

// Register adds a device for an experiment or a test, which [Check] still refuses.
func Register(name string, open Opener) { registered.Store(name, open) }

// Open returns the named back end. "auto" and "" take the first GPU if it works, and otherwise the CPU.
func Open(name string, limits kernels.Limits, o Options) (kernels.Backend, error) {
	if open, ok := registered.Load(name); ok {
		return open.(Opener)(limits, o)
	}
	kind, ordinal, err := parse(cmp.Or(name, "auto"))
	if err != nil {
		return nil, err
	}
	if err := o.Check(); err != nil {
		return nil, err
	}
	if o.Threads > 1 && kind != "auto" && kind != "cpu" {
		o.warnf("the number of threads applies only to the cpu device")
	}
	switch kind {
	case "ref":
		if len(o.Tuning) > 0 {
			return nil, errTuning
		}
		return ref.New(limits), nil
	case "emu":
		emulated := o.cuda()
		emulated.Driver = cuda.Emulator
		return cuda.Open(limits, emulated)
	case "cpu":
		return openCPU(limits, o)
	}
	be, err := openGPU(ordinal, limits, o)
	if err == nil || kind == "cuda" {
		return be, err
	}
	if !errors.Is(err, driver.ErrNoDriver) && !errors.Is(err, driver.ErrNoDevice) {
		o.warnf("using the CPU, because the GPU cannot be used: %v", err)
	}
	return openCPU(limits, o)
}

func openCPU(limits kernels.Limits, o Options) (kernels.Backend, error) {
	if len(o.Tuning) > 0 {
		return nil, errTuning
	}
	if !cpu.Supported() {
		o.warnf("this processor lacks the vector instructions of the fast kernels; using ref, which is slow and has one thread")
		return ref.New(limits), nil
	}
	if used := Threads(o.Threads); used < o.Threads {
		o.warnf("using %d threads, not %d: no more can run at once here (GOMAXPROCS sets that)", used, o.Threads)
	}
	return cpu.New(limits, cpu.Options{Threads: o.Threads})
}

// Threads is how many threads the CPU back end uses when asked for n. A benchmark gives its peer the same number.
func Threads(n int) int { return min(cmp.Or(n, math.MaxInt), runtime.GOMAXPROCS(0)) }
