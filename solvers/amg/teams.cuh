// A team of threads, a power of two up to a warp, that shares one row.
#pragma once
#include "wide.cuh"

struct Team {
    int size, member, row;
    bool exists;

    __device__ Team(int size, int count) : size(size), member(threadIdx.x % size) {
        const long long number = (1ll * blockIdx.x * blockDim.x + threadIdx.x) / size;
        exists = number < count;
        row = exists ? number : 0;
    }

    __device__ bool leads() const { return exists && member == 0; }

    // `combine` of all the members' values, in every member.
    template <typename T, typename Combine>
    __device__ T fold(T value, Combine combine) const {
        for (int distance = size / 2; distance > 0; distance /= 2)
            value = combine(value, from_lane(value, own_lane() ^ distance));
        return value;
    }

    template <typename T>
    __device__ T sum(T value) const {
        return fold(value, [](T a, T b) { return a + b; });
    }

    template <typename T>
    __device__ T largest(T value) const {
        return fold(value, [](T a, T b) { return a > b ? a : b; });
    }
};
