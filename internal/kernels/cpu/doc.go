// Package cpu is the back end for x86-64 processors: a pool of threads over generated AVX2 and AVX-512 assembly.
// It gives the same bits as package ref, at any thread count. docs/cpu.md explains the layouts and the kernels.
package cpu
