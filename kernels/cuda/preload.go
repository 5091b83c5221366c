package cuda

import (
	"math/bits"

	"github.com/lockstep/lockstep/kernels"
)

// Sibling opens another back end with the same GPU, options and modules. The two must not be called at the same time,
// and the sibling must be closed first.
func (be *backend) Sibling(limits kernels.Limits) (kernels.Backend, error) {
	if be.err != nil {
		return nil, be.err
	}
	sibling, err := open(be.driver, limits, be.options)
	if err != nil {
		return nil, err
	}
	sibling.launcher.modules, sibling.launcher.owner = be.launcher.modules, be.launcher.owner
	return sibling, nil
}

// Preload compiles, side by side, the modules that a script would need on siblings. The back ends that the script opens
// here are dry runs.
func (be *backend) Preload(script func(open func(kernels.Limits) (kernels.Backend, error))) {
	needed := map[string]bool{}
	script(func(limits kernels.Limits) (kernels.Backend, error) {
		return be.newDryRun(limits, needed), nil
	})
	_ = be.do(func() error { // an error waits for the kernel that needs the module
		be.loadModules(needed)
		return nil
	})
}

// modulesOf lists what a forward pass needs in any bucket. It starts with the largest, which reserves the scratch for all.
func (be *backend) modulesOf(forward func(*kernels.Batch)) map[string]bool {
	modules := map[string]bool{}
	for rows := be.limits.Rows; rows > 0; rows = 1 << bits.Len(uint(rows-1)) / 2 {
		k := be.fullBucket(rows)
		be.plan = &plan{bucket: k, modules: modules}
		forward(&kernels.Batch{Rows: make([]kernels.Row, k.rows), Outputs: make([]int32, k.outputs)})
	}
	be.plan = nil
	return modules
}
