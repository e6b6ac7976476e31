/* What the stand-in's parts share. Times are microseconds of CLOCK_MONOTONIC. */
#define _GNU_SOURCE
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    SUCCESS = 0,
    UNINITIALIZED = 1,
    INVALID_ARGUMENT = 2,
    NOT_SUPPORTED = 3,
    NO_PERMISSION = 4,
    NOT_FOUND = 6,
    INSUFFICIENT_SIZE = 7,
    DRIVER_NOT_LOADED = 9,
    VERSION_MISMATCH = 25,
};
#define ANY (-1)
#define MIB (1024.0 * 1024.0)
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* In the order of loads.Levels. POWER is watts above idle, MEMORY is MiB and MANAGED a part of it,
   the rest percent. */
typedef enum {
    UTIL, MEMORY, POWER, SM, TENSOR, DRAM, ENCODER, DECODER, JPEG, MANAGED, METRICS
} Metric;

typedef struct {
    int64_t until; /* since the start of the load's cycle */
    double level[METRICS];
} Row;

typedef struct Device Device;

typedef struct {
    int64_t id, start, end;
    Device *device;
    int pid, leased, row_count;
    char kind[16];
    Row *rows;
} Load;

struct Device {
    Device *card; /* itself, unless it is a slice */
    char uuid[96], name[96];
    int number, index, minor, slot, gpu_instance, compute_instance, sm_count, capability;
    int total_mib, reserved_mib, idle_w, limit_w, has_fan, accounting, is_split;
    int numa_node, is_integrated, module_w, counts_module_energy;
    Load *loads; /* on a card, with those of its slices */
    int load_count;
    int64_t energy_from, energy_until;
    double energy_mj;
};

typedef struct {
    int64_t id, start, end;
    int device;
    double value;
    char effect[32], call[64];
} Fault;

typedef struct {
    char driver[32];
    int cuda, device_count, card_count, fault_count;
    int64_t booted, ring_offset;
    Device devices[256]; /* cards first, in NVML's order */
    Fault *faults;
} State;
extern State state;

/* state.c */
int64_t clock_us(int clock);
int open_in_state_dir(const char *name, int flags);
bool state_open(void);
void state_hold(int card);
void state_close(void);
void state_refresh(int64_t now);

/* levels.c; a slice stands for its whole GPU instance */
typedef struct {
    double mean, peak;
} Summary;
bool runs_on(const Load *load, const Device *device);
Summary summarize(const Device *device, int pid, Metric metric, int64_t from, int64_t to);
double level_at(const Device *device, int pid, Metric metric, int64_t at);

/* call.c */
typedef struct {
    const char *name;
    Device *device;
    int64_t now;
    int error;
} Call;
Call enter(const char *name, Device *device, bool needs_device);
void leave(Call *call);
const Fault *fault(const Call *call, const char *effect);
const Fault *fault_at(const Call *call, const char *effect, int64_t at);
double reading(const Call *call, double truth);
void open_card(const Device *card);

/* identity.c */
unsigned gpu_slices(const Device *device);

/* ring.c; an entry is named by the end of the step that it covers */
#define EACH_RING_ENTRY(end)                                                              \
    for (int64_t end = (call.now / RING_STEP_US - RING_SIZE + 1) * RING_STEP_US; end <= call.now; \
         end += RING_STEP_US)
uint64_t ring_stamp(const Call *call, int64_t end);
bool in_ring_hole(const Call *call, int64_t end);
unsigned whole_percent(const Call *call, double percent);

/* Opens an NVML function: locks until it returns, counts it and applies its faults. */
#define ENTER(name, device, needs_device)                                          \
    Call call __attribute__((cleanup(leave))) = enter(name, device, needs_device); \
    if (call.error) return call.error
#define SYSTEM_CALL ENTER(__func__, NULL, false)
#define DEVICE_CALL(supported) \
    ENTER(__func__, d, true);  \
    if (!(supported)) return NOT_SUPPORTED

/* An NVML function that gives one number about the device `d`. */
#define GETTER(name, type, supported, value)        \
    int name(Device *d, type *out) {                \
        DEVICE_CALL(supported);                     \
        *out = (type)(reading(&call, value) + 0.5); \
        return SUCCESS;                             \
    }

#define IS_CARD (d->card == d)
#define IS_WHOLE (IS_CARD && !d->is_split)
#define NEEDS_ROOT (d->is_split && geteuid() != 0)

#define POINT_WINDOW_US 166667
#define RING_STEP_US 180000
#define RING_SIZE 71
