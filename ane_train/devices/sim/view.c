#include "ane_train/devices/sim/steps.h"

sim_view ane_sim_dense_view(const mil_shape *shape) {
    sim_view view = {.rank = shape->rank};
    // The stride is unsigned because it may wrap for a huge shape, which is refused later.
    size_t stride = 1;
    for (int i = shape->rank - 1; i >= 0; i--) {
        view.dims[i] = (ptrdiff_t)shape->dims[i];
        view.strides[i] = (ptrdiff_t)stride;
        stride *= (size_t)shape->dims[i];
    }
    return view;
}

mil_shape ane_sim_shape_of(const sim_view *view) {
    mil_shape shape = {.rank = view->rank};
    for (int i = 0; i < view->rank; i++) shape.dims[i] = view->dims[i];
    return shape;
}

bool ane_sim_is_dense(const sim_view *view) {
    size_t stride = 1;
    for (int i = view->rank - 1; i >= 0; i--) {
        if (view->dims[i] > 1 && (size_t)view->strides[i] != stride) return false;
        stride *= (size_t)view->dims[i];
    }
    return true;
}

sim_view ane_sim_broadcast(sim_view view, const mil_shape *shape) {
    sim_view result = {.buffer = view.buffer, .offset = view.offset, .rank = shape->rank};
    for (int i = 0; i < shape->rank; i++) {
        int from = i - (shape->rank - view.rank);
        result.dims[i] = (ptrdiff_t)shape->dims[i];
        result.strides[i] = from >= 0 && view.dims[from] > 1 ? view.strides[from] : 0;
    }
    return result;
}

sim_view ane_sim_swap_axes(sim_view view, int a, int b) {
    sim_view result = view;
    result.dims[a] = view.dims[b];
    result.dims[b] = view.dims[a];
    result.strides[a] = view.strides[b];
    result.strides[b] = view.strides[a];
    return result;
}

sim_view ane_sim_slice(sim_view view, int axis, ptrdiff_t begin, ptrdiff_t step, ptrdiff_t count) {
    view.offset += begin * view.strides[axis];
    if (count > 1) view.strides[axis] *= step;
    view.dims[axis] = count;
    return view;
}
