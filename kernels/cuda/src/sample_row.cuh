// A row of logits as the sampler sees it: after bias, penalties and the mask.
#pragma once

#include "sample_block.cuh"

// Global is a pointer to device memory. Given a plain one, the compiler allows for shared memory too, at every access.
template <class T> struct Global {
    uint64_t address;

    DEVICE explicit operator bool() const { return address != 0; }
    DEVICE T* get() const {
        uint64_t opaque = address;
        asm("" : "+l"(opaque)); // nvcc 12.4 never finishes if it can trace an address back to shared memory
        return static_cast<T*>(__cvta_global_to_generic(opaque));
    }
    DEVICE T* operator->() const { return get(); }
    DEVICE T& operator[](uint32_t i) const { return get()[i]; }
};

// A warp reads a chunk of tokens at a time, and a block a run. A lane holds four adjacent tokens of each half of its chunk.
constexpr int Quad = 4, Held = 2 * Quad, Half = Quad * WarpSize, Chunk = 2 * Half, RunLen = Warps * Chunk;

// first_in returns this lane's first token of a chunk, and token_at its others.
DEVICE uint32_t first_in(uint32_t chunk) { return chunk * Chunk + lane_id() * Quad; }
DEVICE uint32_t token_at(uint32_t first, int i) { return first + i / Quad * Half + i % Quad; }

// copy_held moves a lane's values as two vectors, between places whose halves are the given distances apart.
template <class T> DEVICE void copy_held(T* to, int to_half, const T* from, int from_half) {
    struct alignas(16) Vector {
        T v[Quad];
    };
#pragma unroll
    for (int h = 0; h < 2; h++) *reinterpret_cast<Vector*>(to + h * to_half) = *reinterpret_cast<const Vector*>(from + h * from_half);
}
template <class T> DEVICE void load_held(T (&held)[Held], const T* first) { copy_held(held, Quad, first, Half); }
template <class T> DEVICE void store_held(T* first, const T (&held)[Held]) { copy_held(first, Half, held, Quad); }

// Penalties holds penalty.Entry for a chunk of tokens. Zeros leave a logit as it is.
struct Penalties {
    float bias[Chunk];
    int32_t count[Chunk]; // how often each was generated
    int32_t last[Chunk];  // the length of the sequence just after each last appeared; 0 if it never has
};

// A Sequence is a slot's settings, as in kernels.Sampling, and its history. It stays on the device.
struct alignas(16) Sequence {
    uint64_t seed, top_p, min_p;
    uint32_t sample, top_k;
    float inv_temp, cut_inv_temp; // for the draw, and for top-p and min-p; inv_temp is 0 for greedy
    float repeat, frequency, presence;
    int32_t repeat_last_n, penalized;
    int32_t length, generated;

    DEVICE bool greedy() const { return inv_temp == 0; }
    DEVICE bool has_top_p() const { return top_p >> 32 == 0; }
    DEVICE bool cuts() const { return top_k > 0 || has_top_p() || min_p > 0; }

    DEVICE float adjust(float z, float bias, int32_t count, int32_t last) const {
        z += bias;
        const bool recent = last > max(length - repeat_last_n, 0);
        z = recent && z > 0 ? z / repeat : z * (recent ? repeat : 1);
        return z - (count > 0 ? __fmaf_rn(count, frequency, presence) : 0);
    }

    // random_bits is exact.Random: Philox4x32-10.
    DEVICE uint64_t random_bits() const {
        uint4 c = {uint32_t(generated), sample, 0, 0};
        uint2 key = {uint32_t(seed), uint32_t(seed >> 32)};
#pragma unroll
        for (int round = 0; round < 10; round++) {
            const uint64_t x = uint64_t(0xd2511f53) * c.x, z = uint64_t(0xcd9e8d57) * c.z;
            c = {uint32_t(z >> 32) ^ c.y ^ key.x, uint32_t(z), uint32_t(x >> 32) ^ c.w ^ key.y, uint32_t(x)};
            key = {key.x + 0x9e3779b9, key.y + 0xbb67ae85};
        }
        return uint64_t(c.y) << 32 | c.x;
    }
};

// Repeats lists what DRY takes from a few logits, in order of token. The host finds them.
struct Repeats {
    struct alignas(8) Repeat { // penalty.Repeat
        uint32_t token;
        float penalty;
    };
    Global<const Repeat> list;
    uint32_t count;

    // subtract takes a lane's part of a chunk.
    DEVICE void subtract(Eight& z, uint32_t first) const {
        const uint32_t chunk = first / Chunk;
        uint32_t i = 0;
#pragma unroll 1
        for (uint32_t end = count; end - i > 1;) { // bisect for the chunk's first, or the one before that
            const uint32_t middle = (i + end) / 2;
            if (list[middle].token / Chunk < chunk) {
                i = middle;
            } else {
                end = middle;
            }
        }
#pragma unroll 1
        for (; i < count; i++) {
            const Repeat r = list[i];
            if (r.token / Chunk > chunk) break;
#pragma unroll
            for (int j = 0; j < Held; j++) z.v[j] -= token_at(first, j) == r.token ? r.penalty : 0;
        }
    }
};

