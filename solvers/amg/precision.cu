// The kernel of precision.py, with a thread for each value.
#include "wide.cuh"

extern "C" __global__ void store_values(int size, double factor, const Scalar* __restrict__ values,
                                        Scalar* __restrict__ out, float* __restrict__ single) {
    const int i = own_element();
    if (i >= size) return;
    const Scalar value = scaled(factor, values[i]);
    if (out)
        out[i] = value;
    else
        single[i] = real_part(widen(value));
}
