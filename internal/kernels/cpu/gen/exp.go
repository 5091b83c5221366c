package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// exp returns a fresh register with exact.Exp of each lane of x, step for step. It needs four registers beside x.
// The constants are package exact's, which this module cannot import; the back end's tests compare the results.
func (v isa) exp(x reg.VecVirtual) reg.VecVirtual {
	const (
		expMin, expMax  = -87, 88
		log2E           = 0x1.715476p+0
		ln2High, ln2Low = 0x1.62e4p-1, 0x1.7f7d1cp-20
		roundingShift   = 0x1.8p+23
	)
	polynomial := []float32{0x1.6a23dp-10, 0x1.123a2p-7, 0x1.5558f2p-5, 0x1.555492p-3, 0x1.fffffcp-2}

	shifted, n, r := v.load(v.float(roundingShift)), v.vector(), v.load(x)
	VFMADD231PS(v.float(log2E), x, shifted)
	VSUBPS(v.float(roundingShift), shifted, n)
	VFMADD231PS(v.float(-ln2High), n, r)
	VFMADD231PS(v.float(-ln2Low), n, r)

	p, square := v.load(v.float(polynomial[0])), v.vector()
	for _, c := range polynomial[1:] {
		VFMADD213PS(v.float(c), r, p)
	}
	VMULPS(r, r, square)
	VFMADD213PS(r, square, p)
	VADDPS(v.float(1), p, p)

	VPSLLD(U8(23), shifted, shifted)
	VPADDD(v.float(1), shifted, shifted) // 2^n
	VMULPS(shifted, p, p)
	v.replaceIf(p, x, lessThan, v.float(expMin), v.float(0))
	v.replaceIf(p, x, greaterThan, v.float(expMax), v.float(float32(math.Inf(1))))
	return p
}
