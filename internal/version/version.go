// Package version says which build of Lockstep is running.
package version

import "runtime/debug"

// String returns the module's version as the Go toolchain stamped it, which names the commit, or "devel".
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
