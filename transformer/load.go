package transformer

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/gguf"
	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/internal/ollama"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

// A loader builds a model. Without a back end, or after its first error, it only goes through the motions: it allocates
// nothing, and returns bare shapes. That is how a file is checked, by the very code that will load it.
type loader struct {
	*Config
	file             *gguf.File
	be               kernels.Backend
	limits           kernels.Limits
	pages, snapshots int
	windowPages      int
	err              error

	progress    func(done, total int64)
	done, total int64 // bytes

	// What layers share.
	buffers map[scratchKey]kernels.Buffer
	tables  map[rope]kernels.Buffer
	caches  map[int]kernels.KV // by layer
	states  []kernels.Buffer

	positions positionTables

	// What became of the file's tensors.
	wanted             map[string][]int // in these shapes; nil for one that is ignored
	missing, misshapen []string
}

type scratchKey struct {
	purpose string
	cols    int
}

func newLoader(f *gguf.File, c *Config, limits kernels.Limits) *loader {
	return &loader{
		Config: c, file: f, limits: limits, progress: func(int64, int64) {}, wanted: map[string][]int{},
		buffers: map[scratchKey]kernels.Buffer{}, tables: map[rope]kernels.Buffer{}, caches: map[int]kernels.KV{},
	}
}

// A layerLoader builds the parts of one layer.
type layerLoader struct {
	*loader
	layerShape
	index int
}

func (l layerLoader) name(tensor string) string { return fmt.Sprintf("blk.%d.%s", l.index, tensor) }

func (l *loader) live() bool { return l.be != nil && l.err == nil }

// readsData is false in a dry run too, which allocates as a real one does.
func (l *loader) readsData() bool {
	_, dry := l.be.(base.DryRun)
	return l.live() && !dry
}

func (l *loader) has(name string) bool {
	_, ok := ollama.Tensor(l.file, name)
	return ok
}

// ignore says that the file may have tensors which the model does without.
func (l *loader) ignore(names ...string) {
	for _, name := range names {
		l.wanted[name] = nil
	}
}

// find returns a tensor, and records the problem if the file lacks it or has it in another shape.
func (l *loader) find(name string, shape ...int) (tensor.Tensor, bool) {
	t, ok := ollama.Tensor(l.file, name)
	l.wanted[cmp.Or(t.Name, name)] = shape
	if l.readsData() && len(t.Data) != t.Bytes() {
		l.err = fmt.Errorf("tensor %s has no data; a file's head alone cannot be loaded", name)
	}
	if !ok {
		l.missing = append(l.missing, name)
	} else if ok = slices.Equal(trimOnes(t.Shape), trimOnes(shape)); !ok {
		l.misshapen = append(l.misshapen, fmt.Sprintf("%s is %v, not %v", name, t.Shape, shape))
	}
	return t, ok
}

// trimOnes drops a shape's outer dimensions of size 1, which writers are free to omit.
func trimOnes(shape []int) []int {
	for len(shape) > 1 && shape[len(shape)-1] == 1 {
		shape = shape[:len(shape)-1]
	}
	return shape
}

func (l *loader) matrix(p part) (m kernels.Matrix) {
	t, _ := l.find(p.name+".weight", p.shape...)
	own := tensor.Tensor{Name: cmp.Or(p.label, p.name), Type: t.Type, Shape: []int{p.shape[0], p.rows}}
	if l.readsData() {
		own.Data = p.of(t).Data
		defer l.file.Evict(t) // the back end's copy replaces the mapped one
	}
	if l.live() {
		m, l.err = l.newMatrix(own, p.order == nil)
		l.done = min(l.done+int64(len(own.Data)), l.total)
		l.progress(l.done, l.total)
	}
	if !l.live() {
		return base.NewMatrix(own)
	}
	return m
}

// A repacker is a back end that tells which of a matrix's data it has finished with, from any of its threads.
type repacker interface {
	Repack(t tensor.Tensor, copied func(data []byte)) (kernels.Matrix, error)
}

