/* The driver's ring of utilization samples, and the clock that stamps it. */
#include "standin.h"

#define HOLE_EVERY_US 10000000

uint64_t ring_stamp(const Call *call, int64_t end) {
    const Fault *set = fault_at(call, "clock", end);
    return end + (set ? (int64_t)set->value : state.ring_offset);
}

bool in_ring_hole(const Call *call, int64_t end) {
    const Fault *holes = fault_at(call, "ring-holes", end);
    return holes && (end - holes->start) % HOLE_EVERY_US < holes->value * 1e6;
}

/* The driver keeps hundredths of a percent. */
unsigned whole_percent(const Call *call, double percent) {
    return reading(call, percent) + (fault(call, "ring-truncates") ? 0.005 : 0.5);
}

typedef struct {
    uint64_t timestamp, value;
} Sample;

int nvmlDeviceGetSamples(Device *d, int type, uint64_t cursor, int *value_type, unsigned *count,
                         Sample *out) {
    static const Metric metrics[] = {[1] = UTIL, DRAM, ENCODER, DECODER};
    DEVICE_CALL(IS_WHOLE && type >= 1 && type <= 4);
    *value_type = 1; /* unsigned int */
    bool skip_idle = fault(&call, "ring-empty-while-idle");
    unsigned found = 0;
    EACH_RING_ENTRY (end) {
        uint64_t timestamp = ring_stamp(&call, end);
        if (timestamp <= cursor || in_ring_hole(&call, end)) continue;
        double mean = summarize(d, ANY, metrics[type], end - RING_STEP_US, end).mean;
        const Fault *stuck = fault_at(&call, "stuck-util", end);
        if (stuck && metrics[type] == UTIL) mean = stuck->value;
        if (skip_idle && mean == 0) continue;
        if (!out) {
            *count = RING_SIZE;
            return SUCCESS;
        }
        if (found < *count) out[found++] = (Sample){timestamp, whole_percent(&call, mean)};
    }
    if (fault(&call, "ring-unsorted"))
        for (unsigned i = 0; i < found / 2; i++) { /* as if the ring had wrapped halfway */
            Sample older = out[i];
            out[i] = out[found - found / 2 + i];
            out[found - found / 2 + i] = older;
        }
    *count = found;
    return found ? SUCCESS : NOT_FOUND;
}
