// The twins of gmres.py's sweeps.
#include "basis.cuh"

SWEEP begin(Frame frame, const Scalar* r, Wide* rhs, double tolerance) {
    State& state = *frame.state;
    Wide sums[1]{};
    if (!add_up<BACKWARDS>(frame, sums, [&](int i) { sums[0] = sums[0] + inner(r[i], r[i]); })) return;
    const double norm = root(sums[0]);
    state.column = 0;
    if (state.check(norm) && state.steps && fabs(norm - state.norm) > tolerance * state.cycle_norm)
        state.stop(DIVERGED_BREAKDOWN);
    rhs[0] = Wide{state.cycle_norm = norm};
    state.beta = Wide{1 / norm};
    state.record(norm);
    if (norm == 0) state.stop(CONVERGED_ATOL);
}

SWEEP normalize(Frame frame, Scalar* basis, Scalar* current, const Scalar* w) {
    const double factor = real_part(frame.state->beta);
    Scalar* newest = basis + frame.state->column * stride_of(frame);
    if (frame.state->reason) return;
    for_each<BACKWARDS>(frame, [&](int i) { newest[i] = current[i] = Scalar(scaled(factor, widen(w[i]))); });
}

SWEEP keep(Frame frame, Scalar* kept, const Scalar* z) {
    Scalar* newest = kept + frame.state->column * stride_of(frame);
    if (!frame.state->reason) for_each<BACKWARDS>(frame, [&](int i) { newest[i] = z[i]; });
}

SWEEP extend(Frame frame, const Scalar* basis, Scalar* w, const Wide* __restrict__ parts,
             const Wide* __restrict__ earlier_parts, Wide* __restrict__ cosines,
             Wide* __restrict__ sines, Wide* __restrict__ rhs, Wide* __restrict__ triangle) {
    State& state = *frame.state;
    const int j = state.column;
    if (state.reason) return;
    Wide sums[1]{};
    const auto visit = [&](int i) {
        const Scalar own = w[i] - combination(frame, basis, j + 1, parts, i);
        w[i] = own;
        sums[0] = sums[0] + inner(own, own);
    };
    if (!add_up<FORWARDS>(frame, sums, visit)) return;
    const double length = root(sums[0]);
    state.column = 0;
    if (!state.check(length)) return;
    Wide* column = triangle + j * (j + 1ll) / 2;
    const auto part = [&](int k) { return earlier_parts ? parts[k] + earlier_parts[k] : parts[k]; };
    Wide upper = part(0);
    for (int k = 0; k < j; ++k) {
        const Wide lower = part(k + 1), cosine = cosines[k], sine = sines[k];
        column[k] = conjugate(cosine) * upper + sine * lower;
        upper = cosine * lower - sine * upper;
    }
    ++state.steps;
    const double diagonal = hypot(magnitude(upper), length);
    if (diagonal == 0) return state.stop(DIVERGED_BREAKDOWN);
    const Wide cosine = cosines[j] = scaled(1 / diagonal, upper), last = rhs[j];
    sines[j] = Wide{length / diagonal};
    column[j] = Wide{diagonal};
    rhs[j] = conjugate(cosine) * last;
    rhs[j + 1] = scaled(-length / diagonal, last);
    state.column = j + 1;
    state.beta = Wide{1 / length};
    state.record(magnitude(rhs[j + 1]));
    if (length == 0) state.stop(CONVERGED_HAPPY_BREAKDOWN);
}

// One block.
SWEEP back_substitute(Frame frame, Wide* parts, const Wide* rhs, const Wide* triangle) {
    const int count = frame.state->column;
    for (int k = threadIdx.x; k < count; k += THREADS) parts[k] = rhs[k];
    for (int j = count - 1; j >= 0; --j) {
        const Wide* column = triangle + j * (j + 1ll) / 2;
        __syncthreads();
        const Wide part = parts[j] / column[j];
        __syncthreads();
        for (int k = threadIdx.x; k <= j; k += THREADS) parts[k] = k == j ? part : parts[k] - part * column[k];
    }
}

SWEEP expand(Frame frame, Scalar* out, const Scalar* basis, const Wide* parts) {
    const int count = frame.state->column;
    for_each<FORWARDS>(frame, [&](int i) { out[i] = combination(frame, basis, count, parts, i); });
}
