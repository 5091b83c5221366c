package kernelbench

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/internal/bench/ggml"
	"github.com/lockstep/lockstep/internal/trace"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/kernels/ref"
	"github.com/lockstep/lockstep/tensor"
)

// Bounds of a kernel that no model vouches for.
const (
	maxSize  = 1 << 20 // any number in it
	maxGiB   = 16      // of memory
	maxWidth = 1 << 16 // of the heads in a row
)

var (
	numbers = regexp.MustCompile(`\d+`)
	words   = regexp.MustCompile(`[A-Z]+`)
)

// A parser keeps its first error.
type parser struct {
	kind
	types   []tensor.Type
	sizes   []int
	options map[string]string
	bytes   float64 // of the weights
	err     error
}

// Parse returns the kernel that a text such as "glu:q4_k:14336x4096,norm" describes, with random weights.
func Parse(text string) (*Kernel, error) {
	p := &parser{options: map[string]string{}}
	if p.read(strings.ToLower(text)); p.err != nil {
		return nil, p.err
	}
	k := p.kernel()
	p.refuse(p.bytes > maxGiB<<30, "its weights take %.0f GiB, and the limit is %d", p.bytes/(1<<30), maxGiB)
	if p.err != nil {
		return nil, p.err
	}
	return k, nil
}

// checkSize refuses a step in which a parsed kernel would take all of a machine's memory.
func (k *Kernel) checkSize(s step) error {
	rows, cols := s.rows(), k.Out.Cols()
	if k.In != nil {
		cols += k.In.Cols()
	}
	if e := k.Experts; e != nil {
		cols += e.Used * (e.Down.Cols() + e.Up.Cols())
	} else if k.RowOp != nil && k.RowOp.ByPosition {
		rows += s.keys
	}
	if gib := (4*float64(rows)*float64(cols) + float64(k.Bytes(s.sequences, s.each, s.keys))) / (1 << 30); k.Label == "" && gib > maxGiB {
		return fmt.Errorf("one call needs %.0f GiB, and the limit is %d", gib, maxGiB)
	}
	return nil
}

func (p *parser) refuse(bad bool, format string, args ...any) bool {
	if bad && p.err == nil {
		p.err = fmt.Errorf(format, args...)
	}
	return bad
}

func (p *parser) read(text string) {
	options := strings.Split(text, ",")
	fields := strings.Split(options[0], ":")
	var names []string
	for _, k := range kinds {
		if names = append(names, k.name); k.name == fields[0] {
			p.kind = k
		}
	}
	if p.refuse(p.name == "", "there is no kind of kernel %q; the choices are %s", fields[0], strings.Join(names, ", ")) {
		return
	}

	form := []string{p.name, p.shape}
	if p.typed {
		form = slices.Insert(form, 1, "TYPE")
	}
	shape := fields[len(fields)-1]
	outline := numbers.ReplaceAllString(shape, "N")
	for p.operation == trace.MatMul && strings.HasPrefix(outline, "N+") {
		outline = outline[2:]
	}
	if p.refuse(len(fields) != len(form) || outline != words.ReplaceAllString(p.shape, "N"), "write it as %s", strings.Join(form, ":")) {
		return
	}
	for _, digits := range numbers.FindAllString(shape, -1) {
		p.sizes = append(p.sizes, p.integer("a size", digits, 1, maxSize))
	}
	if p.typed {
		p.readTypes(fields[1])
	}
	for _, option := range options[1:] {
		p.readOption(option)
	}
}

func (p *parser) readTypes(text string) {
	supported := tensor.SupportedTypes()
	for name := range strings.SplitSeq(text, "+") {
		at := slices.IndexFunc(supported, func(t tensor.Type) bool { return strings.EqualFold(t.String(), name) })
		if !p.refuse(at < 0, "there is no type %q; the choices are %v", name, supported) {
			p.types = append(p.types, supported[at])
		}
	}
}

func (p *parser) readOption(option string) {
	name, value, hasValue := strings.Cut(option, "=")
	known := strings.Fields(p.kind.options)
	p.refuse(len(known) == 0, "%s has no options", p.name)
	matches := func(k string) bool {
		word, _, takesValue := strings.Cut(k, "=")
		return word == name && takesValue == hasValue
	}
	p.refuse(!slices.ContainsFunc(known, matches), "%s has no option %q; the choices are %s", p.name, option, strings.Join(known, ", "))
	p.refuse(p.has(name), "it has %s twice", name)
	p.options[name] = value
}

