/* The CUDA lane. A build without nvcc has the same interface, and a lane that never opens. */
#pragma once

struct lane_driver;

/* For pipeline_config.gpu. */
const struct lane_driver *gpu_driver(void);

/* For --version: what this build holds. It does not start CUDA. */
const char *gpu_build_description(void);
