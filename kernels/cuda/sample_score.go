package cuda

import (
	"math"
	"unsafe"

	"github.com/lockstep/lockstep/internal/exact"
	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/kernels"
)

// A log-probability needs three numbers from its row: the best logit and the exact total, which a job that lists reports, and the
// token's logit, which pick_logits fetches. No row leaves the device.

// A pickedLogit is padded, so that the outcome after it is aligned.
type pickedLogit struct{ logit, _ float32 }

// Score implements [kernels.Sampler]. It is one upload, two launches and one download.
func (s *sampler) Score(logits kernels.Buffer, given []kernels.Given, results []kernels.Result) error {
	if err := s.begin(len(given), 0); err != nil {
		return err
	}
	for i, g := range given {
		row := rowsAt(logits, g.Row, s.vocab)
		s.list(row, s.rooms[i].workspace, g.Top)
		s.pick(row, s.send(bytesOf(unsafe.Slice(&g.Token, 1))))
	}
	if err := s.be.do(s.launchJob); err != nil {
		return err
	} else if err := s.be.do(s.collectJob); err != nil {
		return err
	}
	down := s.down
	for i, g := range given {
		if results[i] = s.rooms[i].readScore(&down, g.Top, true); results[i].Fault == kernels.NoFault {
			results[i].Token = g.Token
		} else {
			results[i].LogProb = 0
		}
	}
	return nil
}

// list adds a job that lists the best raw logits of a row: one at least.
func (s *sampler) list(row, workspace driver.Ptr, top int) {
	s.add(sampleJob{logits: row, sequence: s.raw, workspace: workspace, top: uint32(max(top, 1))})
}

// pick asks for the logit of the token that will lie at an address.
func (s *sampler) pick(row, token driver.Ptr) {
	s.picks = append(s.picks, samplePick{row, token, s.expect(sizeOf[pickedLogit]())})
}

// readScore takes the outcome of list, and that of pick if there was one.
func (r *sampleRoom) readScore(down *[]byte, top int, picked bool) kernels.Result {
	outcome, n := next[sampleOutcome](down), 0
	result := kernels.Result{Token: kernels.NoToken, Fault: kernels.Fault(outcome.fault)}
	for range max(top, 1) {
		if c := next[sampleCandidate](down); result.Fault == kernels.NoFault && c.token != kernels.NoToken {
			r.top[n] = kernels.Candidate{Token: c.token, Logit: c.logit}
			r.top[n].LogProb = exact.LogProb(c.logit, r.top[0].Logit, outcome.mass)
			n++
		}
	}
	result.Top = r.top[:min(n, top)]
	if picked {
		logit := next[pickedLogit](down).logit + 0 // -0 becomes +0
		if result.LogProb = float32(math.NaN()); n > 0 {
			result.LogProb = exact.LogProb(logit, r.top[0].Logit, outcome.mass)
		}
	}
	return result
}
