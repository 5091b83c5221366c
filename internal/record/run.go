package record

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"io"
	"time"

	"github.com/lockstep/lockstep/engine"
	"github.com/lockstep/lockstep/grammar"
	"github.com/lockstep/lockstep/internal/version"
)

// Job is one completion to run.
type Job struct {
	Prompt  []int32
	Config  Config
	Grammar *grammar.Grammar // Config.Constraint, compiled
	Top     int              // candidates to record with each token
	Hash    bool             // whether to hash the logits
	Logits  io.Writer        // if not nil, gets each row as little-endian float32
}

// Request returns the engine's request for the job.
func (j *Job) Request() engine.Request {
	r := j.Config.Request(j.Prompt)
	r.Grammar, r.Top, r.Logits = j.Grammar, j.Top, j.Hash || j.Logits != nil
	return r
}

// Blank returns what is known of the job's record before it runs.
func (j *Job) Blank(e *engine.Engine) Record {
	info := e.Info()
	r := Record{
		Format: Format, PromptTokens: j.Prompt, Config: j.Config,
		Engine: Engine{Version: version.String(), Arithmetic: info.Arithmetic, Device: info.Device},
	}
	r.Config.Invariant, r.Config.KVType = info.Invariant, info.KVType
	if j.Grammar != nil {
		r.Engine.Masks = Masks
	}
	return r
}

// Run runs the job, passing each token on to stream if that is not nil. It leaves the record's model and load time blank.
// The logits are hashed and written on this goroutine, while the engine goes on decoding.
func (j *Job) Run(ctx context.Context, e *engine.Engine, stream func(engine.Token) error) (Record, error) {
	r, _, err := j.RunAs(ctx, e, j.Request(), stream)
	return r, err
}

// RunAs is Run with a request that draws the same tokens as the job's own, but may ask for more about them.
func (j *Job) RunAs(ctx context.Context, e *engine.Engine, request engine.Request, stream func(engine.Token) error) (Record, engine.Result, error) {
	r := j.Blank(e)
	request.Logits = request.Logits || j.Hash
	hash := sha256.New()
	var row []byte
	result, err := e.Generate(ctx, request, func(t engine.Token) (err error) {
		if row, err = binary.Append(row[:0], binary.LittleEndian, t.Logits); err != nil {
			return err
		}
		if j.Hash {
			hash.Write(row)
		}
		if j.Logits != nil {
			if _, err := j.Logits.Write(row); err != nil {
				return err
			}
		}
		if j.Top > 0 {
			top := make([]Candidate, len(t.Top))
			for i, c := range t.Top {
				top[i] = Candidate(c)
			}
			r.Top = append(r.Top, top)
		}
		if stream == nil {
			return nil
		}
		return stream(t)
	})
	r.Text, r.Tokens, r.FinishReason, r.CachedTokens = result.Text, result.Tokens, result.Finish, result.CachedTokens
	r.Reasoning, r.Incomplete, r.Speculation = result.Reasoning, result.Incomplete, Speculation(result.Speculation)
	r.Timings = Timings{Prompt: milliseconds(result.PromptTime), Decode: milliseconds(result.DecodeTime)}
	if j.Hash {
		r.LogitsSHA256 = hex.EncodeToString(hash.Sum(nil))
	}
	return r, result, err
}

// SetModel fills in what Run leaves blank.
func (r *Record) SetModel(m Model, loadTime time.Duration) {
	r.Model, r.Timings.Load = m, milliseconds(loadTime)
}
