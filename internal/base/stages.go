package base

// Stages shows how, in package ref, a row of logits narrows to the tokens that may be drawn.
type Stages struct {
	Logits []float32 // by token, after bias, penalties and mask
	Ranked []int32   // the tokens above -Inf, best first
	All    Kept      // before any cut
	Cuts   []Kept    // after each, even if it is off; none if the best token wins at once
	Drawn  Kept      // in the draw
}

// Kept is a stretch of the ranking.
type Kept struct {
	Name    string // of the cut that left it
	First   int    // its first rank
	Weights []uint64
}
