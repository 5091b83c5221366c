package measure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/lockstep/lockstep/internal/model"
	"github.com/lockstep/lockstep/tokenizer"
)

// scoredRows are scored in a step. Their logits take 32 MB at a vocabulary of 128k.
const scoredRows = 64

// Score is a perplexity so far.
type Score struct {
	Perplexity float64 `json:"perplexity"`
	Error      float64 `json:"standard_error"`
	Tokens     int     `json:"tokens"` // that were scored
	Chunks     int     `json:"chunks"`

	*Comparison // once the whole text has been compared with another model's
}

// Perplexity cuts text into chunks of o.Context tokens, 512 by default, and scores the second half of each, so that every
// scored token has some context. A last, short chunk is left out. It calls progress after each chunk.
// If against is not nil, that model reads the same chunks, and is the reference of a [Comparison].
func Perplexity(ctx context.Context, m, against *model.Model, o model.Options, text string, progress func(s Score, of int)) (Score, error) {
	size := cmp.Or(o.Context, min(512, m.Config.Context))
	tokens := m.Tokenizer.Encode(text, tokenizer.Options{AddSpecial: true})
	if size < 4 {
		return Score{}, fmt.Errorf("ctx is %d; perplexity needs at least 4", size)
	} else if len(tokens) < size {
		return Score{}, fmt.Errorf("the text has %d tokens, fewer than one chunk of %d; give more text or lower --ctx", len(tokens), size)
	}
	o.Context = size
	in, err := m.LoadWithOutputs(o, scoredRows)
	if err != nil {
		return Score{}, err
	}
	defer in.Backend.Close()

	var reference *reference
	if against != nil {
		if reference, err = loadReference(against, m, o); err != nil {
			return Score{}, fmt.Errorf("the model to compare against: %w", err)
		}
		defer reference.Backend.Close()
	}

	var score Score
	var sum, squares float64
	for chunk := range slices.Chunk(tokens[:len(tokens)/size*size], size) {
		if bos, ok := m.Tokenizer.BOS(); ok && m.Tokenizer.AddsBOS() {
			chunk[0] = bos
		}
		compare, finish := reference.follow(ctx, chunk[:size-1], size/2)
		err := Logits(ctx, in, chunk[:size-1], size/2, func(i int, logits []float32) {
			norm := logSumExp(logits)
			loss := norm - float64(logits[chunk[i+1]])
			sum, squares, score.Tokens = sum+loss, squares+loss*loss, score.Tokens+1
			compare(logits, norm)
		})
		if err := cmp.Or(err, finish()); err != nil {
			return Score{}, err
		}
		n := float64(score.Tokens)
		score.Perplexity, score.Chunks = math.Exp(sum/n), score.Chunks+1
		if !(score.Perplexity <= math.MaxFloat64) {
			return Score{}, errors.New("the model's logits are not finite: its weights may be damaged")
		}
		score.Error = score.Perplexity * math.Sqrt(max(0, squares/n-sum*sum/(n*n))/max(1, n-1))
		progress(score, len(tokens)/size)
	}
	if reference != nil {
		score.Comparison, err = reference.summary()
	}
	return score, err
}

func logSumExp(logits []float32) float64 {
	best, sum := float64(slices.Max(logits)), 0.0
	for _, z := range logits {
		sum += math.Exp(float64(z) - best)
	}
	return best + math.Log(sum)
}
