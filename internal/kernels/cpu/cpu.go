//go:build amd64 || arm64

package cpu

import (
	"fmt"

	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/tensor"
)

// Backend implements [kernels.Backend].
type Backend struct {
	limits kernels.Limits
	isa    *isa
	pool   *pool
	memory memory

	// The jobs, which keep their scratch space from one operation to the next.
	input      input
	product    product
	attention  attention
	adjusting  adjusting
	consulting consulting
	convolving convolving
	recurring  recurring

	embedding embedding
}

// New returns a back end that uses as many threads as [kernels.Threads] allows.
func New(limits kernels.Limits, threads int) (*Backend, error) {
	if !Supported() {
		least := isas[len(isas)-1]
		return nil, fmt.Errorf("the cpu device needs %s, which this processor lacks; use the ref device", least.name)
	}
	if threads < 0 {
		return nil, fmt.Errorf("the thread count is %d; use 1 or more, or 0 for one on each processor", threads)
	}
	return newBackend(limits, kernels.Threads(threads), bestISA()), nil
}

func newBackend(limits kernels.Limits, threads int, set *isa) *Backend {
	be := &Backend{limits: limits, isa: set, pool: newPool(threads)}
	be.input = input{isa: set, scratch: make([]normScratch, threads)}
	for i := range be.input.scratch {
		be.input.scratch[i].reserve(pieceLen)
	}
	be.consulting = newConsulting(limits)
	be.product = product{in: &be.input, scratch: aligned[productScratch](threads)}
	be.attention = newAttention(set, limits, threads)
	be.embedding.moves = map[tensor.Type][]move{}
	return be
}

// Name implements [kernels.Backend].
func (*Backend) Name() string { return "cpu" }

// String says what does the work, for reports of speed.
func (be *Backend) String() string {
	return fmt.Sprintf("%s, threads: %d", be.isa.name, be.pool.threads)
}

// Close implements [kernels.Backend].
func (be *Backend) Close() error {
	be.pool.close()
	return be.memory.free()
}

// Compile implements [kernels.Backend]. An operation has ended when it returns, so there is nothing to record.
func (*Backend) Compile(forward func(*kernels.Batch)) kernels.Program { return program(forward) }

type program func(*kernels.Batch)

func (p program) Run(b *kernels.Batch) { p(b) }
