package exact

// geluLinear and geluCubic are the constants of [GELU]: -2*sqrt(2/pi), and 0.044715 times that.
const (
	geluLinear float32 = -1.5957691216057308
	geluCubic  float32 = -0.07135481627260025
)

// GELU is the usual approximation by tanh, written as a logistic function.
func GELU(x float32) float32 { return x / (1 + Exp(float32(x*FMA(x*x, geluCubic, geluLinear)))) }

// The constants of [ClampedSwiGLU].
const (
	SwiGLUAlpha = 1.702
	SwiGLULimit = 7
)

// ClampedSwiGLU is gpt-oss's gated linear unit. NaN passes through it.
func ClampedSwiGLU(gate, up float32) float32 {
	gate, up = min(gate, SwiGLULimit), max(min(up, SwiGLULimit), -SwiGLULimit)
	return gate / (1 + Exp(-float32(SwiGLUAlpha*gate))) * (up + 1)
}

// SoftCap returns limit * tanh(x / limit).
func SoftCap(x, limit float32) float32 { return 2*limit/(1+Exp(float32(x*(-2/limit)))) - limit }

// Softplus returns ln(1 + e^x). With t = e^-|x|, ln(1 + t) is 2*atanh(t / (2 + t)), whose series falls by 9 at each term.
func Softplus(x float32) float32 {
	positive, negative := x, -x
	if x < 0 {
		positive, negative = 0, x
	}
	t := Exp(negative)
	s, series := t/(2+t), float32(0)
	for n := float32(15); n > 0; n -= 2 {
		series = FMA(series, s*s, 2/n)
	}
	return FMA(series, s, positive)
}

// Decay returns exp(a * softplus(dt)), the share of its state that a Gated DeltaNet keeps.
func Decay(a, dt float32) float32 { return Exp(float32(a * Softplus(dt))) }
