// The definitions behind vrnn::precompiled.
#include <vrnn/vrnn.hpp>

VRNN_INSTANTIATE(template, float)
VRNN_INSTANTIATE(template, double)
