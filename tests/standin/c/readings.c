/* What a device is doing: utilization and its ring, memory, power, clocks and GPM. */
#include "standin.h"

static double recent(const Call *call, Metric metric) {
    return summarize(call->device, ANY, metric, call->now - POINT_WINDOW_US, call->now).mean;
}

int nvmlDeviceGetUtilizationRates(Device *d, unsigned out[2]) {
    DEVICE_CALL(IS_WHOLE);
    out[0] = reading(&call, recent(&call, UTIL)) + 0.5;
    out[1] = reading(&call, recent(&call, DRAM)) + 0.5;
    return SUCCESS;
}

#define CODEC_GETTER(name, metric)                            \
    int name(Device *d, unsigned *out, unsigned *period_us) { \
        DEVICE_CALL(IS_WHOLE);                                \
        *out = reading(&call, recent(&call, metric)) + 0.5;   \
        *period_us = POINT_WINDOW_US;                         \
        return SUCCESS;                                       \
    }
CODEC_GETTER(nvmlDeviceGetEncoderUtilization, ENCODER)
CODEC_GETTER(nvmlDeviceGetDecoderUtilization, DECODER)

typedef struct {
    uint64_t timestamp, value;
} Sample;

/* Each entry is stamped with the end of the step that it covers. */
int nvmlDeviceGetSamples(Device *d, int type, uint64_t cursor, int *value_type, unsigned *count,
                         Sample *out) {
    static const Metric metrics[] = {[1] = UTIL, DRAM, ENCODER, DECODER};
    DEVICE_CALL(IS_WHOLE && type >= 1 && type <= 4);
    *value_type = 1; /* unsigned int */
    bool skip_idle = fault(&call, "ring-empty-while-idle");
    int64_t newest = call.now - call.now % RING_STEP_US;
    unsigned found = 0;
    for (int64_t end = newest - (RING_SIZE - 1) * RING_STEP_US; end <= newest;
         end += RING_STEP_US) {
        uint64_t timestamp = end + state.ring_offset;
        if (timestamp <= cursor) continue;
        double mean = summarize(d, ANY, metrics[type], end - RING_STEP_US, end).mean;
        if (skip_idle && mean == 0) continue;
        if (!out) {
            *count = RING_SIZE;
            return SUCCESS;
        }
        if (found < *count) out[found++] = (Sample){timestamp, reading(&call, mean) + 0.5};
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

typedef struct {
    uint64_t total, free, used;
} Memory;
typedef struct {
    unsigned version;
    uint64_t total, reserved, free, used;
} MemoryV2;

static MemoryV2 memory(const Call *call) {
    MemoryV2 bytes = {sizeof bytes | 2 << 24, call->device->total_mib * MIB,
                      call->device->reserved_mib * MIB};
    bytes.used = reading(call, level_at(call->device, ANY, MEMORY, call->now) * MIB);
    bytes.free = bytes.total - bytes.reserved - bytes.used;
    return bytes;
}

int nvmlDeviceGetMemoryInfo(Device *d, Memory *out) {
    DEVICE_CALL(true);
    if (NEEDS_ROOT) return NO_PERMISSION;
    MemoryV2 bytes = memory(&call);
    *out = (Memory){bytes.total, bytes.free, bytes.used + bytes.reserved};
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo_v2(Device *d, MemoryV2 *out) {
    DEVICE_CALL(true);
    if (NEEDS_ROOT) return NO_PERMISSION;
    MemoryV2 bytes = memory(&call);
    if (out->version != bytes.version) return VERSION_MISMATCH;
    *out = bytes;
    return SUCCESS;
}

/* nvitop cannot draw a slice without this. */
int nvmlDeviceGetBAR1MemoryInfo(Device *d, Memory *out) {
    DEVICE_CALL(true);
    *out = (Memory){d->total_mib * MIB, d->total_mib * MIB, 0};
    return SUCCESS;
}

static double extra_w(const Call *call) { return level_at(call->device, ANY, POWER, call->now); }

/* Adds only the time since the last call, so that a long run stays cheap. */
static double energy_mj(const Call *call) {
    Device *d = call->device;
    const Fault *reset = fault(call, "energy-reset");
    int64_t from = reset ? reset->start : state.booted;
    if (d->energy_from != from) {
        d->energy_from = d->energy_until = from;
        d->energy_mj = 0;
    }
    double mean_w = d->idle_w + summarize(d, ANY, POWER, d->energy_until, call->now).mean;
    d->energy_mj += mean_w * (call->now - d->energy_until) / 1000;
    d->energy_until = call->now;
    return d->energy_mj;
}

static double temperature_c(const Call *call) {
    return 30 + 50 * extra_w(call) / call->device->limit_w;
}

/* GPUs before the A100 drop to P8 when nothing holds them. */
static int performance_state(const Call *call) {
    bool held = level_at(call->device, ANY, MEMORY, call->now) > 0 || recent(call, UTIL) > 0;
    return held || call->device->capability >= 80 ? 0 : 8;
}

static int clock_reasons(const Call *call) {
    const Fault *throttle = fault(call, "throttle");
    return throttle ? throttle->value : recent(call, UTIL) == 0; /* 1 is "GPU idle" */
}

GETTER(nvmlDeviceGetPowerUsage, unsigned, IS_CARD, (d->idle_w + extra_w(&call)) * 1000)
GETTER(nvmlDeviceGetEnforcedPowerLimit, unsigned, IS_CARD, d->limit_w * 1000)
GETTER(nvmlDeviceGetPowerManagementLimit, unsigned, IS_CARD, d->limit_w * 1000)
GETTER(nvmlDeviceGetPowerManagementDefaultLimit, unsigned, IS_CARD, d->limit_w * 1000)
GETTER(nvmlDeviceGetTotalEnergyConsumption, uint64_t, IS_CARD && d->capability >= 70,
       energy_mj(&call))
GETTER(nvmlDeviceGetFanSpeed, unsigned, d->has_fan, temperature_c(&call))
GETTER(nvmlDeviceGetPerformanceState, unsigned, IS_CARD, performance_state(&call))
GETTER(nvmlDeviceGetPowerState, unsigned, IS_CARD, performance_state(&call))
GETTER(nvmlDeviceGetCurrentClocksEventReasons, uint64_t, IS_CARD, clock_reasons(&call))
GETTER(nvmlDeviceGetCurrentClocksThrottleReasons, uint64_t, IS_CARD, clock_reasons(&call))

/* A reading of a card that takes a sensor, clock or direction, which makes no difference here. */
#define SELECTING_GETTER(name, value)               \
    int name(Device *d, int which, unsigned *out) { \
        DEVICE_CALL(IS_CARD);                       \
        *out = reading(&call, value) + 0.5;         \
        return SUCCESS;                             \
    }
SELECTING_GETTER(nvmlDeviceGetTemperature, temperature_c(&call))
SELECTING_GETTER(nvmlDeviceGetClockInfo, fault(&call, "throttle") ? 705 : 1410)
SELECTING_GETTER(nvmlDeviceGetMaxClockInfo, 1410)
SELECTING_GETTER(nvmlDeviceGetPcieThroughput, 0)

typedef struct {
    int version, sensor, celsius;
} Temperature;

int nvmlDeviceGetTemperatureV(Device *d, Temperature *out) {
    DEVICE_CALL(IS_CARD);
    out->celsius = reading(&call, temperature_c(&call)) + 0.5;
    return SUCCESS;
}

#define HAS_GPM (d->card->capability >= 90)
#define GPM_MIN_SPAN_US 100000

typedef struct {
    Device *device;
    int64_t at;
} GpmSample;

typedef struct {
    unsigned version, count;
    GpmSample *first, *second;
    struct {
        unsigned id, status;
        double value;
        const char *names[3];
    } metrics[];
} GpmQuery;

int nvmlGpmQueryDeviceSupport(Device *d, unsigned version_and_answer[2]) {
    DEVICE_CALL(true);
    version_and_answer[1] = HAS_GPM;
    return SUCCESS;
}

int nvmlGpmSampleAlloc(GpmSample **out) {
    SYSTEM_CALL;
    *out = calloc(1, sizeof **out);
    return SUCCESS;
}

int nvmlGpmSampleFree(GpmSample *sample) {
    SYSTEM_CALL;
    free(sample);
    return SUCCESS;
}

int nvmlGpmSampleGet(Device *d, GpmSample *out) {
    DEVICE_CALL(HAS_GPM && IS_WHOLE);
    *out = (GpmSample){d, call.now};
    return SUCCESS;
}

int nvmlGpmMigSampleGet(Device *d, unsigned gpu_instance, GpmSample *out) {
    DEVICE_CALL(HAS_GPM);
    for (Device *slice = state.devices + state.card_count;
         slice < state.devices + state.device_count; slice++)
        if (slice->card == d && slice->gpu_instance == gpu_instance) {
            *out = (GpmSample){slice, call.now};
            return SUCCESS;
        }
    return INVALID_ARGUMENT;
}

int nvmlGpmMetricsGet(GpmQuery *query) {
    Device *d = query->first && query->second ? query->first->device : NULL;
    DEVICE_CALL(true);
    int64_t from = query->first->at, to = query->second->at;
    if (query->second->device != d || to - from <= GPM_MIN_SPAN_US) return INVALID_ARGUMENT;
    for (unsigned i = 0; i < query->count; i++) {
        unsigned id = query->metrics[i].id;
        Metric metric = id == 1    ? UTIL
                        : id == 2  ? SM
                        : id == 5  ? TENSOR
                        : id == 10 ? DRAM
                                   : METRICS;
        const Fault *refusal = fault(&call, "gpm-metric-unsupported");
        bool known = metric != METRICS && !(refusal && refusal->value == id);
        query->metrics[i].status = known ? SUCCESS : NOT_SUPPORTED;
        query->metrics[i].value =
            known ? reading(&call, summarize(d, ANY, metric, from, to).mean) : 0;
    }
    return SUCCESS;
}
