// Hints that bring memory into the L2 cache before it is needed. They do nothing before Hopper.
#pragma once
#include "scalar.cuh"

// The whole warp asks for `count` elements. A last piece of under 16 bytes is left out.
template <typename T>
__device__ inline void prefetch(const T* first, int count) {
#if __CUDA_ARCH__ >= 900 && defined(__CUDACC__)
    const int bytes = count * int(sizeof(T)) & ~15;
    if (own_lane() == 0 && bytes > 0)
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"((unsigned long long)first & ~15ull), "r"(bytes));
#endif
}

// Asks for piece `number` of an array of `size` elements, if it has one.
template <typename T>
__device__ inline void prefetch_piece(const T* array, int size, int piece_size, unsigned number) {
    const long long first = 1ll * number * piece_size;
    if (first < size) prefetch(array + first, min(piece_size, size - int(first)));
}
