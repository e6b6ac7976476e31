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
    if (fault(&call, "no-processes")) count = 0;
    if (!has_room(room, count, out)) return INSUFFICIENT_SIZE;
    for (unsigned i = 0; i < count; i++) {
        const Device *on = found[i]->device;
        double mib = level_at(on, found[i]->pid, MEMORY, call.now) -
                     level_at(on, found[i]->pid, MANAGED, call.now);
        uint64_t bytes = reading(&call, MAX(mib, 0) * MIB);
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

#define USE_METRICS 5
#define MAX_USES (MAX_PROCESSES * RING_SIZE)

typedef struct {
    uint64_t timestamp;
    unsigned pid, percent[USE_METRICS], optical_flow;
} Use;
static Use uses[MAX_USES]; /* under the lock */

static Use use_of(const Call *call, int pid, uint64_t stamp, const double *sums, int entries) {
    Use use = {stamp, pid};
    for (int m = 0; m < USE_METRICS; m++) use.percent[m] = whole_percent(call, sums[m] / entries);
    return use;
}

/* Fills `uses` from the ring's entries after the cursor, and counts them. As in nvml.h and public
   captures, a process that worked gets one: its mean, with the stamp of its last busy entry. */
static unsigned find_uses(Call call, uint64_t cursor) {
    static const Metric metrics[USE_METRICS] = {UTIL, DRAM, ENCODER, DECODER, JPEG};
    if (fault(&call, "no-processes")) return 0;
    bool per_entry = fault(&call, "process-use-per-entry");
    const Load *found[MAX_PROCESSES];
    int64_t oldest = call.now - (RING_SIZE + 1) * RING_STEP_US;
    unsigned processes = find_processes(call.device, NULL, oldest, call.now, found), count = 0;
    for (unsigned i = 0; i < processes; i++) {
        double sums[USE_METRICS] = {0};
        uint64_t last_busy = 0;
        int pid = found[i]->pid, entries = 0;
        EACH_RING_ENTRY (end) {
            uint64_t stamp = ring_stamp(&call, end);
            if (stamp <= cursor || in_ring_hole(&call, end)) continue;
            entries++;
            const Fault *stuck = fault_at(&call, "stuck-util", end);
            if (stuck && !stuck->value) continue;
            double means[USE_METRICS];
            for (int m = 0; m < USE_METRICS; m++) {
                means[m] = summarize(call.device, pid, metrics[m], end - RING_STEP_US, end).mean;
                sums[m] += means[m];
                if (means[m] > 0) last_busy = stamp;
            }
            if (per_entry && last_busy == stamp) uses[count++] = use_of(&call, pid, stamp, means, 1);
        }
        if (!per_entry && last_busy) uses[count++] = use_of(&call, pid, last_busy, sums, entries);
    }
    return count;
}

/* A size probe is answered with room to spare, since the ring moves on before the second call. */
static int check_room(unsigned *room, unsigned count, const void *out) {
    if (!count) return NOT_FOUND;
    if (has_room(room, count, out)) return SUCCESS;
    *room += 100;
    return INSUFFICIENT_SIZE;
}

typedef struct {
    unsigned pid;
    uint64_t timestamp;
    unsigned percent[4];
} ProcessSample;

int nvmlDeviceGetProcessUtilization(Device *d, ProcessSample *out, unsigned *room,
                                    uint64_t cursor) {
    DEVICE_CALL(IS_WHOLE && d->capability >= 50);
    int result = check_room(room, find_uses(call, cursor), out);
    for (unsigned i = 0; result == SUCCESS && i < *room; i++) {
        out[i] = (ProcessSample){uses[i].pid, uses[i].timestamp};
        memcpy(out[i].percent, uses[i].percent, sizeof out[i].percent);
    }
    return result;
}

typedef struct {
    unsigned version, room;
    uint64_t cursor;
    Use *out;
} UseQuery;

int nvmlDeviceGetProcessesUtilizationInfo(Device *d, UseQuery *query) {
    DEVICE_CALL(IS_WHOLE && d->capability >= 50);
    if (query->version != (sizeof *query | 1 << 24)) return VERSION_MISMATCH;
    int result = check_room(&query->room, find_uses(call, query->cursor), query->out);
    if (result == SUCCESS) memcpy(query->out, uses, query->room * sizeof *uses);
    return result;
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
    double peak_mib =
        summarize(d, pid, MEMORY, from, to).peak - summarize(d, pid, MANAGED, from, to).peak;
    *out = (AccountingStats){
        .util = summarize(d, pid, UTIL, from, to).mean + 0.5,
        .memory_util = summarize(d, pid, DRAM, from, to).mean + 0.5,
        .peak_memory = reading(&call, MAX(peak_mib, 0) * MIB),
        .elapsed_ms = end > call.now ? 0 : (end - from) / 1000,
        .started = from + clock_us(CLOCK_REALTIME) - call.now,
        .running = end > call.now,
    };
    return SUCCESS;
}
