// The fused kernels of lsqr.py, which states each one's equations.
#include "workspace.cuh"

WIDE_FUSED_KERNEL rotate(Workspace workspace) {
    if (own_element() == 0 && !workspace.state->reason) workspace.state->rotate();
}

WIDE_FUSED_KERNEL update_vectors(Workspace workspace, int size, Scalar* x, Scalar* v, Scalar* w,
                                 Scalar* variances) {
    State& state = *workspace.state;
    const double inverse_alpha = state.inverse_alpha, inverse_rho = state.inverse_rho;
    const double phi = state.phi, theta = state.theta;
    if (state.reason) return;
    workspace.size = size;
    Wide sums[2]{};
    const auto visit = [&](int i) {
        const Scalar w_i = w[i], v_i = scaled(inverse_alpha, v[i]), d = scaled(inverse_rho, w_i);
        const Scalar x_i = x[i] + scaled(phi, d);
        if (variances) variances[i] = variances[i] + conjugate(d) * d;
        x[i] = x_i;
        v[i] = v_i;
        w[i] = v_i - scaled(theta, d);
        sums[0] = sums[0] + inner(x_i, x_i);
        sums[1] = sums[1] + inner(w_i, w_i);
    };
    if (reduce<FORWARDS>(workspace, sums, visit)) state.end_update(sums[0], sums[1]);
}
