package model

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/lockstep/lockstep/internal/model/device"
	"github.com/lockstep/lockstep/internal/model/options"
	"github.com/lockstep/lockstep/kernels"
)

// maxCheckpoints bounds the copies of recurrent state that speculation keeps: a sequence in a later slot has no drafts.
const maxCheckpoints = 4

const _ = uint(kernels.MaxDraft - options.MaxDraft) // the sampler takes any draft that the options allow

// Drafting is the room that an instance has for speculative decoding.
type Drafting struct {
	DraftRows   int  // in a step, beyond one for each sequence
	Checkpoints int  // slots for recurrent state from before a draft
	MTP         bool // the model's own layer for multi-token prediction is loaded
}

// Checkpoint returns the slot of recurrent state that a sequence's slot goes back to after a wrong draft.
func (in *Instance) Checkpoint(slot int) int { return in.Limits.Sequences + in.Snapshots + slot }

// CanDraft reports whether the sequence in a slot could go back.
func (in *Instance) CanDraft(slot int) bool { return !in.Recurrent() || slot < in.Checkpoints }

// LoadForSpeculation is [Model.Load] with room to score [Model.ScoredRows], and to verify drafts unless the options turn that off.
func (m *Model) LoadForSpeculation(o Options) (*Instance, error) { return m.speculative(o).load() }

func (m *Model) speculative(o Options) *request {
	batch, drafted := max(o.Batch, 1), kernels.MaxDraft
	if o.NoSpeculation {
		return &request{Model: m.with(o), Options: o, outputs: batch + m.ScoredRows(), slides: true}
	}
	d := Drafting{DraftRows: drafted, Checkpoints: m.checkpoints(o), MTP: o.Draft == "" && m.Config.HasMTP()}
	if o.DraftFixed > 0 {
		d.DraftRows, drafted = batch*kernels.MaxDraft, batch*o.DraftFixed
	}
	return &request{m.with(o), o, batch + drafted + m.ScoredRows(), d, true}
}

func (m *Model) checkpoints(o Options) int {
	switch {
	case !m.Config.Recurrent():
		return 0
	case o.DraftFixed > 0:
		return max(o.Batch, 1)
	}
	return min(max(o.Batch, 1), maxCheckpoints)
}

// CheckVocabulary says how another model's tokens differ from this one's, if they do.
func (m *Model) CheckVocabulary(another *Model) error {
	own, other := m.Tokenizer, another.Tokenizer
	if own.Size() != other.Size() {
		return fmt.Errorf("its vocabulary has %d tokens, and the model's has %d", other.Size(), own.Size())
	}
	for id := range int32(own.Size()) {
		if own.Text(id) != other.Text(id) {
			return fmt.Errorf("its vocabulary differs: token %d is %q, and the model's is %q", id, other.Text(id), own.Text(id))
		}
	}
	return nil
}

// LoadAsDraft loads this model to draft for a target that has the given options, on the last of the target's devices. Its KV cache
// holds two contexts at most, since drafts pay only while few sequences run, and its default context is short for the same memory.
func (m *Model) LoadAsDraft(target *Model, o Options) (*Instance, error) {
	const defaultTokens = 2 * leastContext
	batch, given := max(o.Batch, 1), o.Context != 0
	if o.Context = cmp.Or(o.Context, min(target.Config.Context, defaultTokens)); o.Context > m.Config.Context {
		o.Warnf("the draft model was trained on %d tokens, and drafts no further", m.Config.Context)
		o.Context = m.Config.Context
	}
	if o.KVTokens = min(batch, 2) * o.Context; !given {
		o.KVTokens = min(o.KVTokens, defaultTokens)
	}
	o.Chunk = max(cmp.Or(o.Chunk, options.DefaultChunk), batch*(1+kernels.MaxDraft))
	o.Device, o.GPULayers, o.CPUMoE = o.Device[strings.LastIndex(o.Device, ",")+1:], 0, 0
	o.Progress, o.Note = nil, nil
	if device.IsGPU(o.Device) {
		o.Threads = min(o.Threads, 1) // the target warns of them, if it has no use for them either
	}
	return (&request{m.with(o), o, batch, Drafting{Checkpoints: m.checkpoints(o)}, true}).load()
}

// Beside returns the options for another model, which shares GPUMemory with this instance.
func (in *Instance) Beside(o Options) Options {
	if last := in.Shares[len(in.Shares)-1]; o.GPUMemory > 0 && in.usesGPU() {
		o.GPUMemory = max(1, o.GPUMemory-int64(last.Bytes))
	}
	return o
}