func (p *parser) integer(what, text string, least, most int) int {
	n, err := strconv.Atoi(text)
	if p.refuse(err != nil || n < least || n > most, "%s is %q; it must be from %d to %d", what, text, least, most) {
		return least
	}
	return n
}

func (p *parser) has(option string) bool {
	_, ok := p.options[option]
	return ok
}

// oneOf returns the place of the option that is given, counting from 1, or 0.
func (p *parser) oneOf(options ...string) (place int) {
	for i, option := range options {
		if p.has(option) && !p.refuse(place > 0, "it can have only one of %s", strings.Join(options, ", ")) {
			place = i + 1
		}
	}
	return place
}

func (p *parser) count(option string, least, most, otherwise int) int {
	if !p.has(option) {
		return otherwise
	}
	return p.integer(option, p.options[option], least, most)
}

func (p *parser) number(option string, least, most float64, otherwise float32) float32 {
	if !p.has(option) {
		return otherwise
	}
	x, err := strconv.ParseFloat(p.options[option], 64)
	p.refuse(err != nil || !(x >= least && x <= most), "%s is %q; it must be from %g to %g", option, p.options[option], least, most)
	return float32(x)
}

func row(cols int) kernels.Buffer { return base.NewShape(1, cols) }

// matrices returns bare ones, from the rows and columns of each.
func (p *parser) matrices(shapes ...[2]int) (w []kernels.Matrix) {
	p.refuse(len(p.types) != 1 && len(p.types) != len(shapes), "it has %d types for %d matrices; give one, or one for each", len(p.types), len(shapes))
	for i, shape := range shapes {
		t := tensor.Tensor{Type: p.types[i%len(p.types)], Shape: []int{shape[1], shape[0]}}
		p.refuse(t.Cols()%t.Type.BlockLen() != 0, "a row of %s holds a multiple of %d weights, not %d", t.Type, t.Type.BlockLen(), t.Cols())
		p.refuse(p.has("merged") && t.Type != p.types[0] && (i < 2 || p.operation != trace.MoE), "merged matrices have one type")
		w, p.bytes = append(w, base.NewMatrix(t)), p.bytes+float64(t.Rows())*float64(t.Type.Bytes(t.Cols()))
	}
	return w
}

func (p *parser) kernel() *Kernel {
	k := &Kernel{calls: 1, merged: p.has("merged"), scaled: p.has("scales")}
	if p.operation == trace.Sample {
		k.Call, k.sampling = trace.SampleCall(row(p.sizes[0])), ggml.Sampling{
			Temperature: p.number("temp", 0.01, 100, 1), TopK: p.count("top-k", 0, maxSize, 0),
			TopP: p.number("top-p", 0.001, 1, 1), MinP: p.number("min-p", 0, 1, 0),
		}
	} else {
		k.Call = trace.Calls(p.call)[0]
	}
	if k.Attention != nil {
		k.rotary = p.count("rotary", 0, k.Layout.HeadDim, k.Layout.HeadDim)
		p.refuse(k.rotary%2 != 0, "rotary is %d; RoPE turns pairs", k.rotary)
	}
	k.Label = ""
	return k
}

