// The kernel of block_csr.py, with a thread for each value of the result.
#include "scalar.cuh"

extern "C" __global__ void gather_transposed(int size, int height, int width, int conjugates,
                                             const int* __restrict__ order, const Scalar* __restrict__ values,
                                             Scalar* __restrict__ out) {
    const int i = own_element();
    if (i >= size) return;
    const int block = i / (height * width), place = i % (height * width);
    const Scalar value = values[(order[block] * height + place % height) * width + place / height];
    out[i] = conjugates ? conjugate(value) : value;
}
