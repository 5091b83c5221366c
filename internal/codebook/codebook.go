// Package codebook holds the codebooks of the IQ1, IQ2 and IQ3 types, which llama.cpp calls grids. They are constants of the format:
// a block stores an entry's index for each eight weights, or for each four in IQ3. Package tensor and every back end read them here.
package codebook

import (
	"strconv"
	"strings"
	"sync"
)

// Each returns its entries one after another. The values are shared, and must not be changed.
var (
	IQ1    = expand(iq1Entries, 8, -1, 0, 1)                         // 2048 entries, for IQ1_S and IQ1_M
	IQ2XXS = expand(iq2XXSEntries, 8, 8, 25, 43)                     // 256
	IQ2XS  = expand(iq2XSEntries, 8, 8, 25, 43)                      // 512
	IQ2S   = expand(iq2SEntries, 8, 8, 25, 43)                       // 1024
	IQ3XXS = expand(iq3XXSEntries, 4, 4, 12, 20, 28, 36, 44, 52, 62) // 256
	IQ3S   = expand(iq3SEntries, 4, 1, 3, 5, 7, 9, 11, 13, 15)       // 512
)

func expand(entries string, width int, levels ...int8) func() []int8 {
	return sync.OnceValue(func() (values []int8) {
		bits := 16 / width
		for digits := strings.ReplaceAll(entries, "\n", ""); digits != ""; digits = digits[4:] {
			entry, err := strconv.ParseUint(digits[:4], 16, 16)
			if err != nil {
				panic(err)
			}
			for i := range width {
				values = append(values, levels[entry>>(bits*i)&(1<<bits-1)])
			}
		}
		return values
	})
}
