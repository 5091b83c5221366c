//go:build amd64 || arm64

package cpu

import (
	"math"
	"slices"

	"github.com/lockstep/lockstep/internal/exact"
)

//go:generate go run -C gen . sample

// sampleStep is the number of logits that the assembly takes at a time.
const sampleStep = 32

var minusInf, plusInf = float32(math.Inf(-1)), float32(math.Inf(1))

// A logitList holds logits without their tokens. Past its length, -Inf fills it to a multiple of sampleStep.
type logitList []float32

func newLogitList(vocab int) logitList { return aligned[float32](roundUp(vocab, sampleStep)) }

func (l logitList) padded() []float32 { return l[:roundUp(len(l), sampleStep)] }

// grow adds n copies of a logit, and restores the padding.
func (l logitList) grow(logit float32, n int) logitList {
	all := l[:len(l)+n].padded()
	for i := len(l); i < len(l)+n; i++ {
		all[i] = logit
	}
	for i := len(l) + n; i < len(all); i++ {
		all[i] = minusInf
	}
	return all[:len(l)+n]
}

// mask sets to -Inf the logits of a whole row that are not allowed. Nil allows all.
func (l logitList) mask(allowed []uint32) {
	if allowed != nil {
		sampleMask(&l[0], len(l.padded()), &allowed[:len(l.padded())/32][0])
	}
}

// extent returns the lowest finite logit and the highest logit of a list that is not empty. A NaN counts as +Inf.
func (l logitList) extent() (low, high float32) {
	low, high, nan := sampleExtent(&l[0], len(l.padded()))
	if nan {
		high = plusInf
	}
	return low, high
}

// keep returns the logits from low, which is finite, to high. It stores them in room, which may be the list itself.
func (l logitList) keep(room logitList, low, high float32) logitList {
	if len(l) == 0 {
		return room[:0]
	}
	all := l.padded()
	room = room[:len(all)]
	return room[:sampleKeep(&room[0], &all[0], len(all), low, high, &setBits)].grow(0, 0)
}

// setBits lists the set bits of each byte: the shuffle that packs the chosen lanes of a vector.
var setBits = func() (table [256][8]uint8) {
	for set := range table {
		list := table[set][:0]
		for lane := range uint8(8) {
			if set>>lane&1 == 1 {
				list = append(list, lane)
			}
		}
	}
	return table
}()

// weigh returns the sum of [exact.Weight] over the list.
func (l logitList) weigh(best, invTemp float32) uint64 { return l.total(false, best, invTemp) }

// surprise returns the sum of [exact.Surprise].
func (l logitList) surprise(best, invTemp float32) uint64 { return l.total(true, best, invTemp) }

func (l logitList) total(surprise bool, best, invTemp float32) (total uint64) {
	const most = 8 << 11 // that a lane's 32 bits can add up, at 2^20 each
	for part := range slices.Chunk(l.padded(), most) {
		var sums [2][8]uint32
		if surprise {
			sampleSurprise(&sums, &part[0], len(part), best, invTemp)
		} else {
			sampleWeigh(&sums, &part[0], len(part), best, invTemp)
		}
		for lane := range sums[0] {
			total += uint64(sums[0][lane]) + uint64(sums[1][lane])<<20
		}
	}
	return total
}

// moments takes a list that is not empty.
func (l logitList) moments(best float32) (m exact.Moments) {
	var sums [4][4]uint64
	sampleMoments(&sums, &l[0], len(l.padded()), best)
	for lane := range 4 {
		m.Count, m.Sum, m.High, m.Low = m.Count+sums[0][lane], m.Sum+sums[1][lane], m.High+sums[2][lane], m.Low+sums[3][lane]
	}
	return m
}

func above(z float32) float32 { return math.Nextafter32(z, plusInf) }
func below(z float32) float32 { return math.Nextafter32(z, minusInf) }
