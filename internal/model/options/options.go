// Package options declares, once for every package below engine, what a user can choose about how a model runs.
package options

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/lockstep/lockstep/kernels"
)

// Defaults and bounds.
const (
	DefaultChunk = 256

	MaxThreads = 1024
	MaxContext = 1 << 20
	MaxChunk   = 8192
	MaxBatch   = 256
	MaxDraft   = 15
)

// Options has the fields of engine.Options, which documents them. Each converts to the other, so the compiler keeps them
// in step. Zero means the default, which for Batch is 1 here.
type Options struct {
	Device            string
	Threads           int
	NoGraphs          bool
	NoDependentLaunch bool
	Tuning            map[string]int
	NoAutotune        bool

	GPULayers   int
	CPUMoE      int
	GPUMemory   int64
	NoOpOffload bool

	Context  int
	Chunk    int
	Batch    int
	KVTokens int
	KVType   kernels.KVType

	Invariant bool

	NoSpeculation bool
	Draft         string
	DraftMax      int
	DraftFixed    int

	ChatTemplate string `json:"-"`

	Warn     func(message string)    `json:"-"`
	Note     func(message string)    `json:"-"`
	Progress func(done, total int64) `json:"-"`
}

// Check reports the first setting that is out of range.
func (o Options) Check() error {
	within := func(name string, value, most int) error {
		if value < 0 || value > most {
			return fmt.Errorf("%s is %d; it must be from 1 to %d, or 0 for the default", name, value, most)
		}
		return nil
	}
	_, unknownType := o.KVType.MarshalText()
	return cmp.Or(
		unknownType,
		within("threads", o.Threads, MaxThreads),
		within("ctx", o.Context, MaxContext),
		within("chunk", o.Chunk, MaxChunk),
		within("batch", o.Batch, MaxBatch),
		within("kv-tokens", o.KVTokens, MaxBatch*MaxContext),
		within("draft-max", o.DraftMax, MaxDraft),
		within("draft-fixed", o.DraftFixed, cmp.Or(o.DraftMax, MaxDraft)),
		o.checkSpeculation(),
		o.checkPlacement(),
	)
}

func (o Options) checkSpeculation() error {
	if o.NoSpeculation && (o.Draft != "" || o.DraftMax != 0 || o.DraftFixed != 0) {
		return errors.New("speculation is off, so draft, draft-max and draft-fixed would do nothing")
	}
	return nil
}

func (o Options) checkPlacement() error {
	switch {
	case o.GPULayers < 0 || o.CPUMoE < 0 || o.GPUMemory < 0:
		return fmt.Errorf("gpu-layers is %d, n-cpu-moe %d and gpu-memory %d; none can be negative", o.GPULayers, o.CPUMoE, o.GPUMemory)
	case (o.Device == "cpu" || o.Device == "ref") && o.GPULayers > 0:
		return fmt.Errorf("gpu-layers needs a GPU, and the device is %s", o.Device)
	}
	return nil
}

// Warnf formats a message for Warn, which may be nil.
func (o Options) Warnf(format string, args ...any) {
	if o.Warn != nil {
		o.Warn(fmt.Sprintf(format, args...))
	}
}
