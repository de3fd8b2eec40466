// The kernel of spmm.py: an SpMM with an update, for block CSR with blocks of HEIGHT x WIDTH.
//
// A row's group of threads consists of teams of `columns.lanes`, which take its blocks in turn.
#include "columns.cuh"
#include "row_group.cuh"

constexpr int THREADS = 256, IN_FLIGHT = HEIGHT * WIDTH > 1 ? 1 : COLUMNS_PER_THREAD > 2 ? 2 : 4;

// The sum over the teams, which the first team gets.
__device__ inline Scalar over_teams(Scalar sum, int group_size, int lanes) {
    for (int distance = min(group_size, WARP) / 2; distance >= lanes; distance /= 2)
        sum = sum + from_lane(sum, own_lane() ^ distance);
    if (group_size <= WARP) return sum;
    __shared__ Scalar of_threads[THREADS];
    __syncthreads();
    of_threads[threadIdx.x] = sum;
    __syncthreads();
    for (int other = threadIdx.x + WARP; threadIdx.x < lanes && other < THREADS; other += WARP)
        sum = sum + of_threads[other];
    return sum;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    csr_spmm(RowGroups groups, const int* __restrict__ offsets, const int* __restrict__ indices,
             const void* __restrict__ stored, Columns columns, const Scalar* __restrict__ x, Update update) {
    const auto values = static_cast<const Storage<SINGLE>::Value*>(stored);
    const RowGroup group(groups, offsets);
    const int shift = __ffs(columns.lanes) - 1, team = group.lane >> shift, teams = group.size >> shift;
    const int start = offsets[group.row], end = group.exists ? offsets[group.row + 1] : 0;
    for (int pass = 0; pass < columns.count; pass += columns.per_pass()) {
        const int first = pass + (group.lane & (columns.lanes - 1));
        Scalar sums[HEIGHT][COLUMNS_PER_THREAD]{};
#pragma unroll IN_FLIGHT
        for (int entry = start + team; entry < end; entry += teams) {
            const Scalar* x_rows = x + indices[entry] * WIDTH * columns.x_row;
#pragma unroll
            for (int c = 0; c < WIDTH; ++c) {
                Scalar factors[COLUMNS_PER_THREAD];
#pragma unroll
                for (int k = 0; k < COLUMNS_PER_THREAD; ++k)
                    factors[k] = x_rows[c * columns.x_row + columns.in_x(first, k)];
#pragma unroll
                for (int r = 0; r < HEIGHT; ++r) {
                    const Scalar value = values[(entry * HEIGHT + r) * WIDTH + c];
#pragma unroll
                    for (int k = 0; k < COLUMNS_PER_THREAD; ++k) sums[r][k] = sums[r][k] + value * factors[k];
                }
            }
        }
#pragma unroll
        for (int r = 0; r < HEIGHT; ++r)
#pragma unroll
            for (int k = 0; k < COLUMNS_PER_THREAD; ++k) {
                const Scalar sum = over_teams(sums[r][k], group.size, columns.lanes);
                if (group.exists && team == 0) columns.store(update, group.row * HEIGHT + r, first, k, sum);
            }
    }
}
