// The fused kernels of cg.py, which states each one's equations.
#include "workspace.cuh"

FUSED_KERNEL clear_direction(Workspace workspace, Scalar* p) {
    for_each<FORWARDS>(workspace, [&](int i) { p[i] = Scalar{}; });
}

FUSED_KERNEL update_direction(Workspace workspace, Scalar* x, Scalar* p, const Scalar* d, const Scalar* z) {
    const State& state = own_state(workspace);
    const Scalar alpha = Scalar(state.alpha), beta = Scalar(state.beta);
    if (state.reason) return;
    for_each<FORWARDS>(workspace, [&](int i) {
        const Scalar x_i = load_once(x + i), p_i = p[i], z_i = d ? d[row_of(i)] * z[i] : z[i];
        x[i] = x_i + alpha * p_i;
        p[i] = z_i + beta * p_i;
    });
}

FUSED_KERNEL compute_alpha(Workspace workspace, const Scalar* w, const Scalar* p) {
    if (is_over(workspace)) return;
    Wide sums[1]{};
    const auto visit = [&](int i) { sums[0] = sums[0] + inner(w[i], p[i]); };
    if (reduce<BACKWARDS, 2>(workspace, sums, visit)) own_state(workspace).set_alpha(sums[0]);
}

FUSED_KERNEL compute_alpha_from_terms(Workspace workspace, const Wide* terms) {
    if (is_over(workspace)) return;
    Wide sums[1]{};
    const auto visit = [&](int i) { sums[0] = sums[0] + terms[i]; };
    if (reduce<FORWARDS, 8>(workspace, sums, visit)) own_state(workspace).set_alpha(sums[0]);
}

FUSED_KERNEL update_residual(Workspace workspace, Scalar* r, const Scalar* w) {
    const State& state = own_state(workspace);
    const Scalar alpha = Scalar(state.alpha);
    if (state.reason) return;
    for_each<BACKWARDS>(workspace, [&](int i) { r[i] = r[i] - alpha * w[i]; });
}

FUSED_KERNEL update_residual_and_norm(Workspace workspace, Scalar* r, const Scalar* w, const Scalar* weights) {
    State& state = own_state(workspace);
    const Scalar alpha = Scalar(state.alpha);
    if (is_over(workspace)) return;
    Wide sums[1]{};
    const auto visit = [&](int i) {
        const Scalar r_i = r[i] - alpha * w[i], measured = weights ? weights[row_of(i)] * r_i : r_i;
        r[i] = r_i;
        sums[0] = sums[0] + inner(measured, measured);
    };
    if (reduce<BACKWARDS>(workspace, sums, visit)) state.norm_squared = sums[0];
}

FUSED_KERNEL compute_beta_from_terms(Workspace workspace, const Wide* terms) {
    State& state = own_state(workspace);
    if (is_over(workspace)) return;
    Wide sums[1]{};
    const auto visit = [&](int i) { sums[0] = sums[0] + terms[i]; };
    if (reduce<FORWARDS, 8>(workspace, sums, visit)) state.set_beta(conjugate(sums[0]), state.norm_squared);
}

template <bool WEIGHTED>
__device__ void reduce_residual(const Workspace& workspace, Scalar* r, const Scalar* w, const Scalar* d,
                                const Scalar* z, const Scalar* weights) {
    State& state = own_state(workspace);
    const Scalar alpha = Scalar(state.alpha);
    const int norm_type = state.norm_type;
    if (is_over(workspace)) return;
    Wide sums[2]{};
    const auto visit = [&](int i) {
        const Scalar* z_or_d = z ? z : d;
        const Scalar loaded = z_or_d ? z_or_d[z ? i : row_of(i)] : Scalar{1};
        const Scalar w_i = w ? load_once(w + i) : Scalar{};
        const Scalar r_i = r[i] - alpha * w_i, z_i = z ? loaded : loaded * r_i;
        const Scalar measured = WEIGHTED ? weights[row_of(i)] * r_i : norm_type == PRECONDITIONED ? z_i : r_i;
        if (w) r[i] = r_i;
        sums[0] = sums[0] + inner(r_i, z_i);
        sums[1] = sums[1] + inner(measured, measured);
    };
    if (reduce<BACKWARDS>(workspace, sums, visit)) state.set_beta(sums[0], sums[1]);
}

FUSED_KERNEL compute_beta(Workspace workspace, Scalar* r, const Scalar* w, const Scalar* d, const Scalar* z) {
    reduce_residual<false>(workspace, r, w, d, z, nullptr);
}

FUSED_KERNEL compute_beta_weighted(Workspace workspace, Scalar* r, const Scalar* w, const Scalar* d,
                                   const Scalar* z, const Scalar* weights) {
    reduce_residual<true>(workspace, r, w, d, z, weights);
}

FUSED_KERNEL update_solution(Workspace workspace, Scalar* out, const Scalar* x, const Scalar* p) {
    const Wide alpha = workspace.state->alpha;
    for_each<FORWARDS>(workspace, [&](int i) { out[i] = is_zero(alpha) ? x[i] : x[i] + Scalar(alpha) * p[i]; });
}
