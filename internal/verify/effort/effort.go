// Package effort keeps a plain `go test ./...` to a few minutes. Its slowest tests then take a fixed sample of their cases, and
// CI, which sets LOCKSTEP_ALL_CASES, runs them all.
package effort

import (
	"hash/crc32"
	"os"
)

// All reports whether every case is to run.
func All() bool { return os.Getenv("LOCKSTEP_ALL_CASES") != "" }

// Takes reports whether a case is to run, in a test that samples about one in n. It goes by the name, so a new case moves no other.
func Takes(name string, n uint32) bool { return All() || crc32.ChecksumIEEE([]byte(name))%n == 0 }
