package kernels

import "runtime"

// Threads is how many threads a CPU uses when asked for n, where 0 sets no limit. It is never more than Go can run at once,
// because those could only wait for each other. A benchmark gives its peer the same number.
func Threads(n int) int {
	if most := runtime.GOMAXPROCS(0); n == 0 || n > most {
		return most
	}
	return n
}
