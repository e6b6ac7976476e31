/* What a device is doing: utilization, memory, power and clocks. */
#include "standin.h"

static double recent(const Call *call, Metric metric) {
    return summarize(call->device, ANY, metric, call->now - POINT_WINDOW_US, call->now).mean;
}

int nvmlDeviceGetUtilizationRates(Device *d, unsigned out[2]) {
    DEVICE_CALL(IS_WHOLE);
    const Fault *stuck = fault(&call, "stuck-util");
    out[0] = whole_percent(&call, stuck ? stuck->value : recent(&call, UTIL));
    out[1] = whole_percent(&call, recent(&call, DRAM));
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
CODEC_GETTER(nvmlDeviceGetJpgUtilization, JPEG)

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
    const Fault *cache = fault(call, "page-cache");
    double used_mib = level_at(call->device, ANY, MEMORY, call->now) + (cache ? cache->value : 0);
    bytes.used = reading(call, MIN(used_mib * MIB, bytes.total - bytes.reserved));
    bytes.free = bytes.total - bytes.reserved - bytes.used;
    return bytes;
}

int nvmlDeviceGetMemoryInfo(Device *d, Memory *out) {
    DEVICE_CALL(!d->is_integrated);
    if (NEEDS_ROOT) return NO_PERMISSION;
    MemoryV2 bytes = memory(&call);
    *out = (Memory){bytes.total, bytes.free, bytes.used + bytes.reserved};
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo_v2(Device *d, MemoryV2 *out) {
    DEVICE_CALL(!d->is_integrated);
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
    if (d->counts_module_energy) mean_w += d->module_w;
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

#define HAS_LIMIT (IS_CARD && !d->is_integrated)
GETTER(nvmlDeviceGetPowerUsage, unsigned, IS_CARD, (d->idle_w + extra_w(&call)) * 1000)
GETTER(nvmlDeviceGetEnforcedPowerLimit, unsigned, HAS_LIMIT, d->limit_w * 1000)
GETTER(nvmlDeviceGetPowerManagementLimit, unsigned, HAS_LIMIT, d->limit_w * 1000)
GETTER(nvmlDeviceGetPowerManagementDefaultLimit, unsigned, HAS_LIMIT, d->limit_w * 1000)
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

typedef struct {
    unsigned id, scope;
    int64_t timestamp, latency_us;
    unsigned type, status;
    uint64_t value;
} Field;

enum { FIELD_ENERGY = 83, FIELD_POWER_AVERAGE = 185, FIELD_POWER_INSTANT = 186 };
enum { SCOPE_GPU, SCOPE_MODULE };
enum { TYPE_UNSIGNED = 1, TYPE_UNSIGNED_LONG_LONG = 3 };

int nvmlDeviceGetFieldValues(Device *d, int count, Field *fields) {
    DEVICE_CALL(IS_CARD);
    for (Field *f = fields; f < fields + count; f++) {
        bool is_power = f->id == FIELD_POWER_AVERAGE || f->id == FIELD_POWER_INSTANT;
        bool in_scope = f->scope == SCOPE_GPU || (f->scope == SCOPE_MODULE && d->module_w);
        *f = (Field){f->id, f->scope, ring_stamp(&call, call.now)};
        if (is_power && in_scope) {
            double beside_w = f->scope == SCOPE_MODULE ? d->module_w : 0;
            f->type = TYPE_UNSIGNED;
            f->value = reading(&call, (d->idle_w + extra_w(&call) + beside_w) * 1000) + 0.5;
        } else if (f->id == FIELD_ENERGY && d->capability >= 70) {
            f->type = TYPE_UNSIGNED_LONG_LONG;
            f->value = reading(&call, energy_mj(&call)) + 0.5;
        } else {
            f->status = NOT_SUPPORTED;
        }
    }
    return SUCCESS;
}
