// Vectors that lie one after another, each padded with zeros to whole tiles.
#pragma once
#include "frame.cuh"

constexpr int TILE = 256;

__device__ inline long long stride_of(const Frame& frame) {
    return (frame.size + TILE - 1ll) / TILE * TILE;
}

// Element i of the sum of the first `count` vectors, each times its part.
__device__ inline Scalar combination(const Frame& frame, const Scalar* basis, int count,
                                     const Wide* parts, int i) {
    const long long stride = stride_of(frame);
    Scalar sum{};
#pragma unroll 4
    for (int k = 0; k < count; ++k) sum = sum + Scalar(parts[k]) * basis[k * stride + i];
    return sum;
}
