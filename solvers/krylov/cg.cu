// The twins of cg.py's sweeps.
#include "frame.cuh"

SWEEP direct(Frame frame, Scalar* x, Scalar* p, const Scalar* d, const Scalar* z) {
    const State& state = *frame.state;
    const Scalar alpha = Scalar(state.alpha), beta = Scalar(state.beta);
    if (state.reason) return;
    for_each<FORWARDS>(frame, [&](int i) {
        const Scalar old_x = load_once(x + i), old_p = p[i], own_z = d ? d[i] * z[i] : z[i];
        x[i] = old_x + alpha * old_p;
        p[i] = own_z + beta * old_p;
    });
}

SWEEP curve(Frame frame, const Scalar* w, const Scalar* p) {
    State& state = *frame.state;
    if (state.reason) return;
    Wide sums[1]{};
    const auto add_term = [&](int i) { sums[0] = sums[0] + reinterpret_cast<const Wide*>(w)[i]; };
    const auto add_product = [&](int i) { sums[0] = sums[0] + inner(w[i], p[i]); };
    if (!(p ? add_up<BACKWARDS, 2>(frame, sums, add_product) : add_up<FORWARDS, 8>(frame, sums, add_term)))
        return;
    const Wide curvature = sums[0], rho = state.rho;
    const double now = real_part(curvature), before = real_part(state.curvature), beta = real_part(state.beta);
    const bool turns = is_zero(curvature) || (now < 0 && before > 0) || (now > 0 && before < 0);
    const int reason = is_zero(rho)                    ? CONVERGED_ATOL
                       : sizeof(Wide) == 8 && beta < 0 ? DIVERGED_INDEFINITE_PC
                       : !is_finite(curvature)         ? DIVERGED_NANORINF
                       : turns                         ? DIVERGED_INDEFINITE_MAT
                                                       : 0;
    ++state.steps;
    state.reason = reason;
    state.alpha = reason ? Wide{} : rho / curvature;
    state.curvature = curvature;
}

SWEEP descend(Frame frame, Scalar* r, const Scalar* w) {
    const Scalar alpha = Scalar(frame.state->alpha);
    if (frame.state->reason) return;
    for_each<BACKWARDS>(frame, [&](int i) { r[i] = r[i] - alpha * w[i]; });
}

template <bool WEIGHTED>
__device__ void measure_residual(const Frame& frame, Scalar* r, const Scalar* w, const Scalar* d,
                                 const Scalar* z, const Scalar* weights) {
    State& state = *frame.state;
    const Scalar alpha = Scalar(state.alpha);
    const int norm_type = state.norm_type;
    if (state.reason) return;
    Wide sums[2]{};
    const auto visit = [&](int i) {
        const Scalar* other = z ? z : d;
        const Scalar factor = other ? other[i] : Scalar{1}, own_w = w ? load_once(w + i) : Scalar{};
        const Scalar own_r = r[i] - alpha * own_w, own_z = z ? factor : factor * own_r;
        const Scalar measured = WEIGHTED ? weights[i] * own_r : norm_type == PRECONDITIONED ? own_z : own_r;
        if (w) r[i] = own_r;
        sums[0] = sums[0] + inner(own_r, own_z);
        sums[1] = sums[1] + inner(measured, measured);
    };
    if (!add_up<BACKWARDS>(frame, sums, visit)) return;
    const Wide rho = sums[0];
    state.beta = state.steps ? rho / state.rho : Wide{};
    state.rho = rho;
    state.record(norm_type == NONE ? 0 : norm_type == NATURAL ? sqrt(magnitude(rho)) : root(sums[1]));
    state.check(rho);
}

SWEEP measure(Frame frame, Scalar* r, const Scalar* w, const Scalar* d, const Scalar* z) {
    measure_residual<false>(frame, r, w, d, z, nullptr);
}

SWEEP measure_weighted(Frame frame, Scalar* r, const Scalar* w, const Scalar* d, const Scalar* z,
                       const Scalar* weights) {
    measure_residual<true>(frame, r, w, d, z, weights);
}

SWEEP catch_up(Frame frame, Scalar* out, const Scalar* x, const Scalar* p) {
    const Wide alpha = frame.state->alpha;
    for_each<FORWARDS>(frame, [&](int i) { out[i] = is_zero(alpha) ? x[i] : x[i] + Scalar(alpha) * p[i]; });
}
