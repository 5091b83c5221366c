// Package sim runs PTX kernels on the CPU, a warp at a time.
//
// [Compile] turns each instruction into a closure over rows of 32 lanes, and refuses every opcode and modifier that
// it does not implement. [Launch.Run] then runs a grid, and stops at the first thing that the PTX ISA leaves
// undefined. Streams, graphs and the rest of the driver are in package emu.
package sim

import (
	"fmt"
	"sync"

	"github.com/lockstep/lockstep/internal/gpu/emu/ptx"
	"github.com/lockstep/lockstep/internal/gpu/timing"
)

// Kernel is a compiled entry point. It never changes, so any number of launches may share it.
type Kernel struct {
	Name            string
	ParamBytes      int
	SharedBytes     int    // static shared memory
	MaxThreads      int    // .maxntid, or 0
	RequiredThreads [3]int // .reqntid, or zeros

	listing    func() *timing.Kernel
	code       []instr
	rows       int // a warp's registers, constants and special registers
	predicates int
	constants  map[uint64]slot
	specials   []special
	variables  [windows][]variable // what the kernel uses of each state space but global
	ordered    bool                // blocks may talk through atomics, so their order matters
	chained    bool                // it has a griddepcontrol
	blocks     sync.Pool           // of *block, with their registers
}

// variable is a declaration's place in its state space.
type variable struct {
	name string
	base uint64 // generic address
	size int
	init []byte
}

// slot is the index of a row in a warp's register file.
type slot int32

// Every warp has a row of zeros, and one that takes unwanted results. Predicates have a true one and a sink likewise.
const (
	zeroSlot slot = iota
	sinkSlot
	firstSlot
)

// predicate is a predicate register, negated if flip is all ones. The zero value is true.
type predicate struct {
	index slot
	flip  uint32
}

// operation carries out an instruction in the lanes of mask, which is never empty.
type operation func(w *warp, in *instr, mask uint32)

// instr is a decoded instruction. Unused operands are the zero row and the true predicate.
type instr struct {
	run      operation
	whole    func(d, a, b, c *row) // if not nil, does what run does, to every lane and faster
	guard    predicate
	dst      [4]slot
	src      [10]slot
	pdst     [2]slot
	psrc     [2]predicate
	pc       int
	members  slot  // a .sync instruction's member mask
	anywhere bool  // bar.warp.sync, which lanes need not reach at the same place
	targets  []int // where a branch may go
	source   *ptx.Instruction
}

// Limits on a module. Those on constant and local memory are a GPU's.
const (
	maxInstructions = 1 << 17 // with calls expanded; an argument or a branch target counts as one too
	maxCallDepth    = 64
	maxGlobalBytes  = 16 << 20
	maxConstBytes   = 64 << 10
	maxLocalBytes   = 512 << 10 // for a thread
)

// A unit is a module that is being compiled.
type unit struct {
	target       int
	functions    map[string]*ptx.Function
	instructions int // so far
}

func newUnit(m *ptx.Module) (*unit, error) {
	bytes := map[ptx.Space]int{}
	for _, v := range m.Variables {
		bytes[v.Space] += v.Size
	}
	switch {
	case m.Target < 75:
		return nil, fmt.Errorf("the module is for sm_%d, and the emulator knows only sm_75 and later", m.Target)
	case bytes[ptx.Global] > maxGlobalBytes:
		return nil, fmt.Errorf("the module has over %d bytes of .global variables", maxGlobalBytes)
	case bytes[ptx.Const] > maxConstBytes:
		return nil, fmt.Errorf("the module has over %d bytes of .const variables", maxConstBytes)
	}
	u := &unit{target: m.Target, functions: map[string]*ptx.Function{}}
	for _, f := range m.Functions {
		if u.functions[f.Name] != nil {
			return nil, fmt.Errorf("the module defines %s twice", f.Name)
		}
		u.functions[f.Name] = f
	}
	return u, nil
}

// Compile returns a module's kernels by name.
func Compile(m *ptx.Module) (_ map[string]*Kernel, err error) {
	defer catch(&err)
	u, err := newUnit(m)
	if err != nil {
		return nil, err
	}
	compiled := map[string]*Kernel{}
	for _, f := range m.Functions {
		if f.Kernel {
			compiled[f.Name] = compileKernel(u, f)
		}
	}
	return compiled, nil
}

type compiler struct {
	*Kernel
	module     *unit
	registers  map[*ptx.Symbol]slot
	addresses  map[*ptx.Symbol]uint64
	named      map[string]slot // special registers
	calls      []*ptx.Function // being expanded, the kernel first
	localBytes int
}

func compileKernel(u *unit, f *ptx.Function) *Kernel {
	c := decodeKernel(u, f)
	c.shareRows()
	c.listing = sync.OnceValue(func() *timing.Kernel { return listing(*u, f) })
	return c.Kernel
}

