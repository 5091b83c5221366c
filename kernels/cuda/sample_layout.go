package cuda

import (
	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/kernels"
)

// The constants of sample.cu and its headers.
const (
	sampleThreads     = 512
	sampleBins        = 256
	sampleChunk       = 256
	sampleRunLen      = 4096
	sampleInlineJobs  = 32
	samplePickThreads = 128
	sampleSharedBytes = 18 * kernels.MaxVocab / sampleChunk
)

// sampleRoom is the sampler's dynamic shared memory. Turing has too little for all of Shared, whose last summaries are then left out.
func (c card) sampleRoom() int {
	const staticBytes = 6 << 10
	return min(sampleSharedBytes, c.maxSharedBytes-staticBytes)
}

// mostTokens is the largest vocabulary whose summaries fit.
func (c card) mostTokens() int {
	const summaryBytes = 16
	return kernels.MaxVocab - (sampleSharedBytes-c.sampleRoom())/summaryBytes*sampleChunk
}

// These mirror Args, Job, Sequence, ForkArgs, PickArgs, Pick, Penalties, Outcome and Candidate.
type (
	sampleArgs struct {
		uploaded         driver.Ptr
		jobs             [sampleInlineJobs]sampleJob
		vocab, finishers uint32
	}
	sampleJob struct {
		logits, mask driver.Ptr
		samplePenaltyState
		adjusted, sequence, workspace, outcome, drawn driver.Ptr
		top                                           uint32
	}
	samplePenaltyState struct{ hasPenalty, penalties driver.Ptr }
	sampleSequence     struct {
		seed, topP, minP            uint64
		sample, topK                uint32
		invTemp, cutInvTemp         float32
		repeat, frequency, presence float32
		repeatLastN, penalized      int32
		length, generated           int32
		_                           [3]int32 // a Sequence is whole vectors
	}
	forkArgs struct {
		from   samplePenaltyState
		to     [kernels.MaxDraft]samplePenaltyState
		draft  [kernels.MaxDraft]int32
		length int32
		vocab  uint32
	}
	pickArgs struct {
		picks driver.Ptr
		count uint32
	}
	samplePick      struct{ logits, token, logit driver.Ptr }
	samplePenalties struct {
		bias        [sampleChunk]float32
		count, last [sampleChunk]int32
	}
	sampleOutcome struct { // and then the candidates
		token int32
		fault uint16
		path  uint16 // the way that the job went, for tests
		mass  uint64
	}
	sampleCandidate struct {
		token int32
		logit float32
	}
)

// workspaceBytes is the size of a Workspace.
func workspaceBytes(vocab int) int {
	const tallies, counters = 3 * 8 * sampleBins, 32
	const summaries, starts, keys = 24 * kernels.MaxVocab / sampleChunk, 2 * (sampleBins + 4), 8 * sampleRunLen
	return tallies + counters + summaries + ceilDiv(vocab, sampleRunLen)*(starts+keys)
}

func outcomeBytes(top int) int { return sizeOf[sampleOutcome]() + top*sizeOf[sampleCandidate]() }
