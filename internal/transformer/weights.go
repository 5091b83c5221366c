package transformer

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/gguf"
	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/watch"
	"github.com/lockstep/lockstep/internal/tensor"
)

// Weights is a file that has been checked against its configuration: every tensor that the forward pass reads is there,
// in the right shape and a supported type, and no other is.
type Weights struct {
	*Config
	Calls []watch.Call // of a forward pass, on bare shapes

	file                  *gguf.File
	pageBytes, stateBytes int
}

// Check reads a file's configuration and directory, but not its matrices. The error names all that keeps it from running.
func Check(f *gguf.File) (w *Weights, err error) {
	if err := f.Guard(func() error { w, err = check(f); return err }); err != nil {
		return nil, err
	}
	return w, nil
}

func check(f *gguf.File) (*Weights, error) {
	architecture, err := checkKind(f)
	if err != nil {
		return nil, err
	}
	embed, ok := f.Tensor(embedName + ".weight")
	if !ok {
		return nil, fmt.Errorf("it lacks the tensor %s.weight", embedName)
	}
	w := &Weights{file: f}
	if w.Config, err = readConfig(f, architecture, embed.Rows()); err != nil {
		return nil, err
	}
	l := w.newLoader(kernels.Limits{Rows: 1, Outputs: 1, Sequences: 1, Context: 1})
	m := l.model()
	if err := oneLine(slices.Concat(
		firstFew("it lacks tensors", l.missing),
		firstFew("it has tensors that are not supported", l.unused()),
		firstFew("its tensors do not fit its metadata", l.misshapen),
	)); err != nil {
		return nil, err
	}
	w.Calls = m.Calls()
	for _, kv := range l.caches {
		w.pageBytes += kv.Layout().PageBytes()
	}
	for _, state := range l.states {
		w.stateBytes += 4 * state.Cols()
	}
	return w, l.checkMemory()
}

// checkMemory refuses shapes that no trained model has, such as a stream of width 1 between huge heads. They agree with
// their tensors, and yet would let a small file ask for any amount of memory.
func (l *loader) checkMemory() error {
	const slack = 64 << 20
	working := l.pageBytes + l.stateBytes
	for _, scratch := range l.buffers {
		working += kernels.PageLen * 4 * scratch.Rows() * scratch.Cols()
	}
	if working > l.Bytes()+slack {
		return fmt.Errorf("its shape is out of proportion: %d tokens would need %d MiB of memory, and its weights are only %d MiB",
			kernels.PageLen, working>>20, l.Bytes()>>20)
	}
	return nil
}

// checkKind refuses the architectures and types that we lack.
func checkKind(f *gguf.File) (architecture string, err error) {
	const mostTypes = 16 // to name
	var problems, types []string
	fields := f.Metadata.Fields()
	if architecture = fields.String("general.architecture"); fields.Err() != nil {
		return "", fields.Err()
	}
	if _, ok := families[architecture]; !ok {
		problems = append(problems, fmt.Sprintf("its architecture is %.40q, and only %v are supported", architecture, slices.Sorted(maps.Keys(families))))
	}
	for _, t := range f.Tensors {
		if !t.Type.Supported() && len(types) < mostTypes && !slices.Contains(types, t.Type.String()) {
			types = append(types, t.Type.String())
		}
	}
	if len(types) > 0 {
		problems = append(problems, fmt.Sprintf("it has tensors of type %s, and only %v are supported: "+
			"use an F16, Q8_0, Q4_K_M or IQ4_XS file", strings.Join(types, ", "), tensor.Supported))
	}
	if version := fields.Int("general.quantization_version", 2); version > 2 {
		problems = append(problems, fmt.Sprintf("its blocks are of quantization version %d, and only 2 is supported", version))
	}
	if len(f.Tensors) == 0 {
		problems = append(problems, "it holds a vocabulary but no weights")
	}
	return architecture, oneLine(problems)
}

// unused lists the tensors that the model did not ask for, other than those of its spare layers.
func (l *loader) unused() (names []string) {
	for _, t := range l.file.Tensors {
		if _, wanted := l.wanted[t.Name]; wanted {
			continue
		}
		var layer int
		_, err := fmt.Sscanf(t.Name, "blk.%d.", &layer)
		if spare := err == nil && layer >= len(l.layers) && layer < len(l.layers)+l.spareLayers; !spare {
			names = append(names, fmt.Sprintf("%.80q", t.Name))
		}
	}
	return names
}

// firstFew returns one problem that names the first few items, or none if there are no items.
func firstFew(problem string, items []string) []string {
	const few = 3
	if len(items) == 0 {
		return nil
	}
	slices.Sort(items)
	items = slices.Compact(items)
	if len(items) > few {
		items = append(items[:few], fmt.Sprintf("and %d more", len(items)-few))
	}
	return []string{problem + ": " + strings.Join(items, ", ")}
}

// Bytes is the size of the weights.
func (w *Weights) Bytes() (total int) {
	for _, t := range w.file.Tensors {
		total += len(t.Data)
	}
	return total
}

// PageBytes is the size of one page of the KV cache, over all layers.
func (w *Weights) PageBytes() int { return w.pageBytes }

// StateBytes is the size of the recurrent state for so many sequences, snapshots included.
func (w *Weights) StateBytes(sequences int) int {
	return w.stateBytes * (sequences + Snapshots(sequences))
}
