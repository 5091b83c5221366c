package transformer

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/lockstep/lockstep/internal/exact"
	"github.com/lockstep/lockstep/kernels"
)

// A rope is a rotary position embedding (Su et al., 2021): pair i of a head's dimensions rotates by base^(-2i/rotaryDim)
// radians for each position. Linear scaling, YaRN (Peng et al., 2023) and LongRoPE extend it to longer contexts.
type rope struct {
	dim, rotaryDim int // dimensions in a head, and the first of them that rotate
	base           float64
	freqFactors    bool // the file's tensors may divide each pair's frequency

	factor             float64 // positions are divided by this, or with YaRN only those of the slow pairs
	attnFactor         float64
	original           int // the context before it was extended
	yarn               bool
	betaFast, betaSlow float64 // turns within the original context, between which YaRN blends
	truncate           bool    // the ends of that ramp are rounded outwards to whole pairs
	mscaleAllDim       float64 // YaRN's attention factor is (1 + 0.1 ln factor) / (1 + 0.1 mscaleAllDim ln factor)
}

// readRopes returns the rope of layers that see everything, and of those that slide.
func (c *Config) readRopes(s *settings, dims [2]int) [2]rope {
	rotaryDim := func(suffix string, dim, fallback int) int {
		n := s.size("rope.dimension_count"+suffix, fallback)
		s.refuse(n%2 != 0 || n > dim, "it cannot rotate %d dimensions of heads that have %d", n, dim)
		return n
	}
	r := rope{
		dim: dims[0], rotaryDim: rotaryDim("", dims[0], dims[0]), base: s.float("rope.freq_base", 1, 10000), freqFactors: true,
		factor:     cmp.Or(s.float("rope.scaling.factor", 0, s.float("rope.scale_linear", 0, 1)), 1),
		attnFactor: s.float("rope.scaling.attn_factor", 0, 1), original: s.size("rope.scaling.original_context_length", c.Context),
	}
	switch kind := s.fields.String(s.key("rope.scaling.type"), "linear"); kind {
	case "linear", "longrope":
	case "none":
		r.factor = 1
	case "yarn":
		r.yarn, r.betaFast, r.betaSlow = true, s.float("rope.scaling.yarn_beta_fast", 1e-3, 32), s.float("rope.scaling.yarn_beta_slow", 1e-3, 1)
		r.mscaleAllDim = s.float("rope.scaling.yarn_log_multiplier", 0, 0)
		r.truncate = s.fields.Bool(s.key("rope.scaling.yarn_truncate"), !c.smoothYaRN)
		s.refuse(cmp.Or(s.float("rope.scaling.yarn_ext_factor", 0, 1), 1) != 1, "%s is not supported", s.key("rope.scaling.yarn_ext_factor"))
		s.refuse(r.base == 1, "YaRN needs a RoPE base above 1")
	default:
		s.refuse(true, "RoPE scaling of type %.40q is not supported", kind)
	}
	s.refuse(s.float("rope.scale", 0, 1) != 1, "%s is not supported; convert the model again", s.key("rope.scale"))
	s.refuse(r.factor < 0.5, "its RoPE scaling factor is %g", r.factor)
	if c.learnedPositions {
		r.rotaryDim = 0
	}
	if c.swaPattern == 0 || c.ropeShared {
		s.refuse(dims[1] != dims[0], "its head size cannot vary by layer")
		s.refuse(c.ropeShared && (s.float("rope.freq_base_swa", 1, r.base) != r.base || rotaryDim("_swa", dims[1], r.rotaryDim) != r.rotaryDim),
			"its RoPE cannot vary by layer")
		return [2]rope{r, r}
	}
	// Sliding-window layers were never extended.
	base := 10000.0
	if c.noRopeGlobal {
		base = r.base
		s.refuse(r.factor != 1 || r.attnFactor != 1, "RoPE scaling is not supported, since only its sliding layers have RoPE")
	}
	return [2]rope{r, {
		dim: dims[1], rotaryDim: rotaryDim("_swa", dims[1], min(r.rotaryDim, dims[1])), base: s.float("rope.freq_base_swa", 1, base),
		factor: 1, attnFactor: 1,
	}}
}

// ropeTable returns a rope's [kernels.RopeTable].
func (l *loader) ropeTable(r *rope) kernels.Buffer {
	if l.tables[*r] != nil {
		return l.tables[*r]
	}
	var freqFactors []float32
	if r.freqFactors && l.has("rope_factors_long.weight") { // LongRoPE has a set for contexts that were not trained on
		short, long := l.freqFactors("rope_factors_short.weight", r), l.freqFactors("rope_factors_long.weight", r)
		freqFactors = short
		if l.limits.Context > r.original {
			freqFactors = long
		}
	} else if r.freqFactors && l.has("rope_freqs.weight") {
		freqFactors = l.freqFactors("rope_freqs.weight", r)
	}
	l.tables[*r] = l.byPosition(r.dim, func(positions int) []float32 {
		attnFactor := r.attnFactor
		if r.yarn && r.factor > 1 {
			attnFactor *= 1 + float64(0.1*exact.Log(r.factor))
			attnFactor /= 1 + float64(0.1*r.mscaleAllDim*exact.Log(r.factor))
		}
		return kernels.RopeTable(positions, r.frequencies(freqFactors), attnFactor)
	})
	return l.tables[*r]
}

func (l *loader) freqFactors(name string, r *rope) []float32 {
	t, ok := l.find(name, r.rotaryDim/2)
	if !ok || t.Data == nil { // only the file's head has been read
		return nil
	}
	freqFactors := t.Floats()
	if at := slices.IndexFunc(freqFactors, func(d float32) bool { return !(d >= 0.5 && d <= math.MaxFloat32) }); at >= 0 {
		l.misshapen = append(l.misshapen, fmt.Sprintf("%s holds the impossible factor %g", name, freqFactors[at]))
	}
	return freqFactors
}

// frequencies returns each pair's radians for a position.
func (r *rope) frequencies(freqFactors []float32) []float64 {
	frequencies, pairs := make([]float64, r.dim/2), float64(r.rotaryDim/2)
	for i := range r.rotaryDim / 2 {
		f := exact.Pow(r.base, -float64(i)/pairs)
		if freqFactors != nil {
			f /= float64(freqFactors[i])
		}
		frequencies[i] = f / r.factor
		if r.yarn {
			// pairThatMakes returns the number of the pair that makes the given turns within the original context.
			pairThatMakes := func(turns float64) float64 {
				return pairs * exact.Log(float64(r.original)/(turns*2*math.Pi)) / exact.Log(r.base)
			}
			low, high := pairThatMakes(r.betaFast), pairThatMakes(r.betaSlow)
			if r.truncate {
				low, high = math.Floor(low), math.Ceil(high)
			}
			low, high = max(0, low), min(float64(r.rotaryDim-1), high)
			blend := min(max((float64(i)-low)/max(high-low, 0.001), 0), 1)
			frequencies[i] = float64(frequencies[i]*blend) + float64(f*(1-blend))
		}
	}
	return frequencies
}

// interleave returns the dimension of a file's heads that belongs at place i of ours, where RoPE always turns neighbours.
// Queries and keys move alike, so their products stay the same.
func (r *rope) interleave(i int) int {
	head, d := i/r.dim*r.dim, i%r.dim
	if d >= r.rotaryDim {
		return i
	}
	return head + d/2 + d%2*r.rotaryDim/2
}
