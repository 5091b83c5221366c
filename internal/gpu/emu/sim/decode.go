package sim

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/gpu/emu/ptx"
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
	"ld": load, "st": store, "prefetch": prefetch, "cp": asyncCopy,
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
	d.checkNames(d.operands)
	d.require(len(d.operands) == 0 || keeps(d.operands[0]) || d.text.Opcode == "atom", "only atom may drop its whole result")
	if d.text.Guard != nil {
		d.in.guard = d.predicate(*d.text.Guard)
	}
	build := opcodes[d.text.Opcode]
	if build == nil {
		d.failf("unknown instruction")
	}
	d.needTarget(80, d.module.target < 80 && cameWithAmpere(d.text))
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

// failf refuses the instruction being decoded.
func (d *decoder) failf(format string, args ...any) {
	panic(&Fault{
		Kind: BadInstruction, Kernel: d.Name, Position: d.text.Position(),
		Detail: d.text.Name() + ": " + fmt.Sprintf(format, args...),
	})
}

// require refuses a form that the ISA does not have.
func (d *decoder) require(holds bool, rule string) {
	if !holds {
		d.failf("unknown form: %s", rule)
	}
}

func (d *decoder) needHopper(needed bool) { d.needTarget(90, needed) }

func (d *decoder) needTarget(target int, needed bool) {
	if needed && d.module.target < target {
		d.failf("it needs .target sm_%d", target)
	}
}

// cameWithAmpere reports whether an instruction that the emulator knows needs sm_80, as the ISA's target notes say.
func cameWithAmpere(in *ptx.Instruction) bool {
	has := func(modifiers ...string) bool {
		return slices.ContainsFunc(in.Modifiers, func(m string) bool { return slices.Contains(modifiers, m) })
	}
	switch in.Opcode {
	case "cp", "redux":
		return true
	case "min", "max":
		return has("NaN", "f16", "f16x2", "bf16", "bf16x2")
	case "cvt":
		return has("f16x2", "bf16", "bf16x2", "relu")
	case "prefetch":
		return has("L2::evict_last", "L2::evict_normal")
	}
	return has("bf16", "bf16x2", "relu", "m16n8k16", "m16n8k32", "L2::256B")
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
