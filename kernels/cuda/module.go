package cuda

import (
	"cmp"
	"embed"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/internal/gpu/driver"
)

//go:embed ptx
var ptxFiles embed.FS

// A module is a PTX file that the driver has compiled. It keeps the machine code on disk for later runs.
type module struct {
	handle         driver.Module
	name, ptx, log string
	functions      map[string]*function
}

// forHopper turns on the instructions that common.cuh leaves in comments, so one PTX file serves every GPU.
var forHopper = strings.NewReplacer("//sm_90 ", "", ".target sm_80", ".target sm_90")

var repeated = regexp.MustCompile(`//sm_times (\d+) (.*\n)`)

// writeOut repeats the lines that constants.cu marks, to make long code from a short file.
func writeOut(ptx string) string {
	return repeated.ReplaceAllStringFunc(ptx, func(line string) string {
		parts := repeated.FindStringSubmatch(line)
		times, _ := strconv.Atoi(parts[1]) // it is all digits
		return strings.Repeat(parts[2], times)
	})
}

// module returns ptx/name.ptx, which it loads now unless that has been done.
func (d *device) module(name string) (*module, error) {
	if m, ok := d.launcher.modules[name]; ok {
		return m, nil
	}
	m, err := d.compile(name)
	if err != nil {
		return nil, err
	}
	d.keep(m)
	return m, nil
}

// compile may run on any thread where the context is current.
func (d *device) compile(name string) (*module, error) {
	text, err := ptxFiles.ReadFile(ptxPath(name))
	if err != nil {
		return nil, err
	}
	m := &module{name: name, ptx: withCodebook(name, writeOut(string(text))), functions: map[string]*function{}}
	if d.launcher.dependent {
		m.ptx = forHopper.Replace(m.ptx)
	} else if d.card.turing {
		m.ptx = forTuring(m.ptx)
	}
	if m.handle, err = d.driver.LoadModule(m.ptx); err != nil {
		return nil, fmt.Errorf("loading the %s kernels: %w", name, err)
	}
	m.log = d.driver.CompileLog(m.handle)
	return m, nil
}

func ptxPath(name string) string { return "ptx/" + name + ".ptx" }

func ptxBytes(name string) int64 {
	info, err := fs.Stat(ptxFiles, ptxPath(name))
	if err != nil {
		return 0 // compile reports it
	}
	return info.Size()
}

func (d *device) keep(m *module) {
	d.launcher.modules[m.name] = m
	d.launcher.owner.onClose(func() error { return d.driver.UnloadModule(m.handle) })
}

// loadModules compiles the missing ones side by side, the longest first. It waits for them, so none loads during a capture.
//
// NVIDIA does not promise that compiling on several threads works. So a module that fails here is left for
// [device.module], which tries it alone when a kernel needs it, and reports the error.
func (d *device) loadModules(names map[string]bool) {
	missing := slices.DeleteFunc(slices.Collect(maps.Keys(names)), func(name string) bool { return d.launcher.modules[name] != nil })
	if len(missing) < 2 || d.err != nil {
		return
	}
	slices.SortFunc(missing, func(a, b string) int { return cmp.Or(cmp.Compare(ptxBytes(b), ptxBytes(a)), cmp.Compare(a, b)) })
	work, loaded := make(chan string, len(missing)), make(chan *module, len(missing))
	for _, name := range missing {
		work <- name
	}
	close(work)

	var group sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(missing)) {
		group.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			if d.driver.SetContext(d.context) != nil {
				return
			}
			for name := range work {
				if m, err := d.compile(name); err == nil {
					loaded <- m
				}
			}
			_ = d.driver.SetContext(0) // if it stays current, no harm follows
		})
	}
	group.Wait()
	close(loaded)
	for m := range loaded {
		d.keep(m)
	}
}

// awaits reports whether a kernel of the module has the wait of a dependent launch, turned on.
func (m *module) awaits(name string) bool {
	_, body, _ := strings.Cut(m.ptx, ".entry "+name+"(")
	body, _, _ = strings.Cut(body, ".entry ")
	return strings.Contains(body, "\tgriddepcontrol.wait;")
}
