package cuda

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/internal/gpu/tuning"
	"github.com/lockstep/lockstep/kernels"
)

// A pass is a plan that no program owns. It implements [tuning.Pass].
type pass struct {
	be *backend
	*plan
	words []int32 // its batch, if it has one
}

// Plan returns the launches that Compile would make of some operations on one batch. The operations must be this back end's,
// but their weights, buffers and caches may be a sibling's.
func (be *backend) Plan(b *kernels.Batch, operations []func(*kernels.Batch)) (tuning.Pass, error) {
	p := &pass{be: be}
	return p, be.do(func() error {
		p.plan, p.words = be.planOperations(b, operations)
		return nil
	})
}

// Record returns the launches that a call makes outside any graph, as the sampler does. None will start early.
func (be *backend) Record(call func() error) (tuning.Pass, error) {
	p := &pass{be: be, plan: &plan{}}
	be.launcher.recorded = &p.steps
	defer func() { be.launcher.recorded = nil }()
	err := call()
	for i, s := range p.steps {
		p.steps[i] = s.late()
	}
	return p, err
}

// late returns a step that starts only when the one before it has ended.
func (s step) late() step {
	f := *s.kernel.function
	f.awaits, s.kernel.function = false, &f
	return s
}

func (p *pass) Launches() string {
	var text strings.Builder
	for _, s := range p.steps {
		fmt.Fprintln(&text, s.kernel.module, s.kernel.name, s.blocks, s.kernel.threads, s.kernel.sharedBytes)
		if s.args == nil || binary.Write(&text, binary.LittleEndian, s.args) != nil { // that skips padding, which may hold anything
			text.Write(s.params)
		}
	}
	return text.String()
}

func (p *pass) Approximate() (operations []int) {
	for _, s := range p.steps {
		if strings.HasPrefix(s.kernel.module, "approx_") {
			operations = append(operations, s.operation)
		}
	}
	return slices.Compact(operations)
}

func (p *pass) Time(clock tuning.Clock, n int) (micros float64, err error) {
	err = p.be.do(func() (err error) {
		micros, err = p.time(clock, n)
		return err
	})
	return micros, err
}

// time reads the clock inside the job, so that entering the context is not counted.
func (p *pass) time(clock tuning.Clock, n int) (float64, error) {
	be := p.be
	if p.graph == 0 && !be.options.NoGraphs {
		p.graph = be.capture(p.steps)
	}
	wait := func() error {
		if be.err == nil {
			be.check(be.driver.WaitStream(be.stream))
		}
		return be.err
	}
	be.upload(be.batch, bytesOf(p.words))
	if err := wait(); err != nil {
		return 0, err
	}
	micros, err := clock.Time(func() error {
		for range n {
			be.launchPlan(p.plan)
		}
		return wait()
	})
	return micros / float64(n), err
}

func (p *pass) Close() {
	_ = p.be.do(func() error { // after an error, closing the back end frees it
		p.be.check(p.be.destroy(p.graph))
		p.graph = 0
		return nil
	})
}

// Fill sets every byte of a buffer. As with Run, an error waits for the next read.
func (be *backend) Fill(b kernels.Buffer, each byte) {
	_ = be.do(func() error {
		be.check(be.driver.Memset(address(b), each, 4*b.Rows()*b.Cols(), be.stream))
		return nil
	})
}

// FillKV fills the first pages of a cache with noise. The host sends a little, and the GPU doubles that until there is enough.
func (be *backend) FillKV(kv kernels.KV, pages int) {
	const (
		seedWords = 4099 // a prime, so that pages differ
		threads   = 256
	)
	c, rng := kv.(*cache), rand.New(rand.NewPCG(1, 2))
	words := pages * c.Layout().PageBytes() / 4
	seed := make([]uint32, min(words, seedWords))
	for i := range seed {
		seed[i] = rng.Uint32()&0x87ff87ff | 0x30003000 // two F16 of either sign, from 1/8 to 1/2
	}
	_ = be.do(func() error { // as with Run, an error waits for the next read
		be.upload(c.pool, bytesOf(seed))
		k, err := be.kernel("copy", "copy", threads, 0)
		for done := len(seed); be.check(err) && done < words; done *= 2 {
			n := min(done, words-done)
			launch(be.device, k, grid(ceilDiv(n, threads), 1, 1), &copyArgs{c.pool + driver.Ptr(4*done), c.pool, int64(n)})
		}
		return nil
	})
}
