// The twin of tentative.py's kernel. Each thread keeps to its own rows, so none waits for another.
#include "teams.cuh"

extern "C" __global__ void orthonormalize(int count, int team_size, int side, int kinds, double tolerance,
                                          const int* __restrict__ starts, const int* __restrict__ members,
                                          Scalar* Q, Scalar* R) {
    const Team team(team_size, count);
    const int first = starts[team.row], rows = team.exists ? (starts[team.row + 1] - first) * side : 0;
    const auto for_own_rows = [&](auto visit) {
        for (int i = team.member; i < rows; i += team.size)
            visit(Q + (members[first + i / side] * side + i % side) * kinds);
    };
    const auto overlap_of = [&](int j, int k) {
        Wide sum{};
        for_own_rows([&](Scalar* row) { sum = sum + inner(row[j], row[k]); });
        return team.sum(sum);
    };
    Scalar* triangle = R + team.row * kinds * kinds;
    for (int k = 0; k < kinds; ++k) {
        double removed = 0;
        for (int turn = 0; turn < 2 * k; ++turn) {
            const int j = turn % k;
            const Wide overlap = overlap_of(j, k);
            for_own_rows([&](Scalar* row) { row[k] = row[k] - Scalar(overlap) * row[j]; });
            removed += real_part(conjugate(overlap) * overlap);
            if (team.leads()) triangle[j * kinds + k] = triangle[j * kinds + k] + Scalar(overlap);
        }
        const double length = root(overlap_of(k, k));
        const bool is_new = length > tolerance * sqrt(removed);
        for_own_rows([&](Scalar* row) { row[k] = scaled(is_new ? 1 / length : 0, row[k]); });
        if (team.leads()) triangle[k * kinds + k] = Scalar(Wide{is_new ? length : 0});
    }
}

extern "C" __global__ void find_largest(int count, const int* __restrict__ starts,
                                        const int* __restrict__ nodes, const double* __restrict__ values,
                                        double* largest) {
    const int group = own_element();
    if (group >= count) return;
    double found = 0;
    for (int i = starts[group]; i < starts[group + 1]; ++i) found = max(found, values[nodes[i]]);
    largest[group] = found;
}
