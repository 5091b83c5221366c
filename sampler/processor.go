package sampler

import "slices"

// A Processor is a logits processor: a stage of a program's own, which runs on the host whatever the device. It follows bias,
// penalties and the mask, and comes before the temperature and the cuts.
//
// It must depend on nothing but its arguments. Speculative decoding calls it for tokens that may never be drawn, and for a draft
// model's logits, and the rows of a batch may call it at the same time. If it keeps to that, a seed gives the same tokens with and
// without speculation. An engine's other requests wait for it, and on a GPU so do two copies of the row.
type Processor interface {
	// Process changes a row of logits in place, given the tokens before it, which it must not change. -Inf drops a token. A token
	// that the mask forbids is -Inf already, and stays forbidden. The slices are valid only until it returns.
	Process(logits []float32, prompt, generated []int32)
}

// chain returns one function for all the processors, and nil for none.
func chain(processors []Processor) func(logits []float32, prompt, generated []int32) {
	if len(processors) == 0 {
		return nil
	}
	processors = slices.Clone(processors)
	return func(logits []float32, prompt, generated []int32) {
		for _, p := range processors {
			p.Process(slices.Clip(logits), slices.Clip(prompt), slices.Clip(generated))
		}
	}
}
