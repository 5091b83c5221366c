package kernelbench

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/ref"
	"github.com/lockstep/lockstep/internal/tensor"
	"github.com/lockstep/lockstep/internal/transformer"
)

// The operations, by their names in [kernels.Operations] and [kernels.Sampler].
const (
	embed      = "Embed"
	project    = "Project"
	projectAdd = "ProjectAdd"
	gate       = "Gate"
	attend     = "Attend"
	logits     = "Logits"
	sample     = "Sample"
)

// A kernel is one operation, with the types and sizes that a model gives it.
type kernel struct {
	operation, types, shape string
	calls                   int // in a forward pass

	in, out int             // the columns of its buffers
	weights []tensor.Tensor // of the first call
	heads   int             // for Attend
	layout  kernels.KVLayout
}

// kernelsOf lists a model's kernels, in the order of their first calls, by watching its forward pass.
func kernelsOf(w *transformer.Weights) ([]*kernel, error) {
	limits := kernels.Limits{Rows: 1, Outputs: 1, Sequences: 1, Context: 1}
	s := &spy{Backend: ref.New(limits)}
	m, err := w.Load(s, limits, 1, nil)
	if err != nil {
		return nil, err
	}
	m.Forward(&kernels.Batch{Rows: make([]kernels.Row, 1), Outputs: []int32{0}})
	s.add(&kernel{operation: sample, types: tensor.F32.String(), shape: fmt.Sprint(w.Vocab), in: w.Vocab, out: 1})
	return s.kernels, nil
}

// A spy is a back end that only notes what it is asked to do. Its matrices are ref's, which are the file's tensors.
type spy struct {
	kernels.Backend
	kernels []*kernel
}

func (s *spy) add(k *kernel) {
	at := slices.IndexFunc(s.kernels, func(known *kernel) bool {
		return known.operation == k.operation && known.types == k.types && known.shape == k.shape
	})
	if at < 0 {
		at, s.kernels = len(s.kernels), append(s.kernels, k)
	}
	s.kernels[at].calls++
}

func (s *spy) product(operation string, y kernels.Buffer, matrices ...kernels.Matrix) {
	k := &kernel{operation: operation, in: matrices[0].Cols(), out: y.Cols()}
	var types, rows []string
	for _, m := range matrices {
		t := m.(tensor.Tensor)
		k.weights, types, rows = append(k.weights, t), append(types, t.Type.String()), append(rows, fmt.Sprint(t.Rows()))
	}
	k.types, k.shape = strings.Join(slices.Compact(types), "+"), fmt.Sprintf("%sx%d", strings.Join(rows, "+"), k.in)
	s.add(k)
}

func (s *spy) Embed(_ *kernels.Batch, x kernels.Buffer, table kernels.Matrix) {
	s.product(embed, x, table)
}

func (s *spy) Project(_ *kernels.Batch, y, _ kernels.Buffer, _ kernels.Norm, w []kernels.Matrix) {
	s.product(project, y, w...)
}

func (s *spy) ProjectAdd(_ *kernels.Batch, y, _ kernels.Buffer, w kernels.Matrix) {
	s.product(projectAdd, y, w)
}

func (s *spy) Gate(_ *kernels.Batch, y, _ kernels.Buffer, _ kernels.Norm, gateWeights, up kernels.Matrix) {
	s.product(gate, y, gateWeights, up)
}

func (s *spy) Logits(_ *kernels.Batch, y, _ kernels.Buffer, _ kernels.Norm, w kernels.Matrix) {
	s.product(logits, y, w)
}

func (s *spy) Attend(_ *kernels.Batch, mix, qkv kernels.Buffer, kv kernels.KV, a *kernels.Attention) {
	l := kv.Layout()
	s.add(&kernel{
		operation: attend, types: tensor.F16.String(), shape: fmt.Sprintf("%d/%dx%d", a.Heads, l.Heads, l.HeadDim),
		in: qkv.Cols(), out: mix.Cols(), heads: a.Heads, layout: l,
	})
}

// A step is a batch in which every sequence adds as many rows, and ends up with as many keys.
type step struct {
	test                  string
	sequences, each, keys int
}

func (s step) rows() int { return s.sequences * s.each }

func (s step) limits() kernels.Limits {
	// Filling a KV cache takes a page at a time.
	return kernels.Limits{
		Rows: max(s.rows(), kernels.PageLen), Outputs: s.sequences, Sequences: s.sequences, Context: max(s.keys, kernels.PageLen),
	}
}

// runs reports whether a step is worth timing for the kernel. A prompt's last row gets logits as a decoded one does.
func (k *kernel) runs(s step) bool {
	return s.each == 1 || k.operation != logits && k.operation != sample
}

// bytes is the least that a call must read: its weights, its keys and values, or its logits.
func (k *kernel) bytes(s step) (total int) {
	switch k.operation {
	case embed:
		return s.rows() * len(k.weights[0].Row(0))
	case attend:
		return s.sequences * s.keys * k.layout.PageBytes() / kernels.PageLen
	case sample:
		return s.sequences * 4 * k.in
	}
	for _, t := range k.weights {
		total += len(t.Data)
	}
	return total
}
