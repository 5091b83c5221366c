package emu_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/internal/gpu/emu"
	"github.com/lockstep/lockstep/internal/gpu/emu/sim"
)

// runPlanted runs a kernel of testdata/bugs.cu, and returns where its output is.
func (g *gpu) runPlanted(name string, bug int) (driver.Ptr, error) {
	in := make([]int32, 256)
	for i := range in {
		in[i] = int32(i)
	}
	out := g.put(make([]int32, 256))
	l := launch(g.kernel("bugs", name), 4, 64, g.put(in), out, int32(bug))
	l.SharedBytes = 256
	return out, g.run(l)
}

func TestPlantedBugsAreCaughtAndTheirTwinsPass(t *testing.T) {
	identity := func(i int) int { return i }
	mirrored := func(i int) int { return i ^ 63 }
	ticket := func(i int) int {
		switch {
		case i == 0:
			return 4
		case i == 1:
			return 4*(0+64+128+192) + 4*(0+1+2+3)
		case i >= 8 && i < 24:
			return (i-8)/4*64 + i%4
		}
		return 0
	}
	only := func(n int, f func(int) int) func(int) int {
		return func(i int) int { return map[bool]int{true: f(i)}[i < n] }
	}
	type kinds = []sim.Kind
	source := strings.Split(string(must(os.ReadFile("testdata/bugs.cu"))), "\n")
	for name, test := range map[string]struct {
		want func(i int) int // out[i], without a bug
		bugs kinds
	}{
		"global_bounds":   {identity, kinds{sim.OutOfBounds, sim.OutOfBounds}},
		"shared_bounds":   {mirrored, kinds{sim.OutOfBounds}},
		"dynamic_bounds":  {mirrored, kinds{sim.OutOfBounds}},
		"local_bounds":    {identity, kinds{sim.OutOfBounds}},
		"misaligned":      {only(63, func(i int) int { return 8 * i }), kinds{sim.Misaligned}},
		"shared_race":     {identity, kinds{sim.Race, sim.Race}},
		"warp_race":       {func(i int) int { return i ^ 1 }, kinds{sim.Race, sim.Race}},
		"byte_race":       {only(64, func(i int) int { return int(int32(0x03020100 + 0x04040404*i)) }), kinds{sim.Race}},
		"global_race":     {identity, kinds{sim.Race}},
		"atomic_race":     {func(int) int { return 64 }, kinds{sim.Race}},
		"ticket":          {ticket, kinds{sim.Race, sim.Race, sim.Race, sim.Race}},
		"lone_ticket":     {ticket, kinds{sim.Race, sim.Race}},
		"stale_cache":     {mirrored, kinds{sim.Race}},
		"early_read":      {func(i int) int { return i + (i ^ 1) }, kinds{sim.PendingCopy, sim.PendingCopy, sim.Race}},
		"split_barrier":   {identity, kinds{sim.BadSync}},
		"absent_lane":     {func(i int) int { return i ^ (1 - i/16%2) }, kinds{sim.BadSync, sim.BadSync}},
		"exited_mma":      {func(int) int { return 32 }, kinds{sim.BadSync}},
		"exited_ldmatrix": {func(i int) int { return i % 32 }, kinds{sim.BadSync}},
		"endless":         {func(int) int { return 7 }, kinds{sim.Runaway}},
		"give_up":         {identity, kinds{sim.Trap}},
	} {
		t.Run(name, func(t *testing.T) {
			want := make([]int32, 256)
			for i := range want {
				want[i] = int32(test.want(i))
			}
			for seed := range uint64(8) {
				options := emu.Options{Seed: seed, Races: true, MaxInstructions: 10_000}
				g := open(t, options)
				out, err := g.runPlanted(name, 0)
				require.NoError(t, err)
				require.Equal(t, want, get[int32](g, out, len(want)))

				for i, kind := range test.bugs {
					_, err := open(t, options).runPlanted(name, i+1)
					var fault *sim.Fault
					require.ErrorAs(t, err, &fault, "bug %d, seed %d", i+1, seed)
					require.Equal(t, kind, fault.Kind, err)
					assert.Regexp(t, `kernel `+name+` at .*, thread \(\d+,0,0\) of block \(\d,0,0\)`, err.Error())
					requireBlames(t, err, source, fmt.Sprint(name, " ", i+1))
				}
			}
		})
	}
}

// requireBlames checks that err names a line of the source whose comment has the marker.
func requireBlames(t *testing.T, err error, source []string, marker string) {
	for i, line := range source {
		_, comment, _ := strings.Cut(line, "//")
		if strings.Contains(comment, " "+marker) && strings.Contains(err.Error(), fmt.Sprintf("bugs.cu:%d ", i+1)) {
			return
		}
	}
	require.Failf(t, "the wrong line is blamed", "%s: %v", marker, err)
}

func TestFaultNamesTheThreadAndSticks(t *testing.T) {
	g := open(t, emu.Options{})
	_, err := g.runPlanted("global_bounds", 1)
	require.ErrorIs(t, err, driver.ErrIllegalAddress)
	assert.ErrorContains(t, err,
		"thread (63,0,0) of block (3,0,0): read of 4 bytes at offset 1024 of an allocation (1024 bytes)")

	_, err = g.Alloc(4)
	assert.ErrorIs(t, err, driver.ErrIllegalAddress)

	require.NoError(t, g.ReleaseContext(0))
	_, err = g.RetainContext(0)
	assert.ErrorIs(t, err, driver.ErrIllegalAddress, "only a new process starts afresh")
}

