package transformer

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/gguf"
	"github.com/lockstep/lockstep/internal/kernels/exact"
	"github.com/lockstep/lockstep/internal/tensor"
)

// The tensors outside the layers.
const (
	embedName     = "token_embd.weight"
	finalNormName = "output_norm.weight"
	outputName    = "output.weight"     // absent if the embeddings are tied
	ropeName      = "rope_freqs.weight" // Llama 3.1 and later: divides each pair's frequency
)

func layerName(layer int, part string) string { return fmt.Sprintf("blk.%d.%s.weight", layer, part) }

// Weights is a file that has been checked against its configuration: every tensor that the forward pass reads is there,
// in the right shape and a supported type, and no other is.
type Weights struct {
	Config
	file        *gguf.File
	frequencies []float64 // [headDim/2] radians for each position
}

// Check reads a file's configuration and directory, but not its matrices. The error names all that keeps it from running.
func Check(f *gguf.File) (*Weights, error) {
	if err := checkKind(f); err != nil {
		return nil, err
	}
	embed, ok := f.Tensor(embedName)
	if !ok {
		return nil, fmt.Errorf("it lacks the tensor %s", embedName)
	}
	c, err := readConfig(f.Metadata, embed.Rows())
	if err != nil {
		return nil, err
	}
	w := &Weights{Config: c, file: f}
	if err := w.checkShapes(); err != nil {
		return nil, err
	}
	if w.frequencies, err = w.ropeFrequencies(); err != nil {
		return nil, err
	}
	return w, nil
}

// checkKind refuses the architectures, types and containers that we lack.
func checkKind(f *gguf.File) error {
	var problems, types []string
	fields := f.Metadata.Fields()
	architecture, parts := fields.String("general.architecture"), fields.Int("split.count", 1)
	if fields.Err() != nil {
		return fields.Err()
	}
	if architecture != "llama" {
		problems = append(problems, fmt.Sprintf("its architecture is %.40q, and only llama is supported", architecture))
	}
	for _, t := range f.Tensors {
		if !t.Type.Supported() && !slices.Contains(types, t.Type.String()) {
			types = append(types, t.Type.String())
		}
	}
	if len(types) > 0 {
		problems = append(problems, fmt.Sprintf("it has tensors of type %s, and only %v are supported: "+
			"use an F16, Q8_0, Q4_0 or Q4_K_M file", strings.Join(types, ", "), tensor.Supported))
	}
	if parts > 1 {
		problems = append(problems, fmt.Sprintf("it is one of %d parts: join them with llama-gguf-split --merge", parts))
	} else if len(f.Tensors) == 0 {
		problems = append(problems, "it holds a vocabulary but no weights")
	}
	return oneLine(problems)
}

// shapes returns each tensor's shape, innermost dimension first.
func (c Config) shapes() map[string][]int {
	queries, keys := c.Heads*c.KV.HeadDim, c.KV.Heads*c.KV.HeadDim
	shapes := map[string][]int{
		embedName: {c.Width, c.Vocab}, finalNormName: {c.Width}, outputName: {c.Width, c.Vocab}, ropeName: {c.KV.HeadDim / 2},
	}
	for i := range c.Layers {
		for part, shape := range map[string][]int{
			"attn_norm": {c.Width}, "attn_q": {c.Width, queries}, "attn_k": {c.Width, keys}, "attn_v": {c.Width, keys},
			"attn_output": {queries, c.Width},
			"ffn_norm":    {c.Width}, "ffn_gate": {c.Width, c.Hidden}, "ffn_up": {c.Width, c.Hidden},
			"ffn_down": {c.Hidden, c.Width},
		} {
			shapes[layerName(i, part)] = shape
		}
	}
	return shapes
}

func (w *Weights) checkShapes() error {
	if w.Layers > len(w.file.Tensors) {
		return fmt.Errorf("it has %d tensors, too few for its %d layers", len(w.file.Tensors), w.Layers)
	}
	var missing, unknown, misshapen []string
	shapes := w.shapes()
	for _, t := range w.file.Tensors {
		if want, known := shapes[t.Name]; !known {
			unknown = append(unknown, fmt.Sprintf("%.80q", t.Name))
		} else if t.Cols() != want[0] || t.Rows() != (tensor.Tensor{Shape: want}).Rows() {
			misshapen = append(misshapen, fmt.Sprintf("%s is %v, not %v", t.Name, t.Shape, want))
		}
	}
	for name := range shapes {
		if _, ok := w.file.Tensor(name); !ok && name != outputName && name != ropeName {
			missing = append(missing, name)
		}
	}
	return oneLine(slices.Concat(
		firstFew("it lacks tensors", missing),
		firstFew("it has tensors that are not supported", unknown),
		firstFew("its tensors do not fit its metadata", misshapen),
	))
}

// firstFew returns one problem that names the first few items, or none if there are no items.
func firstFew(problem string, items []string) []string {
	const few = 3
	if len(items) == 0 {
		return nil
	}
	slices.Sort(items)
	if len(items) > few {
		items = append(items[:few], fmt.Sprintf("and %d more", len(items)-few))
	}
	return []string{problem + ": " + strings.Join(items, ", ")}
}

func (w *Weights) ropeFrequencies() ([]float64, error) {
	frequencies := make([]float64, w.KV.HeadDim/2)
	for i := range frequencies {
		frequencies[i] = exact.Pow(w.RopeBase, -float64(i)/float64(len(frequencies)))
	}
	if t, ok := w.file.Tensor(ropeName); ok {
		for i, divisor := range t.Floats() {
			if !(divisor >= 0.5 && divisor <= math.MaxFloat32) {
				return nil, fmt.Errorf("%s holds the impossible factor %g", ropeName, divisor)
			}
			frequencies[i] /= float64(divisor)
		}
	}
	return frequencies, nil
}

// Types lists the types of the matrices.
func (w *Weights) Types() (types []tensor.Type) {
	for _, t := range w.file.Tensors {
		if t.Rows() > 1 && !slices.Contains(types, t.Type) {
			types = append(types, t.Type)
		}
	}
	return types
}

// Bytes is the size of the weights.
func (w *Weights) Bytes() (total int) {
	for _, t := range w.file.Tensors {
		total += len(t.Data)
	}
	return total
}
