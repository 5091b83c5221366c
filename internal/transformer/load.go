package transformer

import (
	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/exact"
)

// Load puts the weights on a back end that was opened with these limits, with a KV cache of so many pages.
// The file must stay open for as long as the model is used. If progress is not nil, it is told of each matrix.
func (w *Weights) Load(be kernels.Backend, limits kernels.Limits, pages int, progress func(done, total int64)) (*Model, error) {
	if progress == nil {
		progress = func(int64, int64) {}
	}
	l := &loader{Weights: w, be: be, progress: progress, total: int64(w.Bytes())}
	dim := w.KV.HeadDim
	m := &Model{
		embed:     l.matrix(embedName),
		finalNorm: l.norm(finalNormName),
		attention: kernels.Attention{
			Heads: w.Heads,
			Scale: 1 / exact.Sqrt(float32(dim)),
			Rope:  l.constant(dim, kernels.RopeTable(limits.Context, w.frequencies)),
		},
		x:      l.buffer(limits.Rows, w.Width),
		qkv:    l.buffer(limits.Rows, (w.Heads+2*w.KV.Heads)*dim),
		mix:    l.buffer(limits.Rows, w.Heads*dim),
		ff:     l.buffer(limits.Rows, w.Hidden),
		Logits: l.buffer(limits.Outputs, w.Vocab),
	}
	m.output = m.embed
	if _, untied := w.file.Tensor(outputName); untied {
		m.output = l.matrix(outputName)
	}
	for i := range w.Layers {
		matrix := func(part string) kernels.Matrix { return l.matrix(layerName(i, part)) }
		m.layers = append(m.layers, layer{
			attnNorm: l.norm(layerName(i, "attn_norm")),
			qkv:      []kernels.Matrix{matrix("attn_q"), matrix("attn_k"), matrix("attn_v")},
			kv:       l.kv(pages),
			out:      matrix("attn_output"),
			ffnNorm:  l.norm(layerName(i, "ffn_norm")),
			gate:     matrix("ffn_gate"),
			up:       matrix("ffn_up"),
			down:     matrix("ffn_down"),
		})
	}
	if l.err != nil {
		return nil, l.err
	}
	m.program = be.Compile(func(b *kernels.Batch) { m.forward(be, b) })
	l.progress(l.total, l.total)
	return m, nil
}

// A loader allocates on a back end until the first error, and then does nothing.
type loader struct {
	*Weights
	be  kernels.Backend
	err error

	progress    func(done, total int64)
	done, total int64 // bytes
}

func (l *loader) matrix(name string) (m kernels.Matrix) {
	if l.err == nil {
		t, _ := l.file.Tensor(name)
		m, l.err = l.be.NewMatrix(t)
		l.file.Evict(t) // the back end's copy replaces the mapped one
		l.done += int64(len(t.Data))
		l.progress(l.done, l.total)
	}
	return m
}

func (l *loader) norm(name string) kernels.Norm {
	t, _ := l.file.Tensor(name)
	return kernels.Norm{Weight: l.constant(l.Width, t.Floats()), Epsilon: l.NormEpsilon}
}

func (l *loader) constant(cols int, values []float32) kernels.Buffer {
	b := l.buffer(len(values)/cols, cols)
	if l.err == nil {
		l.err = l.be.Write(b, values)
	}
	return b
}

func (l *loader) buffer(rows, cols int) (b kernels.Buffer) {
	if l.err == nil {
		b, l.err = l.be.NewBuffer(rows, cols)
	}
	return b
}

func (l *loader) kv(pages int) (kv kernels.KV) {
	if l.err == nil {
		kv, l.err = l.be.NewKV(l.KV, pages)
	}
	return kv
}
