package pipeline

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheFasterWayIsKeptUntilItBecomesTheSlower(t *testing.T) {
	var c cost
	// choices runs n times with a CPU that takes a millisecond for a row, and a GPU that takes the given time.
	choices := func(n, rows int, gpu float64) (ways string) {
		for range n {
			onGPU, seconds := c.favoursGPU(rows, true), 1e-3*float64(rows)
			if ways += map[bool]string{false: "c", true: "g"}[onGPU]; onGPU {
				seconds = gpu
			}
			c.record(onGPU, rows, seconds)
		}
		return ways
	}
	assert.Equal(t, "gcgcgggg", choices(8, 64, 0.04))
	assert.Equal(t, "cc", choices(2, 33, 0.04), "the weights take as long for fewer rows")
	assert.Equal(t, "gccc", choices(4, 64, 0.2), "as when the file has left the page cache")
	assert.Regexp(t, "^c{80,100}g+$", choices(120, 64, 0.04), "and is found when it has come back")
	assert.Regexp(t, "^g+cg+$", choices(40, 64, 0.04), "the CPU is tried again too, but seldom")
}
