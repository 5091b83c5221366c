package cuda

import (
	"embed"
	"fmt"
	"unsafe"

	"github.com/lockstep/lockstep/internal/kernels/cuda/driver"
)

//go:embed ptx
var ptxFiles embed.FS

// A launcher holds the loaded modules, and the storage that lets a launch go without allocating.
type launcher struct {
	modules map[string]driver.Module
	allowed map[driver.Function]int // the most dynamic shared memory that each may have
	launch  driver.Launch
	params  [4096]byte // the most that a kernel may take
}

// A kernel is a loaded function with the shape of its blocks.
type kernel struct {
	name        string
	function    driver.Function
	threads     int
	sharedBytes int // dynamic shared memory
}

// module loads ptx/name.ptx on first need. The driver compiles it then, and keeps the result on disk for later runs.
func (d *device) module(name string) (driver.Module, error) {
	if m, ok := d.launcher.modules[name]; ok {
		return m, nil
	}
	ptx, err := ptxFiles.ReadFile("ptx/" + name + ".ptx")
	if err != nil {
		return 0, err
	}
	m, err := d.driver.LoadModule(string(ptx))
	if err != nil {
		return 0, fmt.Errorf("loading the %s kernels: %w", name, err)
	}
	d.onClose(func() error { return d.driver.UnloadModule(m) })
	d.launcher.modules[name] = m
	return m, nil
}

// kernel loads a function of a module, to be run in blocks of so many threads. It cannot be called during a capture.
func (d *device) kernel(module, name string, threads, sharedBytes int) (kernel, error) {
	m, err := d.module(module)
	if err != nil {
		return kernel{}, err
	}
	f, err := d.driver.Function(m, name)
	// The default allowance is 48 KB less the kernel's static shared memory, which only the driver knows. So always ask.
	if err == nil && sharedBytes > d.launcher.allowed[f] {
		d.launcher.allowed[f] = sharedBytes
		err = d.driver.SetFunctionAttribute(f, driver.MaxDynamicSharedBytes, sharedBytes)
	}
	if err != nil {
		return kernel{}, fmt.Errorf("kernel %s: %w", name, err)
	}
	return kernel{name, f, threads, sharedBytes}, nil
}

// grid returns a grid of x by y by z blocks.
func grid(x, y, z int) driver.Dim { return driver.Dim{X: uint32(x), Y: uint32(y), Z: uint32(z)} }

// launch queues a kernel. Args mirrors the struct that it takes: Go and C lay out fields of fixed size alike.
func launch[Args any](d *device, k kernel, blocks driver.Dim, args *Args) {
	d.launch(k, blocks, bytesOf(unsafe.Slice(args, 1)))
}

func (d *device) launch(k kernel, blocks driver.Dim, params []byte) {
	if d.err != nil {
		return
	}
	l := &d.launcher
	size := copy(l.params[:], params)
	l.launch = driver.Launch{
		Function: k.function, Grid: blocks, Block: grid(k.threads, 1, 1),
		SharedBytes: uint32(k.sharedBytes), Params: l.params[:size],
	}
	if err := d.driver.LaunchKernel(&l.launch, d.stream); err != nil {
		d.check(fmt.Errorf("kernel %s: %w", k.name, err))
	}
}
