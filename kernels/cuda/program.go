package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"unsafe"

	"github.com/lockstep/lockstep/internal/base"
	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/kernels"
)

// A plan is the forward pass for one bucket, as a list of launches.
//
// Operations launch nothing: they add to the plan, loading the modules and reserving the scratch that they need. Neither
// is allowed during a capture, so the graph is captured afterwards, from the finished list.
type plan struct {
	bucket
	steps []step
	graph driver.GraphExec // zero with NoGraphs

	last      any             // the latest operation, if the next may be fused with it
	operation int             // the one that is adding steps; counted only for a trace or a pass
	inLogits  bool            // it is Logits, which is tuned by itself
	modules   map[string]bool // if not nil, the plan only lists those that its steps would need
}

// A step is one launch of a plan.
type step struct {
	kernel    kernel
	blocks    driver.Dim
	args      any    // that it was added with, which a later operation may still change
	params    []byte // their memory
	operation int
	reads
}

// A program makes each bucket's plan when a batch first needs it.
type program struct {
	base.Seal
	be      *backend
	forward func(*kernels.Batch)
	plans   map[bucket]*plan

	// Run hands these to its job.
	job    func() error
	bucket bucket
	words  []int32
}

// Compile implements [kernels.Backend]. It loads every bucket's modules and plans the largest batch at once, so that
// the scratch is allocated before the first Run.
func (be *backend) Compile(forward func(*kernels.Batch)) kernels.Program {
	p := &program{be: be, forward: forward, plans: map[bucket]*plan{}, words: make([]int32, maxBatchWords(be.limits))}
	p.job = p.run
	be.programs = append(be.programs, p)
	_ = be.do(func() error { // as with Run, an error waits for the next read
		p.start()
		return nil
	})
	return p
}

// start drops any plans, none of which may still be running, and makes the first.
func (p *program) start() {
	be := p.be
	if be.limits.Rows < 1 {
		be.check(errors.New("a forward pass needs limits of at least one row"))
		return
	}
	for _, old := range p.plans {
		be.check(be.destroy(old.graph))
	}
	clear(p.plans)
	be.loadModules(be.modulesOf(p.forward))
	p.planFor(be.fullBucket(be.limits.Rows))
}

// Run implements [kernels.Program].
func (p *program) Run(b *kernels.Batch) {
	p.bucket = p.be.bucketOf(b)
	p.words = p.bucket.encode(p.words, b)
	_ = p.be.do(p.job)
}

func (p *program) run() error {
	be, plan := p.be, p.planFor(p.bucket)
	be.upload(be.batch, bytesOf(p.words))
	be.launchPlan(plan)
	return nil
}

func (d *device) launchPlan(p *plan) {
	if p.graph == 0 {
		d.launchAll(p.steps)
	} else if d.err == nil {
		d.check(d.driver.LaunchGraph(p.graph, d.stream))
	}
}

func (p *program) planFor(k bucket) *plan {
	if known, ok := p.plans[k]; ok {
		return known
	}
	made := p.be.newPlan(k, p.forward)
	if !p.be.options.NoGraphs {
		made.graph = p.be.capture(made.steps)
	}
	p.plans[k] = made
	return made
}

func (be *backend) newPlan(k bucket, forward func(*kernels.Batch)) *plan {
	be.plan = &plan{bucket: k}
	defer func() { be.plan = nil }()
	forward(&kernels.Batch{Rows: make([]kernels.Row, k.rows), Outputs: make([]int32, k.outputs)})
	be.planPrefetch(be.plan.steps)
	return be.plan
}

// launchAll lets each kernel that can overlap the one before it. The first follows a copy, and waits for it as usual.
func (d *device) launchAll(steps []step) {
	for i, s := range steps {
		d.launch(s.kernel, s.blocks, s.params, i > 0 && s.kernel.awaits && d.launcher.dependent)
	}
}

// capture returns the steps as a graph, or zero after an error.
func (d *device) capture(steps []step) driver.GraphExec {
	if d.err != nil || !d.check(d.driver.BeginCapture(d.stream)) {
		return 0
	}
	d.launchAll(steps)
	graph, err := d.driver.EndCapture(d.stream) // even after a failed launch, or the stream would stay in capture
	if err != nil {
		d.check(err)
		return 0
	}
	exec, err := d.driver.InstantiateGraph(graph)
	if err == nil {
		d.launcher.graphs[exec] = true
		d.onClose(func() error { return d.destroy(exec) })
	}
	d.check(cmp.Or(err, d.driver.DestroyGraph(graph)))
	return exec
}

// destroy frees a graph, unless that has been done.
func (d *device) destroy(graph driver.GraphExec) error {
	if !d.launcher.graphs[graph] {
		return nil
	}
	delete(d.launcher.graphs, graph)
	return d.driver.DestroyGraphExec(graph)
}

// A call names a kernel and the shape of its launch.
type call struct {
	module, name         string
	blocks               driver.Dim
	threads, sharedBytes int
}

// spread keeps a launch that has a multiprocessor for each block from crowding onto the first few that come free, by asking
// for over half of their shared memory.
func (c call) spread(gpu card) call {
	if int(c.blocks.X*c.blocks.Y*c.blocks.Z) <= gpu.multiprocessors {
		c.sharedBytes = max(c.sharedBytes, gpu.maxSharedBytes/2+1<<10)
	}
	return c
}

// maxGridHeight bounds a grid's second and third extents on every GPU.
const maxGridHeight = 1<<16 - 1

// add appends a launch to the plan being made. Args mirrors the struct that the kernel takes.
func add[Args any](be *backend, c call, args *Args) {
	be.plan.last = nil
	if be.plan.modules != nil {
		be.plan.modules[c.module] = true
		return
	}
	if height := max(c.blocks.Y, c.blocks.Z); height > maxGridHeight {
		be.check(fmt.Errorf("kernel %s needs a grid %d blocks high, and a GPU allows %d: lower --chunk, or use the CPU",
			c.name, height, maxGridHeight))
	}
	if be.err != nil {
		return
	}
	k, err := be.kernel(c.module, c.name, c.threads, c.sharedBytes)
	if be.check(err) {
		be.plan.steps = append(be.plan.steps, step{k, c.blocks, args, bytesOf(unsafe.Slice(args, 1)), be.plan.operation, reads{}})
	}
}

// A scratch is device memory that every step of every plan may use in turn. It starts as zeros.
type scratch struct {
	ptr   driver.Ptr
	bytes int
}

// reserve returns at least n bytes of a scratch. If it has to grow, earlier plans keep the old memory.
func (be *backend) reserve(s *scratch, bytes int) driver.Ptr {
	if bytes > s.bytes && errors.Is(be.err, errDryRun) {
		s.bytes = bytes
		be.count(bytes)
	} else if bytes > s.bytes && be.err == nil {
		ptr, err := be.alloc(bytes)
		if be.check(err) {
			*s = scratch{ptr, bytes}
			be.zero(ptr, bytes)
		}
	}
	return s.ptr
}

// lastStep returns the launch that was just added, or nil if the plan is not getting any.
func (be *backend) lastStep() *step {
	if be.err != nil || be.plan.modules != nil {
		return nil
	}
	return &be.plan.steps[len(be.plan.steps)-1]
}
