/* Who uses a device: process lists, use per process and accounting. */
#include "standin.h"
#include <time.h>

#define MAX_PROCESSES 1024
#define FINISHED_KEPT 128
#define NOT_AVAILABLE UINT64_MAX

/* One load of each process of a kind (NULL for all) that was on the device between two times. */
static unsigned find_processes(const Device *d, const char *kind, int64_t from, int64_t to,
                               const Load *found[MAX_PROCESSES]) {
    unsigned count = 0;
    for (const Load *load = d->card->loads; load < d->card->loads + d->card->load_count; load++) {
        if (load->end <= from || load->start > to || !load->pid) continue;
        if ((!IS_CARD && load->device != d) || (kind && strcmp(kind, load->kind))) continue;
        unsigned i = 0;
        while (i < count && (found[i]->pid != load->pid || found[i]->device != load->device)) i++;
        if (i == count && count < MAX_PROCESSES) found[count++] = load;
    }
    return count;
}

/* Reports how many entries there are, and whether the caller left room for them. */
static bool has_room(unsigned *room, unsigned count, const void *out) {
    bool fits = count == 0 || (out && count <= *room);
    *room = count;
    return fits;
}

typedef struct {
    unsigned pid;
    uint64_t memory;
    unsigned gpu_instance, compute_instance;
} Process;

static int list_processes(const char *name, const char *kind, Device *d, unsigned *room,
                          Process *out) {
    ENTER(name, d, true);
    if (NEEDS_ROOT) return NO_PERMISSION;
    const Load *found[MAX_PROCESSES];
    unsigned count = find_processes(d, kind, call.now, call.now, found);
    if (!has_room(room, count, out)) return INSUFFICIENT_SIZE;
    for (unsigned i = 0; i < count; i++) {
        const Device *on = found[i]->device;
        uint64_t bytes = reading(&call, level_at(on, found[i]->pid, MEMORY, call.now) * MIB);
        out[i] = (Process){found[i]->pid, bytes, on->gpu_instance, on->compute_instance};
        if (fault(&call, "no-process-memory")) out[i].memory = NOT_AVAILABLE;
        if (i > 0 && fault(&call, "junk-pids")) out[i].pid = i % 2 ? UINT32_MAX : 0;
    }
    return SUCCESS;
}

#define LISTER(name, kind)                                   \
    int name(Device *d, unsigned *room, Process *out) {      \
        return list_processes(__func__, kind, d, room, out); \
    }
LISTER(nvmlDeviceGetComputeRunningProcesses_v2, "compute")
LISTER(nvmlDeviceGetComputeRunningProcesses_v3, "compute")
LISTER(nvmlDeviceGetGraphicsRunningProcesses_v2, "graphics")
LISTER(nvmlDeviceGetGraphicsRunningProcesses_v3, "graphics")
LISTER(nvmlDeviceGetMPSComputeRunningProcesses_v2, "mps")
LISTER(nvmlDeviceGetMPSComputeRunningProcesses_v3, "mps")

typedef struct {
    unsigned pid;
    uint64_t timestamp;
    unsigned percent[4];
} ProcessSample;

/* One sample per active process: its mean since the cursor, which here is wall-clock time. */
int nvmlDeviceGetProcessUtilization(Device *d, ProcessSample *out, unsigned *room,
                                    uint64_t cursor) {
    static const Metric metrics[] = {UTIL, DRAM, ENCODER, DECODER};
    DEVICE_CALL(IS_WHOLE && d->capability >= 50);
    uint64_t wall = clock_us(CLOCK_REALTIME);
    if (cursor >= wall) return NOT_FOUND;
    int64_t from = call.now - MAX(POINT_WINDOW_US, MIN(wall - cursor, RING_SIZE * RING_STEP_US));
    const Load *found[MAX_PROCESSES];
    unsigned count = find_processes(d, NULL, from, call.now, found), active = 0;
    for (unsigned i = 0; i < count; i++) {
        ProcessSample sample = {found[i]->pid, wall};
        bool worked = false;
        for (int m = 0; m < 4; m++) {
            double mean = summarize(d, sample.pid, metrics[m], from, call.now).mean;
            sample.percent[m] = reading(&call, mean) + 0.5;
            worked |= mean > 0;
        }
        if (worked && out && active < *room) out[active] = sample;
        active += worked;
    }
    if (!has_room(room, active, out)) return INSUFFICIENT_SIZE;
    return active ? SUCCESS : NOT_FOUND;
}

GETTER(nvmlDeviceGetAccountingMode, unsigned, IS_WHOLE, d->accounting)
GETTER(nvmlDeviceGetAccountingBufferSize, unsigned, IS_WHOLE, FINISHED_KEPT)

int nvmlDeviceGetAccountingPids(Device *d, unsigned *room, unsigned *out) {
    DEVICE_CALL(IS_WHOLE && d->accounting);
    const Load *found[MAX_PROCESSES];
    unsigned all = find_processes(d, NULL, 0, call.now, found), count = MIN(all, FINISHED_KEPT);
    if (!has_room(room, count, out)) return INSUFFICIENT_SIZE;
    for (unsigned i = 0; i < count; i++) out[i] = found[all - count + i]->pid;
    return SUCCESS;
}

typedef struct {
    unsigned util, memory_util;
    uint64_t peak_memory, elapsed_ms, started;
    unsigned running, reserved[5];
} AccountingStats;

int nvmlDeviceGetAccountingStats(Device *d, unsigned pid, AccountingStats *out) {
    DEVICE_CALL(IS_WHOLE && d->accounting);
    int64_t from = INT64_MAX, end = 0;
    for (const Load *load = d->loads; load < d->loads + d->load_count; load++)
        if (pid && load->pid == pid && load->start <= call.now) {
            from = MIN(from, load->start);
            end = MAX(end, load->end);
        }
    if (!end) return NOT_FOUND;
    int64_t to = MIN(end, call.now);
    *out = (AccountingStats){
        .util = summarize(d, pid, UTIL, from, to).mean + 0.5,
        .memory_util = summarize(d, pid, DRAM, from, to).mean + 0.5,
        .peak_memory = reading(&call, summarize(d, pid, MEMORY, from, to).peak * MIB),
        .elapsed_ms = end > call.now ? 0 : (end - from) / 1000,
        .started = from + clock_us(CLOCK_REALTIME) - call.now,
        .running = end > call.now,
    };
    return SUCCESS;
}
