// The kernels of polynomial.py.
#include "update.cuh"

constexpr int ELEMENTS_PER_THREAD = 4;

extern "C" __global__ void relax(int size, Update update) {
    if (own_element() < size) update.store(own_element(), Scalar{});
}

// All loads come before the first store, as y may be z or v.
extern "C" __global__ void relax_rows(int size, int width, Update update) {
    const unsigned first = blockIdx.x * blockDim.x * ELEMENTS_PER_THREAD + threadIdx.x;
    Scalar results[ELEMENTS_PER_THREAD];
#pragma unroll
    for (int k = 0; k < ELEMENTS_PER_THREAD; ++k) {
        const unsigned i = min(first + k * blockDim.x, size - 1u);
        const Scalar z = update.z ? update.z[i] : Scalar{}, v = update.v ? update.v[i] : Scalar{};
        const Scalar term = scaled(update.omega, update.d[i / width] * update.b[i]);
        results[k] = scaled(update.beta, z) + scaled(update.gamma, v) + term;
    }
#pragma unroll
    for (int k = 0; k < ELEMENTS_PER_THREAD; ++k)
        if (first + k * blockDim.x < size) update.y[first + k * blockDim.x] = results[k];
}