// newMatrix evicts a mapped matrix as it is copied, if it can, so that a large one is never in memory twice.
func (l *loader) newMatrix(t tensor.Tensor, mapped bool) (kernels.Matrix, error) {
	if be, ok := l.be.(repacker); ok && mapped {
		return be.Repack(t, func(data []byte) { l.file.Evict(tensor.Tensor{Data: data}) })
	}
	return l.be.NewMatrix(t)
}

// matrices loads the parts of one matmul, which all get its label.
func (l *loader) matrices(label string, parts ...part) (w []kernels.Matrix) {
	for _, p := range parts {
		p.label = label
		w = append(w, l.matrix(p))
	}
	return w
}

func (l *loader) buffer(rows, cols int) (b kernels.Buffer) {
	if l.live() {
		b, l.err = l.be.NewBuffer(rows, cols)
	}
	if !l.live() {
		return base.NewShape(rows, cols)
	}
	return b
}

// scratch returns a buffer with a row for each of a batch's, which all layers use in turn for the same purpose.
func (l *loader) scratch(purpose string, cols int) kernels.Buffer {
	return l.scratchRows(purpose, 1, cols)
}

func (l *loader) scratchRows(purpose string, each, cols int) kernels.Buffer {
	key := scratchKey{purpose, cols}
	if l.buffers[key] == nil {
		l.buffers[key] = l.buffer(each*l.limits.Rows, cols)
	}
	return l.buffers[key]
}

// constant calls values only if the file has passed its check.
func (l *loader) constant(rows, cols int, values func() []float32) kernels.Buffer {
	b := l.buffer(rows, cols)
	if l.readsData() {
		l.err = l.be.Write(b, values())
	}
	return b
}

func (l *loader) vector(name string, n int) kernels.Buffer {
	t, _ := l.find(name, n)
	return l.constant(1, n, t.Floats)
}

func (l *loader) norm(name string, n int) kernels.Norm { return l.norms(name, n, 1) }

// norms returns copies of a norm, side by side.
func (l *loader) norms(name string, n, copies int) kernels.Norm {
	t, _ := l.find(name+".weight", n)
	return kernels.Norm{Weight: l.constant(1, n*copies, func() []float32 { return slices.Repeat(t.Floats(), copies) }), Epsilon: l.epsilon}
}

// bias returns that of a matrix with the given rows, or nil if it has none.
func (l *loader) bias(matrix string, rows int) kernels.Buffer {
	return l.biases([]part{whole(matrix, 1, rows)})
}

// biases is bias for a stack of parts.
func (l *loader) biases(parts []part) kernels.Buffer {
	if !l.has(parts[0].name + ".bias") {
		return nil
	}
	tensors, total := make([]tensor.Tensor, len(parts)), 0
	for i, p := range parts {
		tensors[i], _ = l.find(p.name+".bias", p.shape[1])
		total += p.rows
	}
	return l.constant(1, total, func() (values []float32) {
		for i, p := range parts {
			all := tensors[i].Floats()
			for row := range p.rows {
				values = append(values, all[p.source(row)])
			}
		}
		return values
	})
}

// A bareKV is a cache's shape.
type bareKV struct {
	base.Seal
	layout kernels.KVLayout
}

func (kv bareKV) Layout() kernels.KVLayout { return kv.layout }

func (l layerLoader) cache(layout kernels.KVLayout) (kv kernels.KV) {
	pages := l.pages
	if l.window > 0 {
		pages = cmp.Or(l.windowPages, pages)
	}
	if l.live() {
		kv, l.err = l.be.NewKV(layout, pages)
	}
	if !l.live() {
		return bareKV{layout: layout}
	}
	return kv
}

// state returns room for n values of recurrent state in each slot.
func (l *loader) state(n int) kernels.Buffer {
	b := l.buffer(l.limits.Sequences+l.snapshots, n)
	l.states = append(l.states, b)
	return b
}
