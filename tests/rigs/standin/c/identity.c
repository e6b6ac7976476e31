/* Which devices there are, and what does not change about them. */
#include "standin.h"
#include <errno.h>
#include <time.h>

#define BUS_ID "00000000:%02X:00.0"
#define MIG_SLOTS 7
#define HAS_MIG (IS_CARD && !d->is_integrated && (d->capability == 80 || d->capability >= 90))
#define EACH_DEVICE(d) for (Device *d = state.devices; d < state.devices + state.device_count; d++)

static int copy_text(char *out, unsigned size, const char *text) {
    return snprintf(out, size, "%s", text) < size ? SUCCESS : INSUFFICIENT_SIZE;
}

static unsigned bus(const Device *d) { return 0x17 + 8 * d->index; }

int nvmlSystemGetDriverVersion(char *out, unsigned size) {
    SYSTEM_CALL;
    return copy_text(out, size, state.driver);
}

int nvmlSystemGetNVMLVersion(char *out, unsigned size) {
    SYSTEM_CALL;
    char version[64];
    snprintf(version, sizeof version, "%d.%s", state.cuda / 1000, state.driver);
    return copy_text(out, size, version);
}

#define SYSTEM_GETTER(name, value)    \
    int name(int *out) {              \
        SYSTEM_CALL;                  \
        *out = reading(&call, value); \
        return SUCCESS;               \
    }
SYSTEM_GETTER(nvmlSystemGetCudaDriverVersion, state.cuda)
SYSTEM_GETTER(nvmlSystemGetCudaDriverVersion_v2, state.cuda)

static bool is_closed_by_cgroup(const Device *d) {
    char path[32];
    snprintf(path, sizeof path, "/dev/nvidia%d", d->card->minor);
    return access(path, R_OK) && errno == EPERM;
}

/* A card that the driver could not start is not counted, and later ones move up. */
static bool is_listed(Device *d) {
    Call call = {.name = "nvmlDeviceGetCount_v2", .device = d, .now = clock_us(CLOCK_MONOTONIC)};
    if (fault(&call, "device-cgroup") && is_closed_by_cgroup(d)) return false;
    return !fault(&call, "unlisted");
}

static int listed_before(int number) {
    int count = 0;
    for (int i = 0; i < number; i++) count += is_listed(&state.devices[i]);
    return count;
}

SYSTEM_GETTER(nvmlDeviceGetCount_v2, listed_before(state.card_count))

/* A look-up meets the faults of the device that it finds, as with a lost GPU. One that searches
   opens each card that it passes: nvml.h warns of that for UUIDs alone. */
static int give_handle(const char *name, Device *found, Device **out, int otherwise, bool searches) {
    ENTER(name, found, false);
    for (int i = 0; searches && i < (found ? found->index : state.card_count); i++)
        if (is_listed(&state.devices[i])) open_card(&state.devices[i]);
    if (found) open_card(found->card);
    *out = found;
    return found ? SUCCESS : otherwise;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device **out) {
    Device *found = NULL;
    EACH_DEVICE (d)
        if (IS_CARD && is_listed(d) && listed_before(d->number) == index) found = d;
    return give_handle(__func__, found, out, INVALID_ARGUMENT, false);
}

int nvmlDeviceGetHandleByUUID(const char *uuid, Device **out) {
    Device *found = NULL;
    EACH_DEVICE (d)
        if (!strcmp(d->uuid, uuid) && is_listed(d)) found = d;
    return give_handle(__func__, found, out, NOT_FOUND, true);
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, Device **out) {
    Device *found = NULL;
    unsigned wanted = 0;
    sscanf(bus_id, "%*x:%x", &wanted);
    EACH_DEVICE (d)
        if (IS_CARD && bus(d) == wanted && is_listed(d)) found = d;
    return give_handle(__func__, found, out, NOT_FOUND, false);
}

int nvmlDeviceGetName(Device *d, char *out, unsigned size) {
    DEVICE_CALL(true);
    return copy_text(out, size, d->name);
}

int nvmlDeviceGetUUID(Device *d, char *out, unsigned size) {
    DEVICE_CALL(true);
    return copy_text(out, size, d->uuid);
}

typedef struct {
    char legacy_id[16];
    unsigned domain, bus, device, device_id, subsystem_id;
    char id[32];
} PciInfo;

int nvmlDeviceGetPciInfo_v3(Device *d, PciInfo *out) {
    DEVICE_CALL(true);
    *out = (PciInfo){.bus = bus(d), .device_id = 0x10DE};
    snprintf(out->id, sizeof out->id, BUS_ID, out->bus);
    return copy_text(out->legacy_id, sizeof out->legacy_id, out->id + 4);
}