// call makes the operation's call, on bare shapes.
func (p *parser) call(ops kernels.Operations) {
	n := p.sizes
	cols := n[len(n)-1]
	x, norm, activation := row(cols), kernels.Norm{}, kernels.SiLU
	if p.has("norm") {
		norm.Weight = x
	}
	if p.has("gelu") {
		activation = kernels.GELU
	}
	y, whole := row(n[0]), [2]int{n[0], cols}
	switch p.operation {
	case trace.MatMul:
		var shapes [][2]int
		total := 0
		for _, rows := range n[:len(n)-1] {
			shapes, total = append(shapes, [2]int{rows, cols}), total+rows
		}
		ops.MatMul(nil, row(total), x, norm, p.matrices(shapes...))
	case trace.MatMulAdd:
		ops.MatMulAdd(nil, y, x, p.matrices(whole)[0])
	case trace.GLU:
		w := p.matrices(whole, whole)
		ops.GLU(nil, y, x, norm, w[0], w[1], activation)
	case trace.Logits:
		ops.Logits(nil, y, x, norm, p.matrices(whole)[0])
	case trace.Embed:
		ops.Embed(nil, x, p.matrices(whole)[0])
	case trace.MoE:
		used, count, hidden := n[0], n[1], n[2]
		p.refuse(count > kernels.MaxExperts || used > min(count, kernels.MaxExpertsUsed),
			"it uses %d of %d experts; it can use up to %d of as many or more, up to %d", used, count, kernels.MaxExpertsUsed, kernels.MaxExperts)
		p.refuse(hidden%kernels.ExpertRowsStep != 0 || cols%kernels.ExpertRowsStep != 0, "an expert's sizes are multiples of %d", kernels.ExpertRowsStep)
		w := p.matrices([2]int{count * hidden, cols}, [2]int{count * hidden, cols}, [2]int{count * cols, hidden})
		ops.MoE(nil, x, x, norm, nil, &kernels.Experts{Count: count, Used: used, Gate: w[0], Up: w[1], Down: w[2], Activation: activation})
	case trace.Attend:
		p.checkHeads(kernels.MaxHeadDim)
		p.refuse(cols%kernels.HeadDimStep != 0, "a head's size is a multiple of %d", kernels.HeadDimStep)
		layout := kernels.KVLayout{Heads: n[1], HeadDim: cols}
		if p.has("q8_0") {
			layout.Type = kernels.KVQ8_0
		}
		kv, _ := ref.New(kernels.Limits{}).NewKV(layout, 0) // ref cannot fail
		a := &kernels.Attention{Heads: n[0], Window: p.count("window", 1, maxSize, 0), Shared: p.has("shared")}
		ops.Attend(nil, row(n[0]*cols), row((n[0]+2*n[1])*cols), x, kv, a)
	case trace.Conv1D:
		p.refuse(n[0] > kernels.MaxTaps, "it has %d taps, and the limit is %d", n[0], kernels.MaxTaps)
		ops.Conv1D(nil, x, row(n[0]*cols), &kernels.Conv{Filter: base.NewShape(n[0], cols)})
	case trace.GatedDeltaRule:
		p.checkHeads(kernels.MaxStateDim)
		d := &kernels.DeltaNet{ValueHeads: n[0], KeyHeads: n[1], Dim: cols}
		ops.GatedDeltaRule(nil, row(n[0]*cols), row((n[0]+2*n[1])*cols), row(d.StateLen()), d)
	case trace.RowWise:
		ops.RowWise(nil, p.rowOp(x))
	}
}

func (p *parser) checkHeads(maxDim int) {
	heads, keyHeads, dim := p.sizes[0], p.sizes[1], p.sizes[2]
	p.refuse(heads%keyHeads != 0, "%d heads cannot share %d key heads evenly", heads, keyHeads)
	p.refuse(dim > maxDim, "its heads have size %d, and the limit is %d", dim, maxDim)
	p.refuse(heads*dim > maxWidth, "its heads are %d wide in all, and the limit is %d", heads*dim, maxWidth)
}

func (p *parser) rowOp(x kernels.Buffer) *kernels.RowOp {
	op := &kernels.RowOp{
		Y: kernels.All(x), X: kernels.All(x), Center: p.has("layer-norm"), Group: p.count("group", 1, x.Cols(), 0),
		ByPosition: p.has("position-bias"), Activation: kernels.Activation(p.oneOf(activations[1:]...)),
	}
	p.refuse(len(p.options) == 0, "give it some steps, as in rowwise:%d,norm,add", x.Cols())
	if p.oneOf("norm", "layer-norm") > 0 {
		op.Norm.Weight = x
	}
	p.refuse(op.Group > 0 && (op.Norm.Weight == nil || x.Cols()%op.Group != 0), "a group needs a norm, and must divide the width")
	if p.oneOf("bias", "position-bias") > 0 {
		op.Bias = x
	}
	op.Gate = []kernels.Columns{{}, kernels.All(x), kernels.All(row(1))}[p.oneOf("gate", "scalar-gate")]
	if p.has("add") {
		op.Addend = kernels.All(x)
	}
	if p.has("scale") {
		op.Scale = 1
	}
	if p.has("softcap") {
		op.Cap = 1
	}
	return op
}
