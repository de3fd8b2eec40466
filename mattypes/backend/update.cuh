// What a fused SpMV does with a row of A x. update.py is the Python side.
#pragma once
#include "scalar.cuh"

// y = alpha A x + omega d (b - sigma A x) + beta z + gamma v. A null d is 1, and another null vector 0.
struct Update {
    Scalar* y;
    double alpha, omega, sigma, beta, gamma;
    const Scalar *d, *b, *z, *v;

    template <typename Index>
    __device__ void store(Index row, Scalar product) const {
        const Scalar d_i = d ? d[row] : Scalar{1}, b_i = b ? b[row] : Scalar{};
        const Scalar z_i = z ? z[row] : Scalar{}, v_i = v ? v[row] : Scalar{};
        Scalar result = scaled(beta, z_i) + scaled(gamma, v_i);
        if (b) result = result + scaled(omega, d_i * (b_i - scaled(sigma, product)));
        y[row] = result + scaled(alpha, product);
    }
};

// The type of a matrix's stored values. Only a float64 matrix may have float32 ones.
template <bool IS_SINGLE, typename Full = Scalar>
struct Storage {
    using Value = Full;
};

template <>
struct Storage<true, double> {
    using Value = float;
};
