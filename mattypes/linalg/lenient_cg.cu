// The kernel of lenient_cg.py.
#include "workspace.cuh"

FUSED_KERNEL forget_curvature(Workspace workspace) {
    if (own_element() == 0) workspace.state->curvature = Wide{};
}
