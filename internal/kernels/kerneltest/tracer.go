package kerneltest

import (
	"fmt"

	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/tensor"
)

// A tracer is a back end that notes which operation writes each buffer, so that a difference can name its kernel.
type tracer struct {
	kernels.Backend
	writers map[kernels.Buffer]string
}

func newTracer(be kernels.Backend) *tracer { return &tracer{be, map[kernels.Buffer]string{}} }

// A tracedMatrix is the back end's matrix with its type.
type tracedMatrix struct {
	kernels.Matrix
	typ tensor.Type
}

func (t *tracer) NewMatrix(weights tensor.Tensor) (kernels.Matrix, error) {
	m, err := t.Backend.NewMatrix(weights)
	return tracedMatrix{m, weights.Type}, err
}

// note records that an operation on these matrices writes y, and returns the back end's own matrices.
func (t *tracer) note(operation string, y kernels.Buffer, matrices ...kernels.Matrix) (own []kernels.Matrix) {
	for _, m := range matrices {
		m := m.(tracedMatrix)
		operation += fmt.Sprintf(" %v %dx%d", m.typ, m.Rows(), m.Cols())
		own = append(own, m.Matrix)
	}
	t.writers[y] = operation
	return own
}

func (t *tracer) Embed(b *kernels.Batch, x kernels.Buffer, table kernels.Matrix) {
	t.Backend.Embed(b, x, t.note("Embed", x, table)[0])
}

func (t *tracer) Project(b *kernels.Batch, y, x kernels.Buffer, norm kernels.Norm, w []kernels.Matrix) {
	t.Backend.Project(b, y, x, norm, t.note("Project", y, w...))
}

func (t *tracer) ProjectAdd(b *kernels.Batch, y, x kernels.Buffer, w kernels.Matrix) {
	t.Backend.ProjectAdd(b, y, x, t.note("ProjectAdd", y, w)[0])
}

func (t *tracer) Gate(b *kernels.Batch, y, x kernels.Buffer, norm kernels.Norm, gate, up kernels.Matrix) {
	own := t.note("Gate", y, gate, up)
	t.Backend.Gate(b, y, x, norm, own[0], own[1])
}

func (t *tracer) Attend(b *kernels.Batch, mix, qkv kernels.Buffer, kv kernels.KV, a *kernels.Attention) {
	t.note(fmt.Sprintf("Attend %d/%dx%d", a.Heads, kv.Layout().Heads, kv.Layout().HeadDim), mix)
	t.Backend.Attend(b, mix, qkv, kv, a)
}

func (t *tracer) Logits(b *kernels.Batch, logits, x kernels.Buffer, norm kernels.Norm, w kernels.Matrix) {
	t.Backend.Logits(b, logits, x, norm, t.note("Logits", logits, w)[0])
}
