// The twin of smoothing.py's kernel.
#include "teams.cuh"

extern "C" __global__ void form_sweep(int size, int team_size, int side, int first_node,
                                      const int* __restrict__ offsets, const int* __restrict__ columns,
                                      const Scalar* __restrict__ values, const Scalar* __restrict__ factors,
                                      const int* __restrict__ places, const Scalar* __restrict__ mode,
                                      Scalar* __restrict__ out) {
    const Team team(team_size, size);
    const int node = team.row / side, r = team.row % side, end = team.exists ? offsets[node + 1] : 0;
    const Scalar factor = factors[team.row];
    Scalar lost{};
    int own = -1;
    for (int entry = offsets[node] + team.member; entry < end; entry += team.size) {
        const int place = places ? places[entry] : entry, other = columns[entry] - first_node;
        if (place < 0) {
            if (mode && !is_zero(factor)) lost = lost + values[entry] * mode[other];
            continue;
        }
        if (other == node) own = place;
        for (int c = 0; c < side; ++c)
            out[(place * side + r) * side + c] = factor * values[(entry * side + r) * side + c];
    }
    lost = team.sum(lost);
    if (own < 0) return;
    const bool lumps = !is_zero(lost) && !is_zero(mode[node]);
    Scalar& entry = out[(own * side + r) * side + r];
    entry = entry + (Scalar{1} + (lumps ? factor * lost / mode[node] : Scalar{}));
}