func TestKernelCannotUseFreedMemory(t *testing.T) {
	g := open(t, emu.Options{})
	out, in := must(g.Alloc(128)), g.put(make([]float32, 32))
	require.NoError(t, g.Free(in))
	g.put(make([]float32, 32))
	err := g.run(launch(g.kernel("programs", "copy"), 1, 32, out, in, int32(1)))
	assert.ErrorIs(t, err, driver.ErrIllegalAddress)
	assert.ErrorContains(t, err, "is not allocated")
}

func TestAtomicsCannotReachLocalMemory(t *testing.T) {
	g := open(t, emu.Options{})
	text := probeText(".local .align 4 .b8 own[4]; cvta.local.u64 %d4, own; atom.add.u32 %r0, [%d4], 1;")
	err := g.run(launch(g.assemble(text, "probe"), 1, 1, g.put(make([]uint64, 4))))
	assert.ErrorContains(t, err, "atomic update of local variable own, which is neither global nor shared memory")
}

func TestPrefetchesAndCopiesAreChecked(t *testing.T) {
	const (
		own      = "mov.u32 %r4, cell; mad.lo.u32 %r4, %lane, 4, %r4; xor.b32 %r5, %r4, 4;"
		readNext = "ld.shared.u32 %r0, [%r5];"
		copyOwn  = "cp.async.ca.shared.global [%r4], [%slot], 4;"
	)
	for instructions, kind := range map[string]sim.Kind{
		"prefetch.global.L2 [%slot+31];":                                     "",
		"prefetch.global.L2 [%slot+32];":                                     sim.OutOfBounds,
		"prefetch.L2 [%slot+-1];":                                            sim.OutOfBounds,
		"cvta.shared.u64 %d4, cell; prefetch.L2 [%d4];":                      "",
		own + copyOwn + "cp.async.commit_group;":                             sim.PendingCopy,
		own + readNext + "bar.warp.sync 3;" + copyOwn + "cp.async.wait_all;": "",
		own + readNext + copyOwn + "bar.warp.sync 3;" + "cp.async.wait_all;": sim.Race,
	} {
		g := open(t, emu.Options{Races: true})
		err := g.run(launch(g.assemble(probeText(instructions), "probe"), 1, 2, g.put(make([]uint64, 8))))
		if fault, _ := errors.AsType[*sim.Fault](err); kind == "" {
			assert.NoError(t, err, instructions)
		} else if assert.NotNil(t, fault, instructions) {
			assert.Equal(t, kind, fault.Kind, instructions)
		}
	}
}

func TestOldTargetsAndRepeatedNamesAreRefused(t *testing.T) {
	g := open(t, emu.Options{})
	_, err := g.LoadModule(".version 8.4 .target sm_70 .address_size 64")
	assert.ErrorContains(t, err, "only sm_75 and later")
	_, err = g.LoadModule(header + ".entry k() {} .entry k() {}")
	assert.ErrorContains(t, err, "defines k twice")
}

func TestUnknownPTXIsRefusedOnLoading(t *testing.T) {
	g := open(t, emu.Options{})
	for instruction, want := range map[string]string{
		"frob.b32 %r0, %r1;":                      "frob.b32: unknown instruction",
		"setmaxnreg.inc.sync.aligned.u32 64;":     "unknown instruction",
		"barrier.cluster.arrive;":                 "unknown form",
		"add.s32.fast %r0, %r1, %r2;":             "unknown modifier .fast",
		"ld.shared::cluster.b32 %r0, [%r1];":      "clusters are not supported",
		"add.rz.f64 %d0, %d1, %d2;":               "unknown modifier .rz",
		"cvt.s32.f32 %r0, %r1;":                   "expected a modifier among rni",
		"add.s32 %r0, %r1;":                       "too few operands",
		"add.s32 %r0, %r1, %r2, %r3;":             "too many operands",
		"add.s32 %r0, %r1, %d1;":                  "%d1 is a .b64, not a .s32",
		"add.s32 %r99, %r1, %r1;":                 `"%r99" is not a declared register`,
		"mov.u32 %r0, %clock;":                    "unknown register %clock",
		"bar.sync 1, 64;":                         "a barrier with a thread count",
		"bra nowhere;":                            `"nowhere" is not a label`,
		"call.uni vprintf;":                       "vprintf is not a function of this module",
		"ld.global.v4.b64 {%d0,%d1,%d2,%d3},[0];": "at most 16 bytes",
		"mov.u32 %r0, WARP_SZ+1;":                 "WARP_SZ is not a variable, so it cannot have an offset",
		"ld.shared.b32 %r0, [%p1];":               "%p1 cannot hold such an address",
		"ldu.global.b32 %r0, [%d1];":              "unknown instruction",
		"add.bf16 %h0, %h1, %h2;":                 "it needs .target sm_90",
	} {
		_, err := g.LoadModule(probeText(instruction))
		assert.ErrorIs(t, err, driver.ErrInvalidPTX, instruction)
		assert.ErrorContains(t, err, want)
		assert.Regexp(t, `in kernel probe at PTX line \d+`, err)
	}
}
