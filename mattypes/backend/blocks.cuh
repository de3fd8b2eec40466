// Blocks of BLOCK_ROWS x BLOCK_COLUMNS values, stored for coalesced loads.
//
// HEIGHT consecutive blocks form a line. A line holds the first value of each of its blocks, then
// the second of each, and so on, row-major. With 1 x 1 blocks this is a plain array.
#pragma once
#include "scalar.cuh"

constexpr int BLOCK_SIZE = BLOCK_ROWS * BLOCK_COLUMNS;

struct Block {
    Scalar at[BLOCK_ROWS][BLOCK_COLUMNS];
};

struct Factors {
    Scalar at[BLOCK_COLUMNS];
};

struct Sums {
    Scalar at[BLOCK_ROWS];
};

// Where a block's values are, and whether it is to be read transposed.
struct Place {
    int first;
    bool flipped;

    __device__ int of(int row, int column) const {
        return first + HEIGHT * (flipped ? column * BLOCK_COLUMNS + row : row * BLOCK_COLUMNS + column);
    }
};

__device__ inline Place place_of(int block, bool flipped = false) {
    return {(block & ~(HEIGHT - 1)) * BLOCK_SIZE + (block & (HEIGHT - 1)), flipped};
}

template <bool READ_AGAIN = false, typename Value>
__device__ inline Block load_block(const Value* __restrict__ values, Place place) {
    Block block;
#pragma unroll
    for (int r = 0; r < BLOCK_ROWS; ++r)
#pragma unroll
        for (int c = 0; c < BLOCK_COLUMNS; ++c)
            block.at[r][c] = READ_AGAIN ? values[place.of(r, c)] : load_once(values + place.of(r, c));
    return block;
}

// Padding holds the value 0 and gets the factor 0, so it never meets an infinite element of x.
__device__ inline Factors gather(const Scalar* __restrict__ x, int column, bool is_padding) {
    Factors factors;
#pragma unroll
    for (int c = 0; c < BLOCK_COLUMNS; ++c)
        factors.at[c] = is_padding ? Scalar{} : x[column * BLOCK_COLUMNS + c];
    return factors;
}

// With HOLES, blocks hold zeros that are not entries. Those change nothing while x is finite;
// otherwise `is_entry` tells them apart, so that they do not turn an infinity into NaN.
__device__ inline void add_block(Sums& sums, const Block& block, const Factors& factors, Place place,
                                 const bool* __restrict__ is_entry) {
    bool finite = true;
#pragma unroll
    for (int c = 0; c < BLOCK_COLUMNS; ++c) finite &= !HOLES || is_finite(factors.at[c]);
#pragma unroll
    for (int r = 0; r < BLOCK_ROWS; ++r)
#pragma unroll
        for (int c = 0; c < BLOCK_COLUMNS; ++c)
            if (finite || is_entry[place.of(r, c)])
                sums.at[r] = sums.at[r] + block.at[r][c] * factors.at[c];
}
