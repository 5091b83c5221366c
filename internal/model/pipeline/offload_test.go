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
			switch {
			case !c.favoursGPU(rows):
				ways += "c"
				c.cpu.add(1e-3)
			case c.gpu.runs == 0:
				ways += "g"
				c.gpu.add(5) // it compiles
			default:
				ways += "g"
				c.gpu.add(gpu)
			}
		}
		return ways
	}
	assert.Equal(t, "gcgcgggg", choices(8, 64, 0.04))
	assert.Equal(t, "cc", choices(2, 33, 0.04), "the weights take as long for fewer rows")
	assert.Equal(t, "gccc", choices(4, 64, 1), "as when the file has left the page cache")
}
