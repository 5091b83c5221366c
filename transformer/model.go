// Package transformer is the model, written once for every device: its configuration, its weights and the forward pass.
//
// Start with forward.go, which is the whole pass on one screen. Each part of a layer has a file, such as attention.go,
// with its weights and how they are loaded. family.go says how each architecture differs from Llama.
package transformer

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/lockstep/lockstep/gguf"
	"github.com/lockstep/lockstep/kernels"
)

// Model is a transformer on a back end. It is not safe for concurrent use.
type Model struct {
	Config *Config
	// Logits is [outputs, vocab]. After Forward, row i belongs to row Outputs[i] of the batch.
	Logits kernels.Buffer

	x                       kernels.Buffer // [rows, width]
	tokenEmbd               kernels.Matrix // [vocab, width]
	embdScale, positionEmbd *kernels.RowOp // the first is by a constant, or an RMSNorm
	perLayerEmbd            *perLayerEmbd
	layers                  []layer
	outputNorm              preNorm
	output                  kernels.Matrix // [vocab, width]
	softcap                 *kernels.RowOp
	mtp                     *mtp // nil unless Options.MTP

	be      kernels.Backend
	program kernels.Program
	split   *splitPass       // nil if no batch would gain by it
	states  []kernels.Buffer // of recurrent layers, with a row for each sequence and each snapshot
	pages   int              // in the KV cache
	inBatch []bool           // by sequence, for checkBatch

	windowPages int // in the pool of sliding-window layers; 0 if they have none of their own
	positions   positionTables
}

// A layer has attention or DeltaNet, and then a feed-forward network or a mixture of experts.
type layer struct {
	attention *attention
	deltaNet  *deltaNet
	ffn       *ffn
	moe       *moe

	perLayerInput *perLayerInput
	outputScale   *kernels.RowOp
}

// Options say how much room a model gets. The zero value suits most uses.
type Options struct {
	// Pages is the size of the KV cache. By default every sequence can fill its context.
	Pages int
	// WindowPages, if it is not 0, gives the layers with a sliding window a pool of their own, of this size. Every batch then
	// needs [kernels.Batch.WindowPages].
	WindowPages int
	// KVType is how the KV cache stores keys and values. The default is F16.
	KVType kernels.KVType
	// Snapshots is the number of slots for copies of recurrent state. They follow those of the sequences.
	Snapshots int
	// MTP loads the layer for multi-token prediction, for [Model.Predict]. The file must have one: see [Config.HasMTP].
	MTP bool
	// Progress, if set, is told how many bytes of the weights are on the device.
	Progress func(done, total int64)
}

// Load checks a file as [ReadConfig] does, and puts its weights on a back end that holds nothing yet.
// The file must stay open for as long as the model is used. Closing the back end frees the model.
func Load(f *gguf.File, be kernels.Backend, o Options) (*Model, error) {
	c, err := ReadConfig(f)
	if err != nil {
		return nil, err
	}
	limits := be.Limits()
	if min(limits.Rows, limits.Outputs, limits.Sequences, limits.Context) < 1 || limits.Outputs > limits.Rows {
		return nil, fmt.Errorf("the back end's limits are %+v; they must each be 1 or more, with no more outputs than rows", limits)
	}
	if min(o.Pages, o.WindowPages, o.Snapshots) < 0 {
		return nil, fmt.Errorf("there are %d pages, %d window pages and %d snapshots; none can be negative", o.Pages, o.WindowPages, o.Snapshots)
	}
	if c.learnedPositions && limits.Context > c.Context {
		return nil, fmt.Errorf("the context is %d tokens, but the model has learned only %d positions; lower ctx", limits.Context, c.Context)
	}
	if o.MTP && !c.HasMTP() {
		return nil, errors.New("the model has no layer for multi-token prediction that can run")
	}
	if _, err := o.KVType.MarshalText(); err != nil {
		return nil, err
	}
	l := newLoader(f, c.WithKVType(o.KVType), limits)
	l.be, l.total = be, int64(c.WeightBytes())
	l.pages, l.snapshots = cmp.Or(o.Pages, limits.Sequences*kernels.Pages(limits.Context)), o.Snapshots
	l.windowPages = o.WindowPages
	if o.Progress != nil {
		l.progress = o.Progress
	}
	var m *Model
	if err := f.Guard(func() error { m = l.model(o.MTP); return l.err }); err != nil {
		return nil, err
	}
	m.pages, m.windowPages, m.inBatch = l.pages, l.windowPages, make([]bool, limits.Sequences)
	m.program = be.Compile(func(b *kernels.Batch) { m.forward(be, b) })
	m.mtp.compile(m)
	m.split = m.compileSplit()
	l.progress(l.total, l.total)
	return m, nil
}

// Forward runs a batch through the model. It stores every row's keys and values, and leaves logits for the batch's outputs.
// After an error, such as a malformed batch, nothing has run. On a GPU it only starts the work: the next read waits
// for it, and reports any failure.
func (m *Model) Forward(b *kernels.Batch) error {
	if err := m.admit(b); err != nil {
		return err
	}
	if m.split.suits(b) {
		m.split.run(b)
		return nil
	}
	m.program.Run(b)
	m.mtp.follow(b)
	return nil
}

// Walk calls ops, in place of the back end, with each operation of a forward pass that gives logits.
func (m *Model) Walk(ops kernels.Operations) { m.forward(ops, &kernels.Batch{Outputs: []int32{0}}) }

// CopyState copies the recurrent state of one slot to another, after the passes that have been started.
func (m *Model) CopyState(to, from int) {
	for _, state := range m.states {
		m.be.CopyRow(state, to, from)
	}
	m.mtp.copyState(to, from)
}

// model puts the parts together.
func (l *loader) model(withMTP bool) *Model {
	m := &Model{Config: l.Config, x: l.stream(), be: l.be}
	l.embeddings(m)
	for i, shape := range l.layers {
		m.layers = append(m.layers, layerLoader{l, shape, i}.layer())
	}
	l.head(m)
	if withMTP {
		m.mtp = l.mtp(m)
	}
	m.states, m.positions = l.states, l.positions
	return m
}

func (l layerLoader) layer() (made layer) {
	if l.recurrent {
		made.deltaNet = l.deltaNet()
	} else {
		made.attention = l.attention()
	}
	if l.experts.count > 0 {
		made.moe = l.moe()
	} else {
		made.ffn = l.ffn()
	}
	if l.perLayerWidth > 0 {
		made.perLayerInput = l.perLayerInput()
	}
	if name := l.name("layer_output_scale"); l.has(name + ".weight") {
		made.outputScale = l.outputScale(name)
	}
	return made
}
