// The scalar type of a matrix, and the arithmetic that every type's kernels share.
#pragma once

struct alignas(16) Complex {
    double re, im;
};

using Scalar = SCALAR;

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;

__device__ inline Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }

__device__ inline Complex operator*(Complex a, Complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

__device__ inline float scaled(double factor, float a) { return float(factor) * a; }
__device__ inline double scaled(double factor, double a) { return factor * a; }
__device__ inline Complex scaled(double factor, Complex a) { return {factor * a.re, factor * a.im}; }

// Loads what a product reads only once, so that it is the first to leave the cache and x stays.
template <typename T>
__device__ inline T load_once(const T* address) {
    return __ldcs(address);
}

__device__ inline Complex load_once(const Complex* address) {
    const double2 pair = __ldcs(reinterpret_cast<const double2*>(address));
    return {pair.x, pair.y};
}

template <typename T>
__device__ inline T from_higher_lane(T value, int distance) {
    return __shfl_down_sync(ALL_LANES, value, distance);
}

__device__ inline Complex from_higher_lane(Complex value, int distance) {
    return {from_higher_lane(value.re, distance), from_higher_lane(value.im, distance)};
}

// The sum over a whole warp, in a fixed order, held by lane 0.
template <typename T>
__device__ inline T warp_sum(T value) {
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        value = value + from_higher_lane(value, distance);
    return value;
}

// y[row] = alpha sum + beta z[row]. With beta 0, z is not read: it may hold NaN.
__device__ inline void store_row(int row, double alpha, Scalar sum, double beta, const Scalar* z,
                                 Scalar* y) {
    Scalar result = scaled(alpha, sum);
    if (beta != 0) result = result + scaled(beta, z[row]);
    y[row] = result;
}
