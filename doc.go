// Package lockstep is the root of an LLM inference engine that gives the same bits on a CPU and a GPU. It holds no code.
//
// The program is cmd/generate, and package engine is the Go API. Its parts can be used alone, and each has an example:
//
//   - gguf and tensor read a model's file and its quantized weights;
//   - tokenizer and tokenizer/chat turn text and conversations into tokens;
//   - kvcache keeps the block tables and the prefix cache;
//   - kernels declares the operations, which kernels/ref, kernels/cpu and kernels/cuda run;
//   - transformer is the forward pass;
//   - grammar masks the logits, and sampler draws a token from them.
//
// docs/tour.md follows a token through them.
package lockstep
