package sampler_test

import (
	"errors"
	"fmt"
	"log"
	"math"

	"github.com/lockstep/lockstep/sampler"
)

// A seed gives the same tokens on every machine. Top-p 0.9 drops the last two of these five.
func Example() {
	config := sampler.Defaults()
	config.Seed = 42

	logits := []float32{2, 1.5, 1.2, 0, -3}
	s, err := sampler.New(config, len(logits), nil)
	if err != nil {
		log.Fatal(err)
	}
	var tokens []int32
	for range 10 {
		token, err := s.Sample(logits, nil)
		if err != nil {
			log.Fatal(err)
		}
		tokens = append(tokens, token)
	}
	fmt.Println(tokens)
	// Output: [0 0 1 1 2 0 1 0 0 0]
}

// A mask lets a grammar say which tokens may come next.
func ExampleSampler_Sample() {
	logits := []float32{5, 1, 3, 2}
	s, err := sampler.New(sampler.Config{}, len(logits), nil) // greedy
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(s.Sample(logits, []uint32{1<<1 | 1<<3}))

	_, err = s.Sample(logits, []uint32{0})
	fmt.Println(errors.Is(err, sampler.ErrNoneLeft))
	// Output:
	// 3 <nil>
	// true
}

func ExampleConfig_Validate() {
	fmt.Println(sampler.Config{Temperature: 0.7, TopP: 7}.Validate())
	// Output: top-p is 7; it must be from 0 to 1
}

// See what each stage leaves of four logits.
func ExampleExplain() {
	e, err := sampler.Explain(sampler.Config{Temperature: 1, TopK: 3, TopP: 0.8}, sampler.Input{Logits: []float32{1, 2, -3, 0.5}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(e.Ranked)
	for _, stage := range e.Stages {
		fmt.Printf("%s %.3f\n", stage.Name, stage.P)
	}
	// Output:
	// [1 0 3 2]
	// temperature [0.626 0.230 0.140 0.004]
	// top-k [0.629 0.231 0.140]
	// top-p [0.731 0.269]
	// min-p [0.731 0.269]
}

// noRepeatedPairs is a stage that bans any pair of tokens that has come before, as no_repeat_ngram_size=2 does in transformers.
type noRepeatedPairs struct{}

func (noRepeatedPairs) Process(logits []float32, _, generated []int32) {
	for i := 1; i < len(generated); i++ {
		if generated[i-1] == generated[len(generated)-1] {
			logits[generated[i]] = float32(math.Inf(-1))
		}
	}
}

// A program adds a stage of its own. The same Config works in a request to package engine, on any device.
func ExampleProcessor() {
	logits := []float32{3, 2, 1}
	s, err := sampler.New(sampler.Config{Processors: []sampler.Processor{noRepeatedPairs{}}}, len(logits), nil) // greedy
	if err != nil {
		log.Fatal(err)
	}
	tokens := make([]int32, 6)
	for i := range tokens {
		if tokens[i], err = s.Sample(logits, nil); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(tokens)
	// Output: [0 0 1 0 2 0]
}
