package sim

import (
	"math"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/kernels/cuda/emu/ieee"
	"github.com/lockstep/lockstep/internal/kernels/cuda/emu/ptx"
)

// decoder builds one instr. An opcode's function takes the modifiers and operands that it understands, and whatever
// is left over is an error, so nothing is ever ignored.
type decoder struct {
	*compiler
	text       *ptx.Instruction
	in         instr
	modifiers  []string
	operands   []ptx.Operand
	dsts, srcs int           // rows filled so far
	extends    bool          // the result is sign-extended into a wider register
	callee     *ptx.Function // to be expanded after this instruction
}

// opcodes holds every instruction that the emulator knows.
var opcodes = map[string]func(*decoder) operation{
	"add": numeric(addInt, floatArithmetic), "sub": numeric(addInt, floatArithmetic),
	"mul": numeric(multiplyInt, floatArithmetic), "mad": numeric(multiplyInt, floatArithmetic),
	"div": numeric(divideInt, floatArithmetic), "rem": divideInt, "fma": floatArithmetic,
	"abs": numeric(signInt, signFloat), "neg": numeric(signInt, signFloat), "copysign": copySign,
	"min": numeric(extremeInt, extremeFloat), "max": numeric(extremeInt, extremeFloat),
	"addc": addInt, "subc": addInt, "madc": multiplyInt, "mul24": multiply24, "mad24": multiply24,
	"sad": absoluteDifference, "dp4a": dotProduct, "dp2a": dotProduct,
	"rcp": floatArithmetic, "sqrt": floatArithmetic,
	"rsqrt": approximate, "ex2": approximate, "lg2": approximate, "sin": approximate, "cos": approximate,
	"tanh": approximate,

	"and": logic, "or": logic, "xor": logic, "not": logic, "cnot": logic, "lop3": lookupLogic,
	"shl": shift, "shr": shift, "shf": funnelShift, "prmt": permute,
	"popc": countBits, "clz": countBits, "bfind": findBit, "brev": reverseBits,
	"bfe": extractField, "bfi": insertField, "bmsk": bitMask, "szext": extendField,

	"setp": setPredicate, "set": setRegister, "selp": selectByPredicate, "slct": selectBySign, "testp": testFloat,
	"mov": move, "cvt": convert, "cvta": convertAddress, "isspacep": testAddress,
	"ld": load, "ldu": load, "st": store, "prefetch": prefetch, "cp": asyncCopy,
	"atom": atomicUpdate, "red": atomicUpdate, "membar": fence, "fence": fence, "griddepcontrol": gridDependency,

	"shfl": shuffle, "vote": vote, "match": match, "redux": reduce, "activemask": activeMask,
	"mma": matrixMultiply, "ldmatrix": loadMatrix, "bar": barrier, "barrier": barrier,
	"bra": branch, "brx": indexedBranch, "call": call, "ret": leave, "exit": leave, "trap": trap,
}

// numeric chooses between an opcode's integer and floating-point forms.
func numeric(integer, float func(*decoder) operation) func(*decoder) operation {
	return func(d *decoder) operation {
		if n := len(d.modifiers); n > 0 && scalar(d.modifiers[n-1]).float() {
			return float(d)
		}
		return integer(d)
	}
}

// decode fills d.in, and returns the function that it calls, if any.
func (d *decoder) decode() *ptx.Function {
	d.modifiers, d.operands = slices.Clone(d.text.Modifiers), d.text.Operands
	d.in = instr{source: d.text, pc: len(d.code), pdst: [2]slot{sinkSlot, sinkSlot}}
	if d.text.Guard != nil {
		d.in.guard = d.predicate(*d.text.Guard)
	}
	build := opcodes[d.text.Opcode]
	if build == nil {
		d.failf("unknown instruction")
	}
	d.in.run = build(d)
	if len(d.modifiers) > 0 {
		d.failf("unknown modifier .%s", d.modifiers[0])
	}
	if len(d.operands) > 0 {
		d.failf("too many operands")
	}
	d.in.whole = wholeWarp[d.text.Name()]
	if d.dsts != 1 || d.extends || d.text.Opcode == "mov" && d.srcs > 1 { // mov also packs and unpacks
		d.in.whole = nil
	}
	return d.callee
}