struct Row {
    Global<const float> logits;  // [vocab]
    Global<const uint8_t> mask;  // a bit for each token that is allowed; null allows all
    Global<uint8_t> has_penalty; // a bit for each token whose penalties are not zeros; null if none ever will be
    Global<Penalties> penalties; // [chunks]
    uint32_t vocab;
    const Sequence& sequence;
    const Repeats* repeats; // always null in sample.cu, where they then cost nothing

    DEVICE uint32_t chunks() const { return ceil_div(vocab, Chunk); }
    DEVICE uint32_t runs() const { return ceil_div(vocab, RunLen); }

    // at returns one logit, but for DRY. That is near enough for a splitter.
    DEVICE float at(uint32_t token) const {
        float z = logits[token];
        if (penalties) {
            const Penalties& p = penalties[token / Chunk];
            z = sequence.adjust(z, p.bias[token % Chunk], p.count[token % Chunk], p.last[token % Chunk]);
        }
        return !mask || mask[token / 8] >> token % 8 & 1 ? z : -INFINITY;
    }

    // for_each calls visit(first, logits) in a warp, for chunk_at(i), chunk_at(i + step) and so on, below end.
    // The next chunk is on its way meanwhile.
    template <class At, class Visit> DEVICE void for_each(uint32_t i, uint32_t end, uint32_t step, At chunk_at, Visit visit) const {
        if (i >= end) return;
        Raw next = fetch(first_in(chunk_at(i)));
#pragma unroll 1
        do {
            const Raw raw = next;
            i += step;
            if (i < end) next = fetch(first_in(chunk_at(i)));
            Eight z = adjust(raw);
            if (repeats && repeats->count > 0) repeats->subtract(z, raw.first);
            visit(raw.first, z);
        } while (i < end);
    }

    // for_listed shares out a list of chunks among the warps.
    template <class Visit> DEVICE void for_listed(const uint16_t* chunks, uint32_t n, Visit visit) const {
        for_each(warp_id(), n, Warps, [&](uint32_t i) { return chunks[i]; }, visit);
    }

    // for_part shares out one of several parts of the row, to which the chunks are dealt in turn.
    template <class Visit> DEVICE void for_part(uint32_t part, uint32_t parts, Visit visit) const {
        for_each(warp_id() * parts + part, chunks(), Warps * parts, [](uint32_t i) { return i; }, visit);
    }

    // remember adds a token to the sequence at home. One thread calls it, once no block will read the penalties again.
    DEVICE void remember(Global<Sequence> home, uint32_t token) const {
        home->length = sequence.length + 1;
        home->generated = sequence.generated + 1;
        if (!sequence.penalized) return;
        // The atomics race with nothing. They spare the thread a wait for the old values.
        atomicOr(reinterpret_cast<uint32_t*>(has_penalty.get()) + token / 32, 1u << token % 32);
        atomicAdd(&penalties[token / Chunk].count[token % Chunk], 1);
        penalties[token / Chunk].last[token % Chunk] = sequence.length + 1;
    }

private:
    struct Raw {
        Eight z;
        uint32_t first;
        uint32_t allowed[2], penalized[2]; // the bytes that hold each quad's bits
    };

    DEVICE Raw fetch(uint32_t first) const {
        Raw raw = {{}, first, {0xff, 0xff}, {}};
        if (token_at(first, Held - 1) < vocab && vocab % Quad == 0) { // so every row is aligned
            load_held(raw.z.v, &logits[first]);
        } else {
#pragma unroll
            for (int i = 0; i < Held; i++) raw.z.v[i] = token_at(first, i) < vocab ? (&logits[first])[token_at(0, i)] : -INFINITY;
        }
        if (!mask && !has_penalty) return raw;
#pragma unroll
        for (int q = 0; q < 2; q++) {
            const uint32_t token = token_at(first, q * Quad);
            if (mask && token < vocab) raw.allowed[q] = mask[token / 8];
            if (has_penalty && token < vocab) raw.penalized[q] = has_penalty[token / 8];
        }
        return raw;
    }

    DEVICE Eight adjust(Raw raw) const {
        if (!mask && !has_penalty) return raw.z;
        const auto bits = [&](const uint32_t (&bytes)[2]) { return (bytes[0] | bytes[1] << 8) >> raw.first % 8 & 0x0f0f; };
        const auto has = [](uint32_t bits, int i) { return bits >> (i / Quad * 8 + i % Quad) & 1; };
        const uint32_t allowed = bits(raw.allowed), penalized = bits(raw.penalized);
        if (penalized) {
            const Penalties& p = penalties[raw.first / Chunk];
            float bias[Held];
            int32_t count[Held], last[Held];
            load_held(bias, p.bias + raw.first % Chunk);
            load_held(count, p.count + raw.first % Chunk);
            load_held(last, p.last + raw.first % Chunk);
#pragma unroll
            for (int i = 0; i < Held; i++) raw.z.v[i] = sequence.adjust(raw.z.v[i], bias[i], count[i], last[i]);
        }
        if (allowed != 0x0f0f) {
#pragma unroll
            for (int i = 0; i < Held; i++) raw.z.v[i] = has(allowed, i) ? raw.z.v[i] : -INFINITY;
        }
        return raw.z;
    }
};
