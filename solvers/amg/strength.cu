// The twin of strength.py's kernel.
#include "teams.cuh"

constexpr double WITH_THE_DIAGONALS_SIGN = 0.125;

extern "C" __global__ void weigh_links(int count, int team_size, int side, int first_node, double threshold,
                                       const int* __restrict__ offsets, const int* __restrict__ columns,
                                       const Scalar* __restrict__ values, const double* __restrict__ factors,
                                       const Scalar* __restrict__ mode, float* __restrict__ weights, bool* stranded) {
    const Team team(team_size, count);
    const int node = team.row, first = offsets[node] + team.member, end = team.exists ? offsets[node + 1] : 0;
    float strongest = 0, anywhere = 0;
    for (int entry = first; entry < end; entry += team.size) {
        const int other = columns[entry] - first_node;
        const int like = other >= 0 && other < count ? other : node;
        double factor = factors[node] * fabs(factors[like]);
        if (mode && real_part(inner(mode[node], mode[like]) * scaled(factor, widen(values[entry]))) > 0)
            factor *= WITH_THE_DIAGONALS_SIGN;
        double square = 0;
        for (int k = 0; k < side * side; ++k) {
            const Wide value = scaled(factor, widen(values[entry * side * side + k]));
            square += real_part(conjugate(value) * value);
        }
        const float weight = weights[entry] = other == node ? 0 : sqrt(square);
        anywhere = max(anywhere, weight);
        if (like == other) strongest = max(strongest, weight);
    }
    strongest = team.largest(strongest);
    anywhere = team.largest(anywhere);
    if (team.leads()) stranded[node] = strongest < threshold * anywhere;
    for (int entry = first; entry < end; entry += team.size)
        if (weights[entry] < threshold * strongest) weights[entry] = 0;
}
