#include "crc/costs.h"

#define FIRST_GUESS_BYTE_NS 0.1
#define WAKE_NS 25e3           /* until a sleeping thread runs */
#define GRAIN_NS (4 * WAKE_NS) /* work that is worth waking one for */
#define GRAIN_UNIT (64 * KIB)
#define MIN_GPU_SHARE (512 * KIB)

void costs_init(struct costs *costs)
{
    for (size_t set = 0; set < ARRAY_SIZE(costs->cpu_byte_ns); set++)
        costs->cpu_byte_ns[set] = FIRST_GUESS_BYTE_NS;
}

/* A moving average. Samples are clipped, or one preempted thread would skew it for long. */
static void observe(double *average, double sample)
{
    *average += (MIN(MAX(sample, *average / 2), *average * 2) - *average) / 8;
}

void costs_observe_cpu(struct costs *costs, sum_set set, uint64_t bytes, int64_t ns)
{
    if (bytes >= GRAIN_UNIT)
        observe(&costs->cpu_byte_ns[set], (double)ns / (double)bytes);
}

void costs_observe_gpu(struct costs *costs, uint64_t bytes, int64_t ns)
{
    if (bytes >= MIN_GPU_SHARE)
        observe(&costs->gpu.byte_ns, ((double)ns - costs->gpu.trip_ns) / (double)bytes);
}

uint64_t costs_cpu_share(const struct costs *costs, sum_set set, uint64_t untaken)
{
    uint64_t grain = ROUND_UP((uint64_t)(GRAIN_NS / costs->cpu_byte_ns[set]) + 1, GRAIN_UNIT);

    return untaken < 2 * grain ? untaken : grain;
}

/*
 * The GPU takes half of the share with which both lanes would finish together, so that a wrong
 * estimate does not leave the CPU waiting for it. Its time includes waking its feeder, and then the
 * callers.
 */
uint64_t costs_gpu_share(const struct costs *costs, struct backlog backlog, uint64_t in_flight)
{
    double delay_ns = 2 * WAKE_NS + costs->gpu.trip_ns + (double)in_flight * costs->gpu.byte_ns;

    if (backlog.cpu_ns <= delay_ns)
        return 0;
    double cpu_byte_ns = backlog.cpu_ns / (double)backlog.bytes;
    double even_share = (backlog.cpu_ns - delay_ns) / (cpu_byte_ns + costs->gpu.byte_ns);
    uint64_t share = (uint64_t)(even_share / 2);
    return share >= MIN_GPU_SHARE ? share : 0;
}
