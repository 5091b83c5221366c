//go:build amd64

package cpu

import (
	"errors"
	"fmt"
	"runtime"

	features "golang.org/x/sys/cpu"

	"github.com/lockstep/lockstep/internal/kernels"
)

// maxThreads bounds the scratch space that a mistyped thread count can ask for.
const maxThreads = 1024

// Backend implements [kernels.Backend].
type Backend struct {
	kernels.Operations
	kernels.Allocator
	limits kernels.Limits
	pool   *pool
}

// Supported reports whether this machine can run the back end. Every processor with AVX2 and FMA also has F16C.
func Supported() bool { return features.X86.HasAVX2 && features.X86.HasFMA }

// New returns a back end that shares its work among so many threads; 0 means one for each processor that Go may use.
func New(limits kernels.Limits, threads int) (*Backend, error) {
	if !Supported() {
		return nil, errors.New("the cpu device needs AVX2 and FMA, which this processor lacks; use the ref device")
	}
	if threads < 0 || threads > maxThreads {
		return nil, fmt.Errorf("the thread count is %d; use 1 to %d, or 0 for one on each processor", threads, maxThreads)
	}
	if threads == 0 {
		threads = runtime.GOMAXPROCS(0)
	}
	return &Backend{limits: limits, pool: newPool(threads)}, nil
}

// Name implements [kernels.Backend].
func (*Backend) Name() string { return "cpu" }

// Close implements [kernels.Backend].
func (be *Backend) Close() error {
	be.pool.close()
	return nil
}

// Compile implements [kernels.Backend]. An operation has ended when it returns, so there is nothing to record.
func (*Backend) Compile(forward func(*kernels.Batch)) kernels.Program { return program(forward) }

type program func(*kernels.Batch)

func (p program) Run(b *kernels.Batch) { p(b) }