int nvmlDeviceGetCudaComputeCapability(Device *d, int *major, int *minor) {
    DEVICE_CALL(IS_CARD);
    *major = d->capability / 10;
    *minor = d->capability % 10;
    return SUCCESS;
}

GETTER(nvmlDeviceGetIndex, unsigned, true, IS_CARD ? listed_before(d->number) : d->slot)
GETTER(nvmlDeviceGetNumaNodeId, unsigned, IS_CARD && d->numa_node >= 0, d->numa_node)
GETTER(nvmlDeviceGetMinorNumber, unsigned, IS_CARD, d->minor)
GETTER(nvmlDeviceGetPersistenceMode, unsigned, IS_CARD, 1)
GETTER(nvmlDeviceGetComputeMode, unsigned, IS_CARD, 0)
GETTER(nvmlDeviceGetDisplayActive, unsigned, IS_CARD, 0)
GETTER(nvmlDeviceGetDisplayMode, unsigned, IS_CARD, 0)
GETTER(nvmlDeviceIsMigDeviceHandle, unsigned, true, !IS_CARD)
GETTER(nvmlDeviceGetMaxMigDeviceCount, unsigned, true, HAS_MIG ? MIG_SLOTS : 0)
GETTER(nvmlDeviceGetGpuInstanceId, unsigned, !IS_CARD, d->gpu_instance)
GETTER(nvmlDeviceGetComputeInstanceId, unsigned, !IS_CARD, d->compute_instance)

int nvmlDeviceGetMigMode(Device *d, unsigned *current, unsigned *pending) {
    DEVICE_CALL(HAS_MIG);
    *current = *pending = d->is_split;
    return SUCCESS;
}

int nvmlDeviceGetMigDeviceHandleByIndex(Device *d, unsigned slot, Device **out) {
    DEVICE_CALL(HAS_MIG);
    EACH_DEVICE (slice)
        if (slice != d && slice->card == d && slice->slot == slot) {
            *out = slice;
            return SUCCESS;
        }
    return slot < MIG_SLOTS ? NOT_FOUND : INVALID_ARGUMENT;
}

int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(Device *d, Device **out) {
    DEVICE_CALL(true);
    *out = d->card;
    return IS_CARD ? INVALID_ARGUMENT : SUCCESS;
}

typedef struct {
    unsigned sm_count, copiers, decoders, encoders, jpeg_decoders, flow_engines;
    unsigned gpu_slices, compute_slices;
    uint64_t memory_mib;
} Attributes;

/* "3g.40gb", or "1c.3g.40gb" */
static const char *profile(const Device *slice) { return strrchr(slice->name, ' ') + 1; }

/* How many sevenths of its card a device has; also its count of video and JPEG decoders. */
unsigned gpu_slices(const Device *d) {
    return IS_CARD ? MIG_SLOTS : atoi(profile(d)[1] == 'c' ? profile(d) + 3 : profile(d));
}

int nvmlDeviceGetAttributes_v2(Device *d, Attributes *out) {
    DEVICE_CALL(!IS_CARD);
    unsigned n = gpu_slices(d);
    *out = (Attributes){d->sm_count, n, n, 0, n, 0, n, atoi(profile(d)), d->total_mib};
    return SUCCESS;
}

/* Asked for by nvitop, which takes a missing symbol for a broken driver. */
#define UNSUPPORTED(name)   \
    int name(Device *d) {   \
        DEVICE_CALL(false); \
        return SUCCESS;     \
    }
UNSUPPORTED(nvmlDeviceGetDriverModel)
UNSUPPORTED(nvmlDeviceGetDriverModel_v2)
UNSUPPORTED(nvmlDeviceGetSerial)
UNSUPPORTED(nvmlDeviceGetTotalEccErrors)

/* Asked for by Slurm's gpu/nvml plugin, which dies of a missing symbol. */
UNSUPPORTED(nvmlDeviceGetApplicationsClock)
UNSUPPORTED(nvmlDeviceGetNvLinkRemotePciInfo_v2)
UNSUPPORTED(nvmlDeviceGetNvLinkState)
UNSUPPORTED(nvmlDeviceGetSupportedGraphicsClocks)
UNSUPPORTED(nvmlDeviceGetSupportedMemoryClocks)
UNSUPPORTED(nvmlDeviceResetApplicationsClocks)
UNSUPPORTED(nvmlDeviceSetApplicationsClocks)

int nvmlDeviceGetCpuAffinity(Device *d, unsigned words, unsigned long *cpus) {
    DEVICE_CALL(IS_CARD);
    unsigned bits = 8 * sizeof *cpus, count = MIN(sysconf(_SC_NPROCESSORS_ONLN), words * bits);
    memset(cpus, 0, words * sizeof *cpus);
    for (unsigned cpu = 0; cpu < count; cpu++) cpus[cpu / bits] |= 1UL << cpu % bits;
    return SUCCESS;
}
