package conformance

import (
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/internal/exact"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

// A shape is the sizes of a well-known model.
type shape struct {
	name                 string
	width, hidden, heads int
	layout               kernels.KVLayout
}

var (
	smolLM2 = shape{"135M", 576, 1536, 9, kernels.KVLayout{Heads: 3, HeadDim: 64}}
	llama1B = shape{"1B", 2048, 8192, 32, kernels.KVLayout{Heads: 8, HeadDim: 64}}
	llama7B = shape{"7B", 4096, 11008, 32, kernels.KVLayout{Heads: 32, HeadDim: 128}}
	llama8B = shape{"8B", 4096, 14336, 32, kernels.KVLayout{Heads: 8, HeadDim: 128}}
)

// fewWords is the vocabulary of a layer that is not there for its head.
const fewWords = 1024

// realLayers has every type, and the layers of the usual 7B and 8B files.
var realLayers = []layer{
	{shape: llama8B, most: tensor.Q4_K, rest: tensor.Q6_K, head: tensor.Q6_K, vocab: 128256},
	{shape: llama8B, most: tensor.Q4_K, rest: tensor.Q4_K, head: tensor.Q4_K, vocab: fewWords},
	{shape: llama7B, most: tensor.Q4_0, rest: tensor.Q4_0, head: tensor.Q6_K, vocab: 32000},
	{shape: llama8B, most: tensor.Q8_0, rest: tensor.Q8_0, head: tensor.Q8_0, vocab: fewWords},
	{shape: llama1B, most: tensor.Q6_K, rest: tensor.Q6_K, head: tensor.Q4_0, vocab: fewWords},
	{shape: llama1B, most: tensor.F16, rest: tensor.F16, head: tensor.F16, vocab: fewWords},
	{shape: smolLM2, most: tensor.Q5_0, rest: tensor.Q8_0, head: tensor.Q8_0, vocab: 49152},
	{shape: smolLM2, most: tensor.F32, rest: tensor.F32, head: tensor.F32, vocab: fewWords},
}

// RealCases returns cases of the sizes of real models, as far as ref can do them in seconds: the large layers on one
// row, and the small ones on several.
func RealCases() (cases []Case) {
	for _, l := range realLayers {
		if l.steps = [][]int{{1}}; l.shape == smolLM2 {
			l.steps = [][]int{{19}, {1, 1}}
		}
		cases = append(cases, l.asCase(refOracle))
	}
	return append(cases, deepAttention(refOracle, llama8B, kernels.TileLen, 1))
}

// RealCasesAgainst returns cases of the sizes of real models, in batches and at depths that would take ref many minutes.
// A fast back end that has itself been held to ref gives the expected results. The second list is like [ApproximateCases].
func RealCasesAgainst(name string, open Open) (cases, approximate []Case) {
	const chunk = 256
	o, ones := oracle{name, open}, slices.Repeat([]int{1}, 16)
	for _, l := range realLayers {
		// A chunk of a prompt, decoding in batches of each size, and both together.
		l.steps = [][]int{{chunk}, ones[:1], ones[:2], ones[:3], ones[:8], ones, {1, 1, 37}, ones[:1]}
		cases = append(cases, l.asCase(o))
	}
	cases = append(cases,
		deepAttention(o, llama8B, chunk, 9), deepAttention(o, llama7B, chunk, 3), deepAttention(o, llama1B, chunk, 5))
	quantized := llama8B
	quantized.name, quantized.layout.Type = "8B q8_0", kernels.KVQ8_0
	cases = append(cases, deepAttention(o, quantized, chunk, 3))

	integers := integerMatMuls{tensor.F16, llama1B.hidden, llama1B.width, []int{chunk, 8}}
	limits := kernels.Limits{Rows: chunk, Outputs: chunk, Sequences: 1, Context: chunk}
	return cases, []Case{
		o.compare("1B matmuls F16 on small integers", limits, integers.play),
		attention{llama8B.heads, llama8B.layout, 1, [][]int{{130}, {40, 1}}}.asBoundedCase(),
	}
}

// deepAttention reads a prompt of n chunks, and then decodes, alone and beside a short sequence.
func deepAttention(o oracle, s shape, chunk, chunks int) Case {
	a := attention{s.heads, s.layout, 1, append(slices.Repeat([][]int{{chunk}}, chunks), []int{1}, []int{1, 3}, []int{1, 1})}
	return o.compare(fmt.Sprintf("%s attention at depth %d", s.name, chunk*chunks), a.limits(), a.play)
}

// A layer is a model of one layer. As in a real one, each operation reads what the one before it wrote, which shows a
// kernel that starts too soon.
type layer struct {
	shape
	most, rest tensor.Type // rest is for V and the down projection, where Q4_K_M spends more bits
	head       tensor.Type // embeds, and gives logits
	vocab      int
	steps      [][]int // as for attention
}

func (l layer) attention() attention { return attention{l.heads, l.layout, 1, l.steps} }

func (l layer) limits() kernels.Limits {
	limits := l.attention().limits()
	limits.Outputs = limits.Sequences
	return limits
}

func (l layer) asCase(o oracle) Case {
	name := fmt.Sprintf("%s layer %v, %d logits", l.name, slices.Compact([]tensor.Type{l.most, l.rest, l.head}), l.vocab)
	return o.compare(name, l.limits(), l.play)
}

func (l layer) play(r *rig) {
	limits, queries, keys := l.limits(), l.heads*l.layout.HeadDim, l.layout.Heads*l.layout.HeadDim
	head, norm := r.large(l.head, l.vocab, l.width), r.norm(l.width)
	qkvWeights := []kernels.Matrix{r.large(l.most, queries, l.width), r.large(l.most, keys, l.width), r.large(l.rest, keys, l.width)}
	out, down := r.large(l.most, l.width, queries), r.large(l.rest, l.width, l.hidden)
	gate, up := r.large(l.most, l.hidden, l.width), r.large(l.most, l.hidden, l.width)

	rows := func(cols int) kernels.Buffer { return r.buffer(limits.Rows, cols) }
	// Nothing is overwritten, so the first buffer that differs is the work of the kernel at fault.
	x, attended, fed := rows(l.width), rows(l.width), rows(l.width)
	qkv, projected, attnOut, ff := rows(queries+2*keys), rows(queries+2*keys), rows(queries), rows(l.hidden)
	logits := r.buffer(limits.Outputs, l.vocab)
	c := l.attention().newCache(r)
	run := r.compile(func(b *kernels.Batch) {
		r.ops.Embed(b, x, head)
		r.ops.MatMul(b, projected, x, norm, qkvWeights) // Attend may overwrite its own copy
		r.ops.MatMul(b, qkv, x, norm, qkvWeights)
		r.ops.Attend(b, attnOut, qkv, c.rope, c.kv, c.settings)
		r.ops.MatMulAdd(b, attended, attnOut, out)
		r.ops.GLU(b, ff, attended, norm, gate, up, kernels.SiLU)
		r.ops.MatMulAdd(b, fed, ff, down)
		if len(b.Outputs) > 0 {
			r.ops.Logits(b, logits, fed, norm, head)
		}
	})
	for _, counts := range l.steps {
		b := c.batch(counts)
		for i, row := range b.Rows {
			b.Rows[i].Token = r.rng.Int32N(int32(l.vocab))
			if row.Pos+1 == c.lengths[row.Seq] {
				b.Outputs = append(b.Outputs, int32(i))
			}
		}
		r.write(attended, r.normal(len(b.Rows)*l.width, 1))
		r.write(fed, r.normal(len(b.Rows)*l.width, 1))
		run(b)
		for _, y := range []kernels.Buffer{x, projected, attnOut, attended, ff, fed} {
			r.read(y, len(b.Rows))
		}
		r.read(logits, len(b.Outputs))
	}
}

// large returns a random matrix quickly, by repeating its first blocks. Their number is a prime above any matrix's rows,
// so no two rows are alike.
func (r *rig) large(t tensor.Type, rows, cols int) kernels.Matrix {
	const period = 131071
	m := tensor.Tensor{Type: t, Shape: []int{cols, rows}}
	m.Data = make([]byte, m.Bytes())
	blocks := min(len(m.Data)/t.BlockBytes(), period)
	done := copy(m.Data, tensor.Random(t, blocks, t.BlockLen(), r.rng, 1/exact.Sqrt(float32(cols))).Data)
	for done < len(m.Data) {
		done += copy(m.Data[done:], m.Data[:done])
	}
	return r.weights(m)
}
