// The kernel of spmm.py: an SpMM with an update, for block CSR with blocks of HEIGHT x WIDTH.
//
// A row's group of threads consists of teams of LANES, which take its blocks in turn.
#include "columns.cuh"
#include "row_group.cuh"

constexpr int THREADS = 256, BLOCK_SIZE = HEIGHT * WIDTH;
using Value = Storage<SINGLE>::Value;
using Values = Pack<Value, VALUE_PACK>;

// The sums over the teams, which the first team gets.
__device__ inline void add_teams(Part& part, int group_size) {
    for (int distance = min(group_size, WARP) / 2; distance >= LANES; distance /= 2)
#pragma unroll
        for (Scalar& sum : part.at) sum = sum + from_lane(sum, own_lane() ^ distance);
    if (group_size <= WARP) return;
    __shared__ Part of_warps[THREADS / WARP][LANES];
    __syncthreads();
    if (own_lane() < LANES) of_warps[threadIdx.x / WARP][own_lane()] = part;
    __syncthreads();
#pragma unroll 1
    for (int warp = 1; threadIdx.x < LANES && warp < THREADS / WARP; ++warp)
#pragma unroll
        for (int j = 0; j < COLUMNS_PER_THREAD; ++j) part.at[j] = part.at[j] + of_warps[warp][threadIdx.x].at[j];
}

__device__ inline void add_multiple(Part& sums, Scalar value, const Part& factors) {
#pragma unroll
    for (int j = 0; j < COLUMNS_PER_THREAD; ++j) sums.at[j] = sums.at[j] + value * factors.at[j];
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    csr_spmm(RowGroups groups, const int* __restrict__ offsets, const int* __restrict__ indices,
             const void* __restrict__ stored, Columns columns, const Scalar* __restrict__ x, Update update) {
    const auto values = static_cast<const Value*>(stored);
    const RowGroup group(groups, offsets);
    const int team = unsigned(group.lane) / LANES, teams = unsigned(group.size) / LANES;
    const int start = offsets[group.row], end = group.exists ? offsets[group.row + 1] : 0;
    const int row = group.exists && team == 0 ? group.row : -1;
#pragma unroll 1
    for (int first = 0; first < columns.count; first += COLUMNS_PER_PASS) {
        const Pass pass(columns, x, update, first);
        Part sums[HEIGHT]{};
#if SHUFFLED
        // Each lane loads one entry, a turn ahead, and hands it to the others of its team.
        int entry = start + group.lane, next_column = entry < end ? indices[entry] : -1;
        Value next_value = entry < end ? values[entry] : Value{};
#pragma unroll 1
        while (__ballot_sync(ALL_LANES, next_column >= 0)) {
            const int column = next_column, leader = own_lane() & -LANES;
            const Scalar value = SCALES_X ? pass.scale_of_x(column) * Scalar(next_value) : Scalar(next_value);
            entry += group.size;
            next_column = entry < end ? indices[entry] : -1;
            next_value = entry < end ? values[entry] : Value{};
#pragma unroll
            for (int done = 0; done < LANES; done += IN_FLIGHT) {
                if (done && !__ballot_sync(ALL_LANES, column >= 0 && own_lane() % LANES >= done)) break;
                Part factors[IN_FLIGHT];
#pragma unroll
                for (int e = 0; e < IN_FLIGHT; ++e) factors[e] = pass.of_unscaled_x(from_lane(column, leader + done + e));
#pragma unroll
                for (int e = 0; e < IN_FLIGHT; ++e) add_multiple(sums[0], from_lane(value, leader + done + e), factors[e]);
            }
        }
#else
        // The indices are loaded a turn ahead.
        int column[IN_FLIGHT];
        const auto load_columns = [&](int entry) {
#pragma unroll
            for (int e = 0; e < IN_FLIGHT; ++e) column[e] = entry + e * teams < end ? indices[entry + e * teams] : -1;
        };
        load_columns(start + team);
#pragma unroll 1
        for (int entry = start + team; entry < end; entry += IN_FLIGHT * teams) {
            Part factors[IN_FLIGHT][WIDTH];
#pragma unroll
            for (int e = 0; e < IN_FLIGHT; ++e)
#pragma unroll
                for (int c = 0; c < WIDTH; ++c) factors[e][c] = pass.of_x(column[e] * WIDTH + c);
            load_columns(entry + IN_FLIGHT * teams);
#pragma unroll
            for (int e = 0; e < IN_FLIGHT; ++e) {
                const auto block = reinterpret_cast<const Values*>(values + (entry + e * teams) * BLOCK_SIZE);
#pragma unroll
                for (int k = 0; k < BLOCK_SIZE; k += VALUE_PACK) {
                    Values pack{};
                    if (e == 0 || entry + e * teams < end) pack = block[k / VALUE_PACK];
#pragma unroll
                    for (int i = k; i < k + VALUE_PACK; ++i) add_multiple(sums[i / WIDTH], pack.at[i - k], factors[e][i % WIDTH]);
                }
            }
        }
#endif
#pragma unroll
        for (int r = 0; r < HEIGHT; ++r) add_teams(sums[r], group.size);
#pragma unroll
        for (int r = 0; r < HEIGHT; ++r) pass.finish(row * HEIGHT + r, sums[r]);
#pragma unroll
        for (int r = 0; r < HEIGHT; ++r) pass.store(row * HEIGHT + r, sums[r]);
    }
}