func decodeKernel(u *unit, f *ptx.Function) *compiler {
	c := &compiler{
		Kernel: &Kernel{
			Name: f.Name, MaxThreads: f.MaxThreads, RequiredThreads: f.RequiredThreads,
			rows: int(firstSlot), predicates: int(firstSlot), constants: map[uint64]slot{0: zeroSlot},
		},
		module:    u,
		registers: map[*ptx.Symbol]slot{},
		addresses: map[*ptx.Symbol]uint64{},
		named:     map[string]slot{},
	}
	c.place(sharedWindow, "dynamic shared memory", 0, 0, nil)
	params := c.place(paramWindow, "the parameters", 0, 0, nil)
	for _, p := range f.Params {
		c.ParamBytes = alignUp(c.ParamBytes, p.Align)
		c.addresses[p] = params + uint64(c.ParamBytes)
		c.ParamBytes += p.Size
	}
	c.expand(f)
	c.code = append(c.code, instr{run: exit, pc: len(c.code), source: &ptx.Instruction{Opcode: "ret"}})
	return c
}

func alignUp(n, align int) int { return (n + align - 1) / align * align }

// expand appends a function's code. Calls are expanded in place, so a warp needs no stack.
func (c *compiler) expand(f *ptx.Function) {
	c.calls = append(c.calls, f)
	starts := make([]int, len(f.Body)+1) // where each of f's instructions went
	for i := range f.Body {
		starts[i] = len(c.code)
		d := &decoder{compiler: c, text: &f.Body[i]}
		callee := d.decode()
		d.count(1 + len(d.in.targets))
		c.code = append(c.code, d.in)
		if callee != nil {
			c.expand(callee)
			c.code[starts[i]].targets = []int{len(c.code)}
		}
	}
	starts[len(f.Body)] = len(c.code)
	for i, start := range starts[:len(f.Body)] {
		if f.Body[i].Opcode != "call" {
			for j, target := range c.code[start].targets {
				c.code[start].targets[j] = starts[target]
			}
		}
	}
	c.calls = c.calls[:len(c.calls)-1]
}

// count bounds the module's code, which expanded calls could make exponential in the length of its text.
func (d *decoder) count(instructions int) {
	if d.module.instructions += instructions; d.module.instructions > maxInstructions {
		d.failf("the module has over %d instructions once its calls are expanded", maxInstructions)
	}
}

// place gives a variable an address far from every other, so that running off its end is caught, and aligned no
// better than it asks.
func (c *compiler) place(win window, name string, size, align int, init []byte) uint64 {
	base := uint64(win)<<windowShift | uint64(len(c.variables[win])+1)<<variableShift | variableMargin + uint64(align)
	c.variables[win] = append(c.variables[win], variable{name, base, size, init})
	return base
}

// addressOf returns the generic address of a variable that is not global.
func (d *decoder) addressOf(s *ptx.Symbol) uint64 {
	address, ok := d.addresses[s]
	if ok {
		return address
	}
	if s.Size > maxVariableBytes {
		d.failf("%s has %d bytes; the most is %d", s.Name, s.Size, maxVariableBytes)
	} else if s.Align > maxVariableAlign {
		d.failf("%s has an alignment of %d; the most is %d", s.Name, s.Align, maxVariableAlign)
	}
	switch {
	case s.Extern:
		address = d.variables[sharedWindow][0].base
	case s.Space == ptx.Shared:
		d.SharedBytes = alignUp(d.SharedBytes, s.Align) + s.Size
		address = d.place(sharedWindow, "shared variable "+s.Name, s.Size, s.Align, nil)
	case s.Space == ptx.Const:
		address = d.place(constWindow, "constant "+s.Name, s.Size, s.Align, s.Init)
	case s.Space == ptx.Local, s.Space == ptx.Param: // a call's arguments belong to one thread too
		if d.localBytes += s.Size; d.localBytes > maxLocalBytes {
			d.failf("a thread has over %d bytes of local memory", maxLocalBytes)
		}
		address = d.place(localWindow, "local variable "+s.Name, s.Size, s.Align, nil)
	default:
		d.failf("%s has no address", s.Name)
	}
	if max(len(d.variables[sharedWindow]), len(d.variables[constWindow]), len(d.variables[localWindow])) > maxVariables {
		d.failf("the kernel uses over %d variables of a state space", maxVariables)
	}
	d.addresses[s] = address
	return address
}

func (c *compiler) newRow() slot {
	c.rows++
	return slot(c.rows - 1)
}

// constant returns a row that holds value in every lane.
func (c *compiler) constant(value uint64) slot {
	if _, ok := c.constants[value]; !ok {
		c.constants[value] = c.newRow()
	}
	return c.constants[value]
}
