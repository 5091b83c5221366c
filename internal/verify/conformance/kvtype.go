package conformance

import (
	"fmt"
	"math"

	"github.com/lockstep/lockstep/kernels"
)

func quantizedKV(heads, dim int) kernels.KVLayout {
	return kernels.KVLayout{Heads: heads, HeadDim: dim, Type: kernels.KVQ8_0}
}

// sized describes a layout's heads, for the name of a case.
func sized(l kernels.KVLayout) string {
	if l.Type == kernels.KVF16 {
		return fmt.Sprint("of size ", l.HeadDim)
	}
	return fmt.Sprintf("of size %d in %s", l.HeadDim, l.Type)
}

// quantizedKVCases take a Q8_0 cache down each path, with heads of odd and even numbers of blocks, whole and short.
func quantizedKVCases() []Case {
	kv := quantizedKV
	return []Case{
		attention{1, kv(1, 8), 1, [][]int{{63, 1}, {1, 0}, {1, 30}, {190, 1}, {1, 1}, {1}, {1}}}.asCase(),
		attention{6, kv(2, 80), 1, [][]int{{1}, {31, 2, 1}, {1}, {1}, {1, 1, 1}}}.asCase(),
		attention{5, kv(1, 64), 4, [][]int{{3, 2}, {1, 1}}}.asCase(),
		attention{1, kv(1, 136), 1, [][]int{{66}, {1}}}.asCase(),
		attention{2, kv(1, kernels.MaxHeadDim), 1, [][]int{{17}, {1}}}.asCase(),
		attention{150, kv(50, 40), 1, [][]int{{1}, {1}, {2}}}.asCase(),
		attention{560, kv(70, 8), 1, [][]int{{1}, {1}}}.asCase(),
		windowed{attention{2, kv(1, 40), 1, [][]int{{70, 2}, {1, 18}, {1}, {1}}}, 5}.asCase(),
		sunk{attention{4, kv(2, 32), 1, [][]int{{17}, {1}}}, 0}.asCase(),
		laterNaNCase(kernels.KVQ8_0),
		qkNormCase(kv(1, 72)),
		oddBlocksCase(),
	}
}

func approximateQuantizedKVCases() []Case {
	kv := quantizedKV
	return []Case{
		attention{2, kv(2, 40), 1, [][]int{{62, 2}, {20, 17}}}.asBoundedCase(),
		attention{4, kv(1, 128), 1, [][]int{{17}}}.asBoundedCase(),
		attention{1, kv(1, 200), 1, [][]int{{17}}}.asBoundedCase(),
		windowed{attention{1, kv(1, 392), 1, [][]int{{20}, {17}}}, 9}.asBoundedCase(),
	}
}

// oddBlocksCase stores blocks at the edges of quantization, both among other rows and alone, where a GPU has another kernel do
// it. With a window of 1 and no rotation, each output is its own value as the cache holds it.
func oddBlocksCase() Case {
	const dim = 2 * kernels.KVBlockLen
	factors := []float32{1, 0, 0x1p-70, 0x1p-30, 0x1p-20, 0x1p15, 0x1p17, float32(math.Inf(1)), float32(math.NaN())}
	a := attention{1, quantizedKV(1, dim), 1, [][]int{{len(factors)}, {len(factors)}}}
	return compare("odd blocks in a q8_0 cache", a.limits(), func(r *rig) {
		c, qkv, out := a.newCache(r), r.buffer(len(factors), 3*dim), r.buffer(len(factors), dim)
		c.settings.Window, c.rope = 1, r.constant(dim, kernels.RopeTable(a.limits().Context, make([]float64, dim/2), 1))
		run := r.compile(func(b *kernels.Batch) { r.ops.Attend(b, out, qkv, c.rope, c.kv, c.settings) })
		var rows []float32
		for _, factor := range factors {
			ties := append(r.draw(kernels.KVBlockLen-1, -126.5, -1.5, -0.5, 0.5, 2.5, 63.5), -127)
			scaleBy(factor)(ties)
			rows = append(append(rows, r.normal(3*dim-len(ties), 1)...), ties...)
		}
		step := func(values []float32) {
			r.write(qkv, values)
			run(c.batch([]int{len(values) / (3 * dim)}))
			r.read(out, len(values)/(3*dim))
		}
		step(rows)
		for i := range factors {
			step(rows[i*3*dim:][:3*dim])
		}
	})
}
