// The dense operands of an SpMM. columns.py is the Python side.
//
// LANES neighbouring threads share a row. In a pass each takes PACKS packs of PACK neighbouring
// columns, and a pack is one load. A further pass finds the matrix's row in the cache.
#pragma once
#include "update.cuh"

constexpr int COLUMNS_PER_THREAD = PACKS * PACK, COLUMNS_PER_PASS = LANES * COLUMNS_PER_THREAD;

template <typename T, int SIZE>
struct alignas(SIZE * sizeof(T)) Pack {
    T at[SIZE];
};

// A thread's columns of one row.
struct Part {
    Scalar at[COLUMNS_PER_THREAD];
};

struct Strides {
    long long row, column;  // In bytes.

    // With an unsigned stride of 32 bits, an address takes one instruction and not six.
    __device__ long long of_row(int number) const {
        return SHORT_STRIDES ? 1ull * unsigned(number) * unsigned(row) : number * row;
    }
};

struct Columns {
    int count;
    Strides x, y;
};

// A thread's columns of a pass. A negative row stands for padding, which reads as zeros.
class Pass {
    const Columns& columns;
    const int first;
    const char* const own_x;

    // From a thread's first column to its jth.
    __device__ static constexpr int step(int j) { return j / PACK * LANES * PACK + j % PACK; }

    __device__ bool has(int j) const { return WHOLE_PASSES || first + step(j) < columns.count; }
    __device__ long long x_column() const { return PACK > 1 ? sizeof(Scalar) : columns.x.column; }
    __device__ long long y_column() const { return Y_PACK > 1 ? sizeof(Scalar) : columns.y.column; }

    __device__ long long in_y(int row) const { return columns.y.of_row(row) + first * y_column(); }

    template <int SIZE>
    __device__ Part load(const char* own, long long stride, bool exists) const {
        Part part;
#pragma unroll
        for (int j = 0; j < COLUMNS_PER_THREAD; j += SIZE) {
            Pack<Scalar, SIZE> pack{};
            if (exists && has(j)) pack = *reinterpret_cast<const Pack<Scalar, SIZE>*>(own + step(j) * stride);
#pragma unroll
            for (int k = 0; k < SIZE; ++k) part.at[j + k] = pack.at[k];
        }
        return part;
    }

public:
    __device__ Pass(const Columns& columns, const Scalar* x, int start)
        : columns(columns), first(start + threadIdx.x % LANES * PACK),
          own_x(reinterpret_cast<const char*>(x) + first * x_column()) {}

    __device__ Part of_x(int row) const { return load<PACK>(own_x + columns.x.of_row(row), x_column(), row >= 0); }

    __device__ void expect(const Update& update, int row) const {
#ifdef __CUDACC_RTC__
        if (PREFETCH && HAS_TERMS) {
            const Scalar* all[] = {update.b, update.z, update.v};
#pragma unroll
            for (int k = 0; k < 3; ++k)
#pragma unroll
                for (int j = 0; j < COLUMNS_PER_THREAD; j += Y_PACK)
                    if (all[k] && row >= 0 && has(j))
                        asm volatile("prefetch.global.L2 [%0];" ::"l"((const char*)all[k] + in_y(row) + step(j) * y_column()));
        }
#endif
    }

    // Turns a row of A X into that of Y. The update's d has one element for each row.
    __device__ void finish(const Update& update, int row, Part& part) const {
        const auto of = [&](const Scalar* block) {
            return load<Y_PACK>(reinterpret_cast<const char*>(block) + in_y(row), y_column(), block && row >= 0);
        };
        if constexpr (HAS_TERMS) {
            const Scalar d = update.d && row >= 0 ? update.d[row] : Scalar{1};
            const Part b = of(update.b), z = of(update.z), v = of(update.v);
#pragma unroll
            for (int j = 0; j < COLUMNS_PER_THREAD; ++j) {
                const Scalar residual = update.b ? b.at[j] - scaled(update.sigma, part.at[j]) : Scalar{};
                part.at[j] = scaled(update.beta, z.at[j]) + scaled(update.gamma, v.at[j]) +
                             scaled(update.omega, d * residual) + scaled(update.alpha, part.at[j]);
            }
        } else {
#pragma unroll
            for (Scalar& sum : part.at) sum = scaled(update.alpha, sum);
        }
    }

    __device__ void store(const Update& update, int row, const Part& part) const {
        char* own = reinterpret_cast<char*>(update.y) + in_y(row);
#pragma unroll
        for (int j = 0; j < COLUMNS_PER_THREAD; j += Y_PACK) {
            Pack<Scalar, Y_PACK> pack;
#pragma unroll
            for (int k = 0; k < Y_PACK; ++k) pack.at[k] = part.at[j + k];
            if (row < 0 || !has(j)) continue;
#if defined(__CUDACC_RTC__)
            if constexpr (sizeof(pack) == 16) {
                if (STREAM) __stcs(reinterpret_cast<double2*>(own + step(j) * y_column()), reinterpret_cast<double2&>(pack));
                else *reinterpret_cast<int4*>(own + step(j) * y_column()) = reinterpret_cast<int4&>(pack);
            } else if constexpr (STREAM) __stcs(reinterpret_cast<double*>(own + step(j) * y_column()), reinterpret_cast<double&>(pack));
            else
#endif
            *reinterpret_cast<Pack<Scalar, Y_PACK>*>(own + step(j) * y_column()) = pack;
        }
    }
};
