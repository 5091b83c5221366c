// Package sim runs PTX kernels on the CPU, a warp at a time.
//
// [Compile] turns each instruction into a closure over rows of 32 lanes, and refuses every opcode and modifier that
// it does not implement. [Launch.Run] then runs a grid, and stops at the first thing that the PTX ISA leaves
// undefined. Streams, graphs and the rest of the driver are in package emu.
package sim

import (
	"fmt"
	"slices"
	"sync"

	"github.com/lockstep/lockstep/internal/kernels/cuda/emu/ptx"
)

// Kernel is a compiled entry point. It never changes, so any number of launches may share it.
type Kernel struct {
	Name            string
	ParamBytes      int
	SharedBytes     int    // static shared memory
	MaxThreads      int    // .maxntid, or 0
	RequiredThreads [3]int // .reqntid, or zeros

	code       []instr
	rows       int // a warp's registers, constants and special registers
	predicates int
	constants  map[uint64]slot
	specials   []special
	variables  [windows][]variable // what the kernel uses of each state space but global
	ordered    bool                // blocks may talk through atomics, so their order matters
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

// Compile returns a module's kernels by name.
func Compile(m *ptx.Module) (kernels map[string]*Kernel, err error) {
	defer catch(&err)
	kernels = map[string]*Kernel{}
	for _, f := range m.Functions {
		if f.Kernel {
			kernels[f.Name] = compileKernel(m, f)
		}
	}
	return kernels, nil
}

type compiler struct {
	*Kernel
	module    *ptx.Module
	registers map[*ptx.Symbol]slot
	addresses map[*ptx.Symbol]uint64
	named     map[string]slot // special registers
	calls     []*ptx.Function // being expanded, the kernel first
}

func compileKernel(m *ptx.Module, f *ptx.Function) *Kernel {
	c := &compiler{
		Kernel: &Kernel{
			Name: f.Name, MaxThreads: f.MaxThreads, RequiredThreads: f.RequiredThreads,
			rows: int(firstSlot), predicates: int(firstSlot), constants: map[uint64]slot{0: zeroSlot},
		},
		module:    m,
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
	c.shareRows()
	return c.Kernel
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
		address = d.place(localWindow, "local variable "+s.Name, s.Size, s.Align, nil)
	default:
		d.failf("%s has no address", s.Name)
	}
	d.addresses[s] = address
	return address
}

// shareRows lets registers that live within one straight run of code take turns in a few rows. nvcc names thousands
// of registers, which would otherwise push each other out of the processor's cache.
func (c *compiler) shareRows() {
	last := c.temporaries()
	renamed := make([]slot, c.rows)
	renamed[sinkSlot] = sinkSlot
	c.rows = int(firstSlot)
	var free []slot
	for pc := range c.code {
		var ended []slot
		c.code[pc].eachSlot(func(s *slot, _ bool) {
			old := *s
			switch temporary := last[old] >= 0; {
			case old < firstSlot || renamed[old] != 0:
			case temporary && len(free) > 0:
				renamed[old], free = free[len(free)-1], free[:len(free)-1]
			default:
				renamed[old] = c.newRow()
			}
			*s = renamed[old]
			if last[old] == pc && !slices.Contains(ended, *s) {
				ended = append(ended, *s)
			}
		})
		free = append(free, ended...)
	}
	for value, s := range c.constants {
		if c.constants[value] = renamed[s]; renamed[s] == zeroSlot {
			delete(c.constants, value)
		}
	}
	for i := range c.specials {
		c.specials[i].slot = renamed[c.specials[i].slot]
	}
}

// temporaries returns, for each row, the last instruction that uses it, or -1 unless the row is written before it is
// read and never leaves one straight run of code.
func (c *compiler) temporaries() []int {
	startsRun := make([]bool, len(c.code)+1)
	for pc, in := range c.code {
		for _, target := range in.targets {
			startsRun[target], startsRun[pc+1] = true, true
		}
	}
	const unseen = -2
	last := slices.Repeat([]int{unseen}, c.rows)
	last[zeroSlot], last[sinkSlot] = -1, -1
	start := 0
	for pc := range c.code {
		if startsRun[pc] {
			start = pc
		}
		c.code[pc].eachSlot(func(s *slot, written bool) {
			if last[*s] >= start || last[*s] == unseen && written && c.code[pc].guard == (predicate{}) {
				last[*s] = pc
			} else {
				last[*s] = -1
			}
		})
	}
	return last
}

// eachSlot visits the rows that an instruction reads, then those that it writes.
func (in *instr) eachSlot(visit func(s *slot, written bool)) {
	visit(&in.members, false)
	for i := range in.src {
		visit(&in.src[i], false)
	}
	for i := range in.dst {
		visit(&in.dst[i], true)
	}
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

// function finds a device function for a call.
func (d *decoder) function(name string) *ptx.Function {
	i := slices.IndexFunc(d.module.Functions, func(f *ptx.Function) bool { return f.Name == name && !f.Kernel })
	if i < 0 {
		d.failf("%s is not a function of this module", name)
	}
	if slices.Contains(d.calls, d.module.Functions[i]) {
		d.failf("recursion is not supported")
	}
	return d.module.Functions[i]
}

// failf refuses the instruction being decoded.
func (d *decoder) failf(format string, args ...any) {
	panic(&Fault{
		Kind: BadInstruction, Kernel: d.Name, Position: d.text.Position(),
		Detail: d.text.Name() + ": " + fmt.Sprintf(format, args...),
	})
}
