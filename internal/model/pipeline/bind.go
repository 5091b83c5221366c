package pipeline

import (
	"reflect"
	"slices"

	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/kernels"
)

// A binder passes operations on with one device's own buffers and matrices in place of the pipeline's, and notes which buffers
// they read and write.
type binder struct {
	base.Seal
	be       *Backend
	device   int
	streamed map[*matrix]kernels.Matrix // takes the place of those that the device lacks
	next     kernels.Operations

	reads, writes []*buffer // a buffer that is written first is not among the reads
}

// in returns an argument as the device takes it.
func in[T any](d *binder, argument T) T {
	d.bind(reflect.ValueOf(&argument).Elem())
	return argument
}

// bind replaces each buffer and matrix in a value. What the value points to is copied first, and so left as it was.
func (d *binder) bind(v reflect.Value) {
	switch v.Kind() {
	case reflect.Interface:
		if own := d.own(v.Interface()); own != nil {
			v.Set(reflect.ValueOf(own))
		}
	case reflect.Pointer:
		if original := v.Elem(); original.IsValid() {
			v.Set(reflect.New(original.Type()))
			v.Elem().Set(original)
			d.bind(v.Elem())
		}
	case reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.Zero(v.Type()), v))
		for i := range v.Len() {
			d.bind(v.Index(i))
		}
	case reflect.Struct:
		for i := range v.NumField() {
			d.bind(v.Field(i))
		}
	}
}

func (d *binder) own(shared any) any {
	switch s := shared.(type) {
	case *buffer:
		if !slices.Contains(d.reads, s) && !slices.Contains(d.writes, s) {
			d.reads = append(d.reads, s)
		}
		return d.be.replica(s, d.device)
	case *cache:
		return d.be.cacheOn(s, d.device)
	case *matrix:
		if streamed, ok := d.streamed[s]; ok {
			return streamed
		}
		return s.on[d.device]
	}
	return nil
}

// out is in for a buffer that the operation overwrites.
func (d *binder) out(y kernels.Buffer) kernels.Buffer {
	if b := y.(*buffer); !slices.Contains(d.writes, b) {
		d.writes = append(d.writes, b)
	}
	return in(d, y)
}

// update is out for one whose values the operation reads, or partly keeps.
func (d *binder) update(y kernels.Buffer) kernels.Buffer {
	in(d, y)
	return d.out(y)
}

func (d *binder) Embed(b *kernels.Batch, x kernels.Buffer, table kernels.Matrix) {
	d.next.Embed(b, d.out(x), in(d, table))
}

func (d *binder) MatMul(b *kernels.Batch, y, x kernels.Buffer, norm kernels.Norm, w []kernels.Matrix) {
	d.next.MatMul(b, d.out(y), in(d, x), in(d, norm), in(d, w))
}

func (d *binder) MatMulAdd(b *kernels.Batch, y, x kernels.Buffer, w kernels.Matrix) {
	d.next.MatMulAdd(b, d.update(y), in(d, x), in(d, w))
}

func (d *binder) GLU(b *kernels.Batch, y, x kernels.Buffer, norm kernels.Norm, gate, up kernels.Matrix, f kernels.Activation) {
	d.next.GLU(b, d.out(y), in(d, x), in(d, norm), in(d, gate), in(d, up), f)
}

func (d *binder) Logits(b *kernels.Batch, logits, x kernels.Buffer, norm kernels.Norm, w kernels.Matrix) {
	d.next.Logits(b, d.out(logits), in(d, x), in(d, norm), in(d, w))
}

func (d *binder) Attend(b *kernels.Batch, out, qkv, rope kernels.Buffer, kv kernels.KV, a *kernels.Attention) {
	d.next.Attend(b, d.out(out), in(d, qkv), in(d, rope), in(d, kv), in(d, a))
}

func (d *binder) RowWise(b *kernels.Batch, op *kernels.RowOp) {
	inputs := *op
	inputs.Y.Buffer = nil
	own := in(d, &inputs)
	if op.Y == kernels.All(op.Y.Buffer) {
		own.Y.Buffer = d.out(op.Y.Buffer)
	} else {
		own.Y.Buffer = d.update(op.Y.Buffer)
	}
	d.next.RowWise(b, own)
}

func (d *binder) MoE(b *kernels.Batch, y, x kernels.Buffer, norm kernels.Norm, routerLogits kernels.Buffer, e *kernels.Experts) {
	d.next.MoE(b, d.out(y), in(d, x), in(d, norm), in(d, routerLogits), in(d, e))
}

func (d *binder) Conv1D(b *kernels.Batch, x, state kernels.Buffer, c *kernels.Conv) {
	d.next.Conv1D(b, d.update(x), in(d, state), in(d, c))
}

func (d *binder) GatedDeltaRule(b *kernels.Batch, y, x, state kernels.Buffer, r *kernels.DeltaNet) {
	d.next.GatedDeltaRule(b, d.out(y), in(d, x), in(d, state), in(d, r))
}
