// The twins of bicgstab.py's sweeps.
#include "frame.cuh"

__device__ inline void record(State& state, Wide square) {
    state.record(state.norm_type == NONE ? 0 : root(square));
}

SWEEP begin(Frame frame, const Scalar* r, Scalar* shadow, Scalar* p, Scalar* v) {
    Wide sums[1]{};
    const auto visit = [&](int i) {
        const Scalar own = r[i];
        shadow[i] = own;
        p[i] = v[i] = Scalar{};
        sums[0] = sums[0] + inner(own, own);
    };
    if (!add_up<FORWARDS>(frame, sums, visit)) return;
    frame.state->alignment = root(sums[0]);
    record(*frame.state, frame.state->rho = sums[0]);
}

SWEEP direct(Frame frame, Scalar* p, const Scalar* r, const Scalar* v, const Scalar* d,
             Scalar* scaled) {
    const State& state = *frame.state;
    const Scalar beta = Scalar(state.beta), omega = Scalar(state.omega);
    if (state.reason) return;
    for_each<BACKWARDS>(frame, [&](int i) {
        const Scalar factor = d ? d[i] : Scalar{}, own = r[i] + beta * (p[i] - omega * v[i]);
        p[i] = own;
        if (d) scaled[i] = factor * own;
    });
}

SWEEP aim(Frame frame, Scalar* v, const Scalar* d, const Scalar* shadow) {
    State& state = *frame.state;
    if (state.reason) return;
    Wide sums[1]{};
    const auto visit = [&](int i) {
        const Scalar other = shadow[i], own = d ? d[i] * v[i] : v[i];
        if (d) v[i] = own;
        sums[0] = sums[0] + inner(other, own);
    };
    if (!add_up<BACKWARDS>(frame, sums, visit)) return;
    if (state.check(sums[0]) && is_zero(sums[0])) state.stop(DIVERGED_BREAKDOWN);
    state.alpha = state.rho / sums[0];
}

SWEEP halve(Frame frame, Scalar* r, const Scalar* v, const Scalar* d, Scalar* scaled) {
    const Scalar alpha = Scalar(frame.state->alpha);
    if (frame.state->reason) return;
    for_each<FORWARDS>(frame, [&](int i) {
        const Scalar factor = d ? d[i] : Scalar{}, own = r[i] - alpha * v[i];
        r[i] = own;
        if (d) scaled[i] = factor * own;
    });
}

SWEEP weigh(Frame frame, Scalar* t, const Scalar* d, const Scalar* s) {
    State& state = *frame.state;
    if (state.reason) return;
    Wide sums[3]{};
    const auto visit = [&](int i) {
        const Scalar own_s = s[i], own_t = d ? d[i] * t[i] : t[i];
        if (d) t[i] = own_t;
        sums[0] = sums[0] + inner(own_t, own_s);
        sums[1] = sums[1] + inner(own_t, own_t);
        sums[2] = sums[2] + inner(own_s, own_s);
    };
    if (!add_up<BACKWARDS>(frame, sums, visit)) return;
    if (is_zero(sums[1]) && !is_zero(sums[2])) state.stop(DIVERGED_BREAKDOWN);
    state.omega = is_zero(sums[1]) ? Wide{} : sums[0] / sums[1];
}

SWEEP advance(Frame frame, Scalar* x, const Scalar* along_p, const Scalar* along_s, Scalar* r,
              const Scalar* t, const Scalar* shadow, double collapse) {
    State& state = *frame.state;
    const Scalar alpha = Scalar(state.alpha), omega = Scalar(state.omega);
    if (state.reason) return;
    Wide sums[2]{};
    const auto visit = [&](int i) {
        const Scalar own_x = x[i] + (alpha * along_p[i] + omega * along_s[i]);
        const Scalar own_r = r[i] - omega * t[i], other = shadow[i];
        x[i] = own_x;
        r[i] = own_r;
        sums[0] = sums[0] + inner(other, own_r);
        sums[1] = sums[1] + inner(own_r, own_r);
    };
    if (!add_up<FORWARDS>(frame, sums, visit)) return;
    ++state.steps;
    record(state, sums[1]);
    if (is_zero(state.omega) && is_zero(sums[1])) state.reason = CONVERGED_RTOL;
    const double alignment = magnitude(sums[0]) / root(sums[1]);
    if (!(alignment > collapse * state.alignment) || is_zero(state.omega)) state.stop(DIVERGED_BREAKDOWN);
    state.alignment = alignment;
    state.beta = sums[0] / state.rho * (state.alpha / state.omega);
    state.rho = sums[0];
}
