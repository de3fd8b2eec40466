// The fused kernels of spectrum.py, which states each one's equations.
#include "workspace.cuh"

FUSED_KERNEL next_direction(Workspace workspace, Scalar* p, const Scalar* d, const Scalar* r) {
    const Scalar beta = Scalar(workspace.state->beta);
    const bool is_first = is_zero(workspace.state->beta);
    for_each<BACKWARDS>(workspace, [&](int i) { p[i] = d[i] * r[i] + (is_first ? Scalar{} : beta * p[i]); });
}

FUSED_KERNEL measure_curvature(Workspace workspace, const Scalar* w, const Scalar* p) {
    if (workspace.state->has_ended) return;
    Wide sums[1]{};
    const auto visit = [&](int i) { sums[0] = sums[0] + inner(w[i], p[i]); };
    if (reduce<BACKWARDS, 2>(workspace, sums, visit)) workspace.state->set_alpha(sums[0]);
}

FUSED_KERNEL first_residual(Workspace workspace, const Scalar* r, const Scalar* d) {
    Wide sums[1]{};
    const auto visit = [&](int i) { sums[0] = sums[0] + inner(r[i], d[i] * r[i]); };
    if (reduce<BACKWARDS>(workspace, sums, visit)) workspace.state->begin(sums[0]);
}

FUSED_KERNEL next_residual(Workspace workspace, Scalar* r, const Scalar* w, const Scalar* d, double epsilon) {
    State& state = *workspace.state;
    const Scalar alpha = Scalar(state.alpha);
    if (state.has_ended) return;
    Wide sums[1]{};
    const auto visit = [&](int i) {
        const Scalar d_i = d[i], r_i = r[i] - alpha * w[i];
        r[i] = r_i;
        sums[0] = sums[0] + inner(r_i, d_i * r_i);
    };
    if (reduce<FORWARDS>(workspace, sums, visit)) state.set_beta(sums[0], epsilon);
}

FUSED_KERNEL store_estimate(Workspace workspace, const double* bound, double safety, double* out) {
    if (threadIdx.x) return;
    const double estimate = workspace.state->largest_eigenvalue();
    for (int k = 0; k < 2; ++k) {
        const double value = k ? safety * estimate : estimate;
        out[k] = !bound ? value : estimate > 0 ? fmin(value, *bound) : *bound;
    }
}
