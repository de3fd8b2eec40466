// The dense operands of an SpMM. columns.py is the Python side.
//
// LANES neighbouring threads share a row. In a pass each takes PACKS packs of PACK neighbouring
// columns, and a pack is one load. A further pass finds the matrix's row in the cache.
#pragma once
#include "update.cuh"
#include "wide.cuh"

constexpr int COLUMNS_PER_THREAD = PACKS * PACK, COLUMNS_PER_PASS = LANES * COLUMNS_PER_THREAD;
constexpr int RESIDENT_BLOCKS = __CUDA_ARCH__ == 750 && WANTED_BLOCKS > 4 ? 4 : WANTED_BLOCKS;

template <typename T, int SIZE>
struct alignas(SIZE * sizeof(T)) Pack {
    T at[SIZE];
};

// A thread's columns of one row.
struct Part {
    Scalar at[COLUMNS_PER_THREAD];
};

// A thread's terms of the inner products of its columns.
struct Terms {
    Wide at[COLUMNS_PER_THREAD];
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
    const Update& update;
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

    __device__ Part of(const Scalar* block, int row) const {
        return load<Y_PACK>(reinterpret_cast<const char*>(block) + in_y(row), y_column(), block && row >= 0);
    }

public:
    __device__ Pass(const Columns& columns, const Scalar* x, const Update& update, int start)
        : columns(columns), update(update), first(start + threadIdx.x % LANES * PACK),
          own_x(reinterpret_cast<const char*>(x) + first * x_column()) {}

    // What a row of X is multiplied by. A kernel may put that in the matrix's values.
    __device__ Scalar scale_of_x(int row) const { return SCALES_X && row >= 0 ? update.d[row] : Scalar{1}; }

    __device__ Part of_unscaled_x(int row) const {
        return load<PACK>(own_x + columns.x.of_row(row), x_column(), row >= 0);
    }

    __device__ Part of_x(int row) const {
        Part part = of_unscaled_x(row);
#pragma unroll
        for (int j = 0; SCALES_X && j < COLUMNS_PER_THREAD; ++j) part.at[j] = scale_of_x(row) * part.at[j];
        return part;
    }

    // Turns a row of A X into that of Y, and adds its share of a `SummingUpdate` to any `terms`.
    // The update's d has one element for each row.
    __device__ void finish(int row, Part& part, Terms* terms = nullptr) const {
        const Part b = HAS_ADDENDS ? of(update.b, row) : terms ? of_unscaled_x(row) : Part{};
        if constexpr (HAS_ADDENDS) {
            const Scalar d = update.d && row >= 0 ? update.d[row] : Scalar{1};
            const Part z = of(update.z, row), v = of(update.v, row);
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
#pragma unroll
        for (int j = 0; terms && j < COLUMNS_PER_THREAD; ++j) terms->at[j] = terms->at[j] + inner(part.at[j], b.at[j]);
    }

    __device__ void store(int row, const Part& part) const {
        char* own = reinterpret_cast<char*>(update.y) + in_y(row);
#pragma unroll
        for (int j = 0; j < COLUMNS_PER_THREAD; j += Y_PACK) {
            if (row < 0 || !has(j)) continue;
            if constexpr (Y_PACK > 1) {
                union {
                    Pack<Scalar, Y_PACK> pack;
                    int4 bits;  // The compiler would split the store of a `Pack`.
                } both;
#pragma unroll
                for (int k = 0; k < Y_PACK; ++k) both.pack.at[k] = part.at[j + k];
                *reinterpret_cast<int4*>(own + step(j) * y_column()) = both.bits;
            } else {
                *reinterpret_cast<Scalar*>(own + step(j) * y_column()) = part.at[j];
            }
        }
    }

    // Each warp fills one row of `of_warps`. All its threads must call this.
    __device__ void store(const Terms& terms, Wide* of_warps) const {
#pragma unroll
        for (int j = 0; j < COLUMNS_PER_THREAD; ++j) {
            Wide sum = terms.at[j];
#pragma unroll
            for (int distance = WARP / 2; distance >= LANES; distance /= 2)
                sum = sum + from_lane(sum, own_lane() ^ distance);
            if (own_lane() < LANES && has(j)) of_warps[warp_number() * columns.count + first + step(j)] = sum;
        }
    }
};
