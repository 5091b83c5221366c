package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// These kernels go along one row. They are a small part of the work, so AVX2 serves every processor.
// Each rounds n up to a whole step.

func init() {
	generators["rowwise"] = func() {
		emitAdd()
		emitAddSquares()
		emitScale()
		for _, f := range activations {
			emitActivation(f)
		}
		emitAddProducts()
		emitAffine()
		emitClamp()
		emitDeltaRule()
		emitRotate()
		emitToHalves()
		emitDivide()
	}
}

// eachVector emits a loop over the n floats of the parameter x. The body gets a vector of them and its index.
func eachVector(body func(x reg.VecVirtual, i reg.Register)) {
	x, n, i := pointer("x"), param("n"), GP64()
	XORQ(i, i)
	repeat(n, avx2.lanes, func() {
		body(avx2.load(x.Idx(i, 4)), i)
		ADDQ(U8(avx2.lanes), i)
	})
	finish()
}

func emitAdd() {
	function("add", "func(y, x *float32, n int)", "add sets y += x.")
	y := pointer("y")
	eachVector(func(x reg.VecVirtual, i reg.Register) {
		VADDPS(y.Idx(i, 4), x, x)
		VMOVUPS(x, y.Idx(i, 4))
	})
}

func emitAddSquares() {
	function("addSquares", "func(y, x *float32, n int)", "addSquares sets y = fma(x, x, y).")
	y := pointer("y")
	eachVector(func(x reg.VecVirtual, i reg.Register) {
		VFMADD213PS(y.Idx(i, 4), x, x)
		VMOVUPS(x, y.Idx(i, 4))
	})
}

func emitScale() {
	function("rescale", "func(y, x, weight *float32, scale float32, n int)", "rescale sets y = x * scale * weight.")
	y, weight, scale := pointer("y"), pointer("weight"), avx2.floatParam("scale")
	eachVector(func(x reg.VecVirtual, i reg.Register) {
		VMULPS(scale, x, x)
		VMULPS(weight.Idx(i, 4), x, x)
		VMOVUPS(x, y.Idx(i, 4))
	})
}

func emitAddProducts() {
	function("addProducts", "func(y, x, weight *float32, n int)", "addProducts sets y = fma(weight, x, y).")
	y, weight := pointer("y"), pointer("weight")
	eachVector(func(x reg.VecVirtual, i reg.Register) {
		VFMADD213PS(y.Idx(i, 4), avx2.load(weight.Idx(i, 4)), x)
		VMOVUPS(x, y.Idx(i, 4))
	})
}

const affineSignature = "func(y, x *float32, scale, shift float32, n int)"

func emitAffine() {
	function("affine", affineSignature, "affine sets y = fma(x, scale, shift).")
	y, scale, shift := pointer("y"), avx2.floatParam("scale"), avx2.floatParam("shift")
	eachVector(func(x reg.VecVirtual, i reg.Register) {
		VFMADD213PS(shift, scale, x)
		VMOVUPS(x, y.Idx(i, 4))
	})
}

const clampSignature = "func(y, x *float32, low, high float32, n int)"

func emitClamp() {
	function("clamp", clampSignature, "clamp sets y = max(min(x, high), low). NaN stays NaN.")
	y, low, high := pointer("y"), avx2.floatParam("low"), avx2.floatParam("high")
	eachVector(func(x reg.VecVirtual, i reg.Register) {
		VMINPS(x, high, x) // in this order, a NaN in x is the result
		VMAXPS(x, low, x)
		VMOVUPS(x, y.Idx(i, 4))
	})
}

// An activation is top / (1 + exp(exponent)) * up, where the exponent is -x, or GELU's cubic in x.
type activation struct {
	name  string
	cubic bool
}

var activations = []activation{{"logistic", false}, {"cubicLogistic", true}}

const (
	activationSignature   = "func(y, top, x, up *float32, n int)"
	geluLinear, geluCubic = -1.5957691216057308, -0.07135481627260025 // package exact's
)

func emitActivation(f activation) {
	v := avx2
	function(f.name, activationSignature, f.name+" sets y = top / (1 + exp(a function of x)) * up, two vectors at a time.")
	y, top, x, up := pointer("y"), pointer("top"), pointer("x"), pointer("up")
	repeat(param("n"), 2*v.lanes, func() {
		exponents := []reg.VecVirtual{v.load(x), v.load(x.Offset(v.bytes()))}
		for _, r := range exponents {
			if !f.cubic {
				VXORPS(v.bits(1<<31), r, r)
				continue
			}
			square, factor := v.vector(), v.load(v.float(geluLinear))
			VMULPS(r, r, square)
			VFMADD231PS(v.float(geluCubic), square, factor)
			VMULPS(factor, r, r)
		}
		for i, denominator := range v.exp(exponents...) {
			r := v.load(top.Offset(i * v.bytes()))
			VADDPS(v.float(1), denominator, denominator)
			VDIVPS(denominator, r, r)
			VMULPS(up.Offset(i*v.bytes()), r, r)
			VMOVUPS(r, y.Offset(i*v.bytes()))
		}
		for _, p := range []Mem{y, top, x, up} {
			ADDQ(U8(2*v.bytes()), p.Base)
		}
	})
	finish()
}

func emitRotate() {
	v := avx2
	function("rotate", "func(y, x, turns *float32, n int)", "rotate sets y to x with each adjacent pair turned.")
	y, turns := pointer("y"), pointer("turns")
	eachVector(func(x reg.VecVirtual, i reg.Register) {
		cos, sin, swapped := v.vector(), v.vector(), v.vector()
		VMOVSLDUP(turns.Idx(i, 4), cos)
		VMOVSHDUP(turns.Idx(i, 4), sin)
		VPSHUFD(swapNeighbors, x, swapped)
		VMULPS(cos, x, x)
		VMULPS(sin, swapped, swapped)
		VADDSUBPS(swapped, x, x)
		VMOVUPS(x, y.Idx(i, 4))
	})
}

func emitToHalves() {
	const nearestEven = U8(0)
	function("toHalves", "func(y *uint16, x *float32, n int)", "toHalves rounds x to F16.")
	y := pointer("y")
	eachVector(func(x reg.VecVirtual, i reg.Register) { VCVTPS2PH(nearestEven, x, y.Idx(i, 2)) })
}

func emitDivide() {
	function("divide", "func(y, x *float32, by float32, n int)", "divide sets y = x / by.")
	y, by := pointer("y"), avx2.floatParam("by")
	eachVector(func(x reg.VecVirtual, i reg.Register) {
		VDIVPS(by, x, x)
		VMOVUPS(x, y.Idx(i, 4))
	})
}
