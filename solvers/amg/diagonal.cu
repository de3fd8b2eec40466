// The twin of diagonal.py's kernel.
#include "teams.cuh"

extern "C" __global__ void add_up_rows(int size, int team_size, int side, int first_node,
                                       const int* __restrict__ offsets, const int* __restrict__ columns,
                                       const Scalar* __restrict__ values, Scalar* diagonal, double* others) {
    const Team team(team_size, size);
    const int node = team.row / side, r = team.row % side, end = team.exists ? offsets[node + 1] : 0;
    Scalar own{};
    double sum = 0;
    for (int entry = offsets[node] + team.member; entry < end; entry += team.size) {
        const int diagonal_at = columns[entry] == first_node + node ? r : -1;
        for (int c = 0; c < side; ++c) {
            const Scalar value = values[(entry * side + r) * side + c];
            if (c == diagonal_at) own = value;
            else sum += magnitude(value);
        }
    }
    own = team.sum(own);
    sum = team.sum(sum);
    if (team.leads()) diagonal[team.row] = own, others[team.row] = sum;
}
