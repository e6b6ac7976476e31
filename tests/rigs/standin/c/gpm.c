/* GPM: the mean activity of a GPU's engines between two samples. */
#include "standin.h"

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

/* Video work is spread evenly over the engines that the device has. */
static Metric metric_of(const Device *d, unsigned id) {
    if (id >= 30 && id < 30 + gpu_slices(d)) return DECODER;
    if (id >= 40 && id < 40 + gpu_slices(d)) return JPEG;
    switch (id) {
    case 1: return UTIL;
    case 2: return SM;
    case 5: return TENSOR;
    case 10: return DRAM;
    case 166: return ENCODER;
    default: return METRICS;
    }
}

int nvmlGpmMetricsGet(GpmQuery *query) {
    Device *d = query->first && query->second ? query->first->device : NULL;
    DEVICE_CALL(true);
    int64_t from = query->first->at, to = query->second->at;
    if (query->second->device != d || to - from <= GPM_MIN_SPAN_US) return INVALID_ARGUMENT;
    for (unsigned i = 0; i < query->count; i++) {
        unsigned id = query->metrics[i].id;
        Metric metric = metric_of(d, id);
        const Fault *refusal = fault(&call, "gpm-metric-unsupported");
        bool known = metric != METRICS && !(refusal && refusal->value == id);
        query->metrics[i].status = known ? SUCCESS : NOT_SUPPORTED;
        query->metrics[i].value =
            known ? reading(&call, summarize(d, ANY, metric, from, to).mean) : 0;
    }
    return SUCCESS;
}
