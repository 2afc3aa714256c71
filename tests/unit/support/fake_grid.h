/* Runs the CUDA kernel's source on the host. One call at a time. */
#pragma once

#include "gpu/launch.h"

void fake_grid_run(struct launch launch, unsigned blocks);
