// Package lockstep is the root of an LLM inference engine that gives the same bits on a CPU and a GPU. It holds no code.
//
// The program is cmd/generate. Package engine is the Go API, and packages sampler and grammar can be used alone.
// docs/internals.md is a guide to the rest.
package lockstep
