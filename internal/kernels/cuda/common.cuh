// What every kernel shares.
#pragma once

#include <stdint.h>

// KERNEL(threads) declares a kernel that the host finds by its plain name. Each takes one struct, which the Go file
// of the same name mirrors field for field.
#define KERNEL(...) extern "C" __global__ void __launch_bounds__(__VA_ARGS__)
#define DEVICE __device__ __forceinline__

constexpr int WarpSize = 32;
constexpr unsigned AllLanes = 0xffffffff;

__host__ __device__ constexpr int ceil_div(int n, int d) { return unsigned(n + d - 1) / d; }
