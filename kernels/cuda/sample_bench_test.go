package cuda

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/gpu/timing"
	"github.com/lockstep/lockstep/internal/verify/conformance"
)

// BenchmarkModelledSampler reports the slowest of a few draws on an idle, modelled H100, and their mean counts. It measures no time.
// A pass is as many bytes as the rows have, and an instruction is one PTX instruction run by one warp.
func BenchmarkModelledSampler(b *testing.B) {
	for _, bench := range slices.Concat(conformance.SampleBenches(), conformance.HardSampleBenches(), conformance.StageSampleBenches()) {
		b.Run(bench.Name, func(b *testing.B) { modelSampler(b, bench, 1, 4) })
	}
	for _, bench := range conformance.SampleBenches()[:2] {
		for _, rows := range []int{8, 64} {
			b.Run(fmt.Sprintf("%s/rows=%d", bench.Name, rows), func(b *testing.B) { modelSampler(b, bench, rows, 1) })
		}
		for _, bench.Vocab = range []int{1000, 4096, 32000, 50257, 262144} {
			b.Run(fmt.Sprintf("%s/vocab=%d", bench.Name, bench.Vocab), func(b *testing.B) { modelSampler(b, bench, 1, 4) })
		}
	}
}

func modelSampler(b *testing.B, bench conformance.SampleBench, rows, draws int) {
	d, step := startSampleBench(b, bench, rows, nil)
	var slowest timing.Range
	for b.Loop() {
		for range draws {
			launches, err := d.Record(step)
			require.NoError(b, err)
			if time := replay(b, nil, launches)[0]; time.Nominal > slowest.Nominal {
				slowest = time
			}
		}
	}
	reportModelled(b, slowest)
	c, staged := d.Counters()["sample"], d.Counters()["sample_stages"]
	c.Launches, c.Instructions, c.SectorsLoaded = c.Launches+staged.Launches, c.Instructions+staged.Instructions, c.SectorsLoaded+staged.SectorsLoaded
	b.ReportMetric(float64(c.Instructions)/float64(c.Launches), "instructions")
	b.ReportMetric(float64(32*c.SectorsLoaded)/float64(c.Launches)/float64(4*rows*bench.Vocab), "passes-read")
}