// option takes the first modifier that is among the space-separated choices, and returns it or "".
func (d *decoder) option(choices string) string {
	for i, m := range d.modifiers {
		for choice := range strings.SplitSeq(choices, " ") {
			if m == choice {
				d.modifiers = slices.Delete(d.modifiers, i, i+1)
				return m
			}
		}
	}
	return ""
}

func (d *decoder) flag(name string) bool { return d.option(name) != "" }

// choice is like option, but one of the choices must be there.
func (d *decoder) choice(choices string) string {
	m := d.option(choices)
	if m == "" {
		d.failf("unknown form: expected a modifier among %s", choices)
	}
	return m
}

// scalar is a PTX type, such as "s32".
type scalar string

// Sets of types, for [decoder.scalar].
const (
	bitTypes     = "b16 b32 b64"
	integerTypes = "u16 u32 u64 s16 s32 s64"
	wordTypes    = "u32 u64 s32 s64"
	halfTypes    = "f16 f16x2 bf16 bf16x2"
	valueTypes   = bitTypes + " " + integerTypes + " f32 f64"
)

func (d *decoder) scalar(choices string) scalar { return scalar(d.choice(choices)) }

func (t scalar) bits() uint   { return uint(8 * ptx.TypeBytes(string(t))) }
func (t scalar) mask() uint64 { return 1<<t.bits() - 1 }
func (t scalar) signed() bool { return t[0] == 's' }
func (t scalar) float() bool {
	return t.bits() > 0 && (t[0] == 'f' || strings.HasPrefix(string(t), "bf"))
}

// extender widens values of one type to 64 bits. It holds the type's sign bit, or zero if it has none.
type extender uint64

func (t scalar) extender() extender {
	if t.signed() {
		return 1 << (t.bits() - 1)
	}
	return 0
}

func (e extender) extend(x uint64) uint64 { return x ^ uint64(e) - uint64(e) }

// operand takes the next operand.
func (d *decoder) operand() ptx.Operand {
	if len(d.operands) == 0 {
		d.failf("too few operands")
	}
	op := d.operands[0]
	d.operands = d.operands[1:]
	return op
}

// vector takes the next operand, which has n elements. A single one needs no braces.
func (d *decoder) vector(n int) []ptx.Operand {
	op := d.operand()
	if op.Kind != ptx.Vector {
		op.Elems = []ptx.Operand{op}
	}
	if len(op.Elems) != n {
		d.failf("expected a vector of %d elements", n)
	}
	return op.Elems
}

// pair takes an operand of the form "a" or "a|b". A missing b is the sink.
func (d *decoder) pair() (a, b ptx.Operand) {
	op := d.operand()
	if op.Kind == ptx.Pair {
		return op.Elems[0], op.Elems[1]
	}
	return op, ptx.Operand{Name: "_"}
}

// immediate takes an operand that must be an integer constant.
func (d *decoder) immediate() uint64 {
	op := d.operand()
	if op.Kind != ptx.Integer {
		d.failf("expected an integer constant")
	}
	return op.Value
}

// signature takes a destination and sources of the given types.
func (d *decoder) signature(dst scalar, srcs ...scalar) {
	d.output(d.operand(), dst)
	for _, t := range srcs {
		d.input(d.operand(), t)
	}
}

// output makes op the next destination row, and returns the mask of its register's bits.
func (d *decoder) output(op ptx.Operand, t scalar) uint64 {
	s, mask := sinkSlot, t.mask()
	if op.Name != "_" {
		s, mask = d.register(op, t), scalar(op.Symbol.Type).mask()
	}
	d.in.dst[d.dsts] = s
	d.dsts++
	return mask
}

