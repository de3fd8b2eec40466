// The fused kernels of lsmr.py, which states each one's equations.
#include "workspace.cuh"

WIDE_FUSED_KERNEL rotate(Workspace workspace) {
    if (own_element() == 0 && !workspace.state->reason) workspace.state->rotate();
}

WIDE_FUSED_KERNEL update_vectors(Workspace workspace, int size, Scalar* x, const Scalar* x0, Scalar* v,
                                 Scalar* h, Scalar* h_bar) {
    State& state = *workspace.state;
    const double inverse_alpha = state.inverse_alpha, h_bar_factor = state.h_bar_factor;
    const double x_factor = state.x_factor, h_factor = state.h_factor;
    if (state.reason) return;
    workspace.size = size;
    Wide sums[1]{};
    const auto visit = [&](int i) {
        const Scalar h_i = h[i], v_i = scaled(inverse_alpha, v[i]);
        const Scalar direction = h_i - scaled(h_bar_factor, h_bar[i]);
        const Scalar x_i = x[i] + scaled(x_factor, direction), whole = x0 ? x0[i] + x_i : x_i;
        x[i] = x_i;
        v[i] = v_i;
        h[i] = v_i - scaled(h_factor, h_i);
        h_bar[i] = direction;
        sums[0] = sums[0] + inner(whole, whole);
    };
    if (reduce<FORWARDS>(workspace, sums, visit)) state.end_iteration(sums[0]);
}
