//go:build unix

package driver

import (
	"regexp"
	"runtime"

	"github.com/ebitengine/purego"
)

// The driver installs this name. Plain libcuda.so may be the toolkit's stub, or missing.
const libraryName = "libcuda.so.1"

// Kubernetes on Google's cloud and WSL put the driver in these, and a container's loader often knows of neither.
var libraryFolders = []string{"/usr/local/nvidia/lib64", "/usr/lib/wsl/lib"}

// absent reports whether the loader found no file of that name, rather than a bad one or one that lacks another library.
// Only its words tell: these are glibc's, musl's and macOS's.
func absent(name string, err error) bool {
	return regexp.MustCompile(regexp.QuoteMeta(name) + `(: (cannot open shared object file: )?No such file|' \(no such file)`).MatchString(err.Error())
}

func openLibrary(path string) (lookup func(symbol string) (uintptr, error), err error) {
	runtime.LockOSThread() // dlerror gives the reason only on the thread that called dlopen
	defer runtime.UnlockOSThread()
	handle, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
	return func(symbol string) (uintptr, error) { return purego.Dlsym(handle, symbol) }, err
}
