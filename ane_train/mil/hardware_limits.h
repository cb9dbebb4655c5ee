// The Neural Engine's limits on a program, as others have reported them. The checker, the compiler,
// the devices and the probes all read them here, so that a report from a Mac changes one line.
#pragma once

enum {
    ANE_MIL_MAX_PORTS = 255,   // The most inputs of a program, and also the most outputs.
    ANE_MIL_MAX_AXIS = 16384,  // The longest axis that every chip compiles.
    ANE_MIL_MAX_CHANNELS =
        65536,  // The channel axis, and any axis of a constant, may be this long.
    // According to one report, a height (the last axis but one) can be this long. Others disagree.
    ANE_MIL_MAX_DISPUTED_HEIGHT = 32000,
    ANE_MIL_MAX_DEVICE_RANK = 5,
    ANE_MIL_MAX_WEIGHT_FILES = 16,
    ANE_MIL_MAX_KERNEL_WIDTH = 13,  // The widest kernel of a convolution.
};