// input makes op the next source row.
func (d *decoder) input(op ptx.Operand, t scalar) {
	d.in.src[d.srcs] = d.value(op, t)
	d.srcs++
}

// register returns a register's row. Rows hold their values zero-extended from the register's width.
func (d *decoder) register(op ptx.Operand, t scalar) slot {
	s := op.Symbol
	if op.Kind != ptx.Name || s == nil || s.Space != ptx.Reg || op.Negated || op.Value != 0 {
		d.failf("operand %q is not a declared register", op.Name)
	}
	mayBeWider := slices.Contains([]string{"ld", "ldu", "st", "cvt"}, d.text.Opcode)
	if bits := scalar(s.Type).bits(); bits < t.bits() || bits > t.bits() && !mayBeWider {
		d.failf("%s is a .%s, not a .%s", s.Name, s.Type, t)
	}
	if _, ok := d.registers[s]; !ok {
		d.registers[s] = d.newRow()
	}
	return d.registers[s]
}

// value returns a row that holds a source operand: a register, a constant or a variable's address.
func (d *decoder) value(op ptx.Operand, t scalar) slot {
	switch {
	case op.Kind == ptx.Integer && !t.float(), op.Kind == ptx.Float32 && t.bits() == 32,
		op.Kind == ptx.Float64 && t.bits() == 64:
		return d.constant(op.Value & t.mask())
	case op.Kind == ptx.Float64 && t == "f32":
		return d.constant(ieee.Single.Round(math.Float64frombits(op.Value), ieee.Nearest))
	case op.Kind != ptx.Name:
		d.failf("an operand is not a .%s", t)
	case op.Name == "WARP_SZ":
		return d.constant(warpSize)
	case op.Symbol == nil:
		return d.specialRegister(op.Name)
	case op.Symbol.Space == ptx.Global:
		return d.globalAddress(op.Symbol, op.Value)
	case op.Symbol.Space != ptx.Reg:
		return d.constant(uint64(uint32(d.addressOf(op.Symbol) + op.Value)))
	}
	return d.register(op, t)
}

// predicate returns a predicate operand: a register, perhaps negated, a constant or the sink.
func (d *decoder) predicate(op ptx.Operand) predicate {
	switch {
	case op.Kind == ptx.Integer:
		return predicate{flip: everyLaneIf(op.Value == 0)}
	case op.Name == "_":
		return predicate{index: sinkSlot}
	case op.Kind != ptx.Name || op.Symbol == nil || op.Symbol.Type != "pred":
		d.failf("operand %q is not a declared predicate", op.Name)
	}
	if _, ok := d.registers[op.Symbol]; !ok {
		d.registers[op.Symbol] = slot(d.predicates)
		d.predicates++
	}
	return predicate{d.registers[op.Symbol], everyLaneIf(op.Negated)}
}

// predicateOutput makes op the i-th destination predicate.
func (d *decoder) predicateOutput(i int, op ptx.Operand) {
	if op.Kind != ptx.Name || op.Negated {
		d.failf("a destination is not a predicate")
	}
	d.in.pdst[i] = d.predicate(op).index
}

// lanewise makes an operation that applies f to each lane's first three sources.
//
// Go inlines nothing into a closure that is itself the copy from an inlined function, and this loop needs it to.
//
//go:noinline
func lanewise(f func(a, b, c uint64) uint64) operation {
	return func(w *warp, in *instr, mask uint32) {
		d, a, b, c := &w.rows[in.dst[0]], &w.rows[in.src[0]], &w.rows[in.src[1]], &w.rows[in.src[2]]
		for i := range lanes(mask) {
			d[i] = f(a[i], b[i], c[i])
		}
	}
}

func everyLaneIf(condition bool) uint32 { return -uint32(oneIf(condition)) }

func oneIf(condition bool) uint64 {
	if condition {
		return 1
	}
	return 0
}
