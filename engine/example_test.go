package engine_test

import (
	"context"
	"fmt"
	"log"
	"slices"

	"github.com/lockstep/lockstep/engine"
)

// Load a model, stream a completion, and stop early by cancelling the context or returning an error.
func Example() {
	e, err := engine.Open(engine.Demo, engine.Options{}) // or the path of a GGUF file
	if err != nil {
		log.Fatal(err)
	}
	defer e.Close()

	prompt, err := e.Encode("ROMEO.") // EncodeChat is for models that follow instructions
	if err != nil {
		log.Fatal(err)
	}
	request := engine.Request{Prompt: prompt, Sampling: e.Defaults(), MaxTokens: 20, IgnoreEOS: true}
	streamed := ""
	result, err := e.Generate(context.Background(), request, func(t engine.Token) error {
		streamed += t.Text
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(result.Tokens), result.Finish, streamed == result.Text)
	// Output: 20 length true
}

// With Invariant, the plain reference and the vector kernels draw the very same tokens.
func ExampleOptions_invariant() {
	tokens := func(device string) []int32 {
		e, err := engine.Open(engine.Demo, engine.Options{Device: device, Invariant: true})
		if err != nil {
			log.Fatal(err)
		}
		defer e.Close()
		prompt, err := e.Encode("")
		if err != nil {
			log.Fatal(err)
		}
		result, err := e.Generate(context.Background(), engine.Request{Prompt: prompt, Sampling: e.Defaults(), MaxTokens: 12}, nil)
		if err != nil {
			log.Fatal(err)
		}
		return result.Tokens
	}
	fmt.Println(slices.Equal(tokens("ref"), tokens("auto")))
	// Output: true
}
