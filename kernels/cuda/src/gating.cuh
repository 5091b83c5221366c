// How a GLU makes one value of its two products. Only experts have biases or a clamp, so in the kernels of a dense
// network these fields are constants, and cost nothing.
#pragma once

#include "common.cuh"
#include "exact.cuh"

struct Gating {
    const float *gate_bias = nullptr, *up_bias = nullptr; // [experts, hidden]; both or neither
    int clamped = 0;

    // Biases are those of one output.
    struct Biases {
        float gate, up;
    };

    DEVICE Gating of_expert(int expert, int hidden) const {
        return gate_bias ? Gating{gate_bias + expert * hidden, up_bias + expert * hidden, clamped} : *this;
    }

    DEVICE Biases biases(int output) const { return gate_bias ? Biases{gate_bias[output], up_bias[output]} : Biases{}; }

    // If clamped, apply is exact.ClampedSwiGLU.
    DEVICE float apply(exact::Activation f, float gate, float up, Biases added) const {
        constexpr float Alpha = 1.702, Limit = 7;
        if (gate_bias) gate += added.gate, up += added.up;
        if (!clamped) return exact::apply(f, gate) * up;
        gate = gate > Limit ? Limit : gate, up = up > Limit ? Limit : up < -Limit ? -Limit : up; // NaN passes
        return gate / (1 + exact::exp(-(Alpha * gate))) * (up + 1);
    }
};
