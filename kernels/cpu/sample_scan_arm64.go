package cpu

import (
	"unsafe"

	"github.com/lockstep/lockstep/internal/exact"
)

// These passes over the logits only compare, or serve one stage, so they are plain loops. They are twins of those in sample_amd64.go.

func sampleMask(z *float32, n int, mask *uint32) {
	logits, words := unsafe.Slice(z, n), unsafe.Slice(mask, n/32)
	for i := range logits {
		if words[i/32]>>(i%32)&1 == 0 {
			logits[i] = minusInf
		}
	}
}

func sampleExtent(z *float32, n int) (low, high float32, nan bool) {
	low, high = plusInf, minusInf
	for _, logit := range unsafe.Slice(z, n) {
		switch {
		case logit >= low && logit <= high: // as nearly all are
		case logit > minusInf:
			low, high = min(low, logit), max(high, logit)
		case logit != minusInf:
			nan = true
		}
	}
	return low, high, nan
}

func sampleKeep(dst, z *float32, n int, low, high float32, _ *[256][8]uint8) (kept int) {
	room := unsafe.Slice(dst, n)
	for _, logit := range unsafe.Slice(z, n) {
		if logit >= low && logit <= high {
			room[kept] = logit
			kept++
		}
	}
	return kept
}

func sampleSurprise(sums *[2][8]uint32, z *float32, n int, best, invTemp float32) {
	for i, logit := range unsafe.Slice(z, n) {
		if depth := exact.Depth(logit, best, invTemp); depth < exact.MaxDepth {
			surprise := exact.Surprise(depth)
			sums[0][i%8] += uint32(surprise % (1 << 20))
			sums[1][i%8] += uint32(surprise >> 20)
		}
	}
}

func sampleMoments(sums *[4][4]uint64, z *float32, n int, best float32) {
	var m exact.Moments
	for _, logit := range unsafe.Slice(z, n) {
		if logit > minusInf {
			m.Add(logit, best)
		}
	}
	*sums = [4][4]uint64{{m.Count}, {m.Sum}, {m.High}, {m.Low}}
}
