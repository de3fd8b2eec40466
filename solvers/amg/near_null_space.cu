// The kernel of near_null_space.py, with a thread for each value.
#include "wide.cuh"

extern "C" __global__ void write_modes(int size, int side, int count, const double* __restrict__ points,
                                       Scalar* __restrict__ modes) {
    const int i = own_element(), vector = i % count, unknown = i / count % side, first = i / count - unknown;
    if (i >= size) return;
    double value = vector == unknown;
    for (int a = 0, k = side; a < side; ++a)
        for (int b = a + 1; b < side; ++b, ++k)
            if (k == vector) value = unknown == a ? -points[first + b] : unknown == b ? points[first + a] : 0;
    modes[i] = Scalar(Wide{value});
}
