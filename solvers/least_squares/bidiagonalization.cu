// The fused kernels of bidiagonalization.py, which states each one's equations.
#include "workspace.cuh"

FUSED_KERNEL orthogonalize(Workspace workspace, int size, Scalar* q, const Scalar* product, int is_left) {
    State& state = *workspace.state;
    const double factor = is_left ? state.alpha : state.beta;
    if (state.reason) return;
    workspace.size = size;
    Wide sums[1]{};
    const auto visit = [&](int i) {
        const Scalar q_i = product[i] - scaled(factor, q[i]);
        q[i] = q_i;
        sums[0] = sums[0] + inner(q_i, q_i);
    };
    if (reduce<BACKWARDS>(workspace, sums, visit)) state.set_length(sums[0], is_left);
}

FUSED_KERNEL normalize(Workspace workspace, int size, Scalar* q, int is_left) {
    const State& state = *workspace.state;
    const double factor = is_left ? state.inverse_beta : state.inverse_alpha;
    if (state.reason) return;
    workspace.size = size;
    for_each<FORWARDS>(workspace, [&](int i) { q[i] = scaled(factor, q[i]); });
}
