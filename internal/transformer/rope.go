package transformer

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/exact"
)

// A rope says how far each pair of a head's dimensions turns for each position.
type rope struct {
	dim, turning int // dimensions in a head, and the first of them that turn
	base         float64
	divisors     bool // the file's tensors may divide each pair's frequency

	stretch          float64 // positions are divided by this, or with YaRN only those of the slow pairs
	magnitude        float64
	original         int // the context before it was stretched
	yarn             bool
	fastest, slowest float64 // turns within the original context, between which YaRN blends
}

// readRopes returns the rope of layers that see everything, and of those that slide.
func (c *Config) readRopes(s *settings, dims [2]int) [2]rope {
	turning := func(suffix string, dim, fallback int) int {
		n := s.size("rope.dimension_count"+suffix, fallback)
		s.refuse(n%2 != 0 || n > dim, "it cannot rotate %d dimensions of heads that have %d", n, dim)
		return n
	}
	r := rope{
		dim: dims[0], turning: turning("", dims[0], dims[0]), base: s.float("rope.freq_base", 1, 10000), divisors: true,
		stretch:   cmp.Or(s.float("rope.scaling.factor", 0, s.float("rope.scale_linear", 0, 1)), 1),
		magnitude: s.float("rope.scaling.attn_factor", 0, 1), original: s.size("rope.scaling.original_context_length", c.Context),
	}
	switch kind := s.fields.String(s.key("rope.scaling.type"), "linear"); kind {
	case "linear", "longrope":
	case "none":
		r.stretch = 1
	case "yarn":
		r.yarn, r.fastest, r.slowest = true, s.float("rope.scaling.yarn_beta_fast", 1e-3, 32), s.float("rope.scaling.yarn_beta_slow", 1e-3, 1)
		s.refuse(r.base == 1, "YaRN needs a RoPE base above 1")
	default:
		s.refuse(true, "RoPE scaling of type %.40q is not supported", kind)
	}
	s.refuse(s.float("rope.scale", 0, 1) != 1, "%s is not supported; convert the model again", s.key("rope.scale"))
	s.refuse(r.stretch < 0.5, "its RoPE scaling factor is %g", r.stretch)
	if c.classic {
		r.turning = 0
	}
	if c.globalPeriod == 0 {
		s.refuse(dims[1] != dims[0], "its head size cannot vary by layer")
		return [2]rope{r, r}
	}
	// Layers that see only what is near were never stretched.
	return [2]rope{r, {
		dim: dims[1], turning: turning("_swa", dims[1], min(r.turning, dims[1])), base: s.float("rope.freq_base_swa", 1, 10000),
		stretch: 1, magnitude: 1,
	}}
}

// table returns a rope's [kernels.Attention.Rope].
func (l *loader) table(r *rope) kernels.Buffer {
	if l.tables[*r] != nil {
		return l.tables[*r]
	}
	var divisors []float32
	if r.divisors && l.has("rope_factors_long.weight") { // LongRoPE has a set for contexts that were not trained on
		short, long := l.divisors("rope_factors_short.weight", r), l.divisors("rope_factors_long.weight", r)
		if divisors = short; l.limits.Context > r.original {
			divisors = long
		}
	} else if r.divisors && l.has("rope_freqs.weight") {
		divisors = l.divisors("rope_freqs.weight", r)
	}
	l.tables[*r] = l.constant(l.limits.Context, r.dim, func() []float32 {
		magnitude := r.magnitude
		if r.yarn && r.stretch > 1 {
			magnitude *= 1 + float64(0.1*exact.Log(r.stretch))
		}
		return kernels.RopeTable(l.limits.Context, r.frequencies(divisors), magnitude)
	})
	return l.tables[*r]
}

func (l *loader) divisors(name string, r *rope) []float32 {
	t, ok := l.find(name, r.turning/2)
	if !ok {
		return nil
	}
	divisors := t.Floats()
	if at := slices.IndexFunc(divisors, func(d float32) bool { return !(d >= 0.5 && d <= math.MaxFloat32) }); at >= 0 {
		l.misshapen = append(l.misshapen, fmt.Sprintf("%s holds the impossible factor %g", name, divisors[at]))
	}
	return divisors
}

// frequencies returns each pair's radians for a position.
func (r *rope) frequencies(divisors []float32) []float64 {
	frequencies, pairs := make([]float64, r.dim/2), float64(r.turning/2)
	for i := range r.turning / 2 {
		f := exact.Pow(r.base, -float64(i)/pairs)
		if divisors != nil {
			f /= float64(divisors[i])
		}
		frequencies[i] = f / r.stretch
		if r.yarn {
			// pairThatMakes returns the number of the pair that makes so many turns within the original context.
			pairThatMakes := func(turns float64) float64 {
				return pairs * exact.Log(float64(r.original)/(turns*2*math.Pi)) / exact.Log(r.base)
			}
			low, high := max(0, math.Floor(pairThatMakes(r.fastest))), min(float64(r.turning-1), math.Ceil(pairThatMakes(r.slowest)))
			blend := min(max((float64(i)-low)/max(high-low, 0.001), 0), 1)
			frequencies[i] = float64(frequencies[i]*blend) + float64(f*(1-blend))
		}
	}
	return frequencies
}

// pairUp returns the dimension of a file's heads that belongs at place i of ours, where RoPE always turns neighbours.
// Queries and keys move alike, so their products stay the same.
func (r *rope) pairUp(i int) int {
	head, d := i/r.dim*r.dim, i%r.dim
	if d >= r.turning {
		return i
	}
	return head + d/2 + d%2*r.turning/2
}
