/* Follows the file `state`, to which machine.py appends one line per device, load, end or fault. */
#include "standin.h"
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

#define LEASE_CHECK_US 50000

State state;
static int state_fd = -1;
static off_t bytes_read;
static int64_t leases_checked;
static char *words;

int64_t clock_us(int clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

int open_in_state_dir(const char *name, int flags) {
    const char *directory = getenv("NVML_STANDIN_DIR");
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", directory ? directory : "/run/nvml-standin", name);
    return open(path, flags | O_CLOEXEC);
}

static const char *word(void) { return strsep(&words, "\t") ?: ""; }
static int64_t integer(void) { return atoll(word()); }
#define READ_TEXT(field) snprintf(field, sizeof field, "%s", word())
#define APPEND(array, count) (array = realloc(array, (count + 1) * sizeof *array), &array[count++])

static void read_machine(void) {
    READ_TEXT(state.driver);
    state.cuda = integer();
    state.booted = integer();
    state.ring_offset = integer();
}

static void read_device(void) {
    Device *d = &state.devices[state.device_count];
    d->number = state.device_count++;
    d->card = &state.devices[integer()];
    d->index = d->card->number;
    READ_TEXT(d->uuid);
    READ_TEXT(d->name);
    int *fields[] = {
        &d->total_mib, &d->sm_count, &d->slot, &d->gpu_instance, &d->compute_instance,
        &d->minor, &d->capability, &d->reserved_mib, &d->idle_w, &d->limit_w, &d->has_fan,
        &d->accounting, &d->is_split, &d->numa_node, &d->is_integrated, &d->module_w,
        &d->counts_module_energy,
    };
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) *fields[i] = integer();
    if (IS_CARD) state.card_count++;
    else d->card->is_split = true;
}

static void read_load(void) {
    Device *device = &state.devices[integer()], *card = device->card;
    Load *load = APPEND(card->loads, card->load_count);
    *load = (Load){.device = device};
    load->id = integer();
    load->start = integer();
    load->end = integer();
    load->pid = integer();
    load->leased = integer();
    READ_TEXT(load->kind);
    for (int64_t until = 0; words;) {
        Row *row = APPEND(load->rows, load->row_count);
        row->until = until += integer();
        for (int metric = 0; metric < METRICS; metric++) row->level[metric] = atof(word());
    }
    if (load->start < card->energy_until) card->energy_from = 0; /* backdated: add up anew */
}

static void read_fault(void) {
    Fault *fault = APPEND(state.faults, state.fault_count);
    fault->device = integer();
    fault->id = integer();
    fault->start = integer();
    fault->end = integer();
    READ_TEXT(fault->effect);
    READ_TEXT(fault->call);
    fault->value = atof(word());
}

#define EACH_LOAD(load)                                                                 \
    for (Device *card = state.devices; card < state.devices + state.card_count; card++) \
        for (Load *load = card->loads; load < card->loads + card->load_count; load++)

static void read_end(void) {
    int64_t id = integer(), at = integer();
    EACH_LOAD (load)
        if (load->id == id) load->end = MIN(load->end, at);
    for (Fault *fault = state.faults; fault < state.faults + state.fault_count; fault++)
        if (fault->id == id) fault->end = MIN(fault->end, at);
}

static void read_new_lines(void) {
    off_t size = lseek(state_fd, 0, SEEK_END) - bytes_read;
    if (size <= 0) return;
    char *text = calloc(size + 1, 1), *newline;
    if (pread(state_fd, text, size, bytes_read) < 0) abort();
    for (char *line = text; (newline = strchr(line, '\n')); line = newline + 1) {
        bytes_read += newline + 1 - line;
        *newline = 0;
        words = line;
        const char *type = word();
        if (!strcmp(type, "machine")) read_machine();
        else if (!strcmp(type, "device")) read_device();
        else if (!strcmp(type, "load")) read_load();
        else if (!strcmp(type, "fault")) read_fault();
        else if (!strcmp(type, "end")) read_end();
    }
    free(text);
}

/* A lease that no one locks any more ended at its last renewal: see lease.py. */
static void check_lease(Load *load) {
    char name[64];
    snprintf(name, sizeof name, "leases/%lld", (long long)load->id);
    int fd = open_in_state_dir(name, O_RDONLY);
    if (fd < 0) return;
    struct stat lease;
    if (!flock(fd, LOCK_SH | LOCK_NB) && !fstat(fd, &lease)) {
        load->end = MIN(load->end, lease.st_mtim.tv_sec * 1000000LL + lease.st_mtim.tv_nsec / 1000);
        load->leased = false;
    }
    close(fd);
}

void state_refresh(int64_t now) {
    read_new_lines();
    if (now - leases_checked < LEASE_CHECK_US) return;
    leases_checked = now;
    EACH_LOAD (load)
        if (load->leased) check_lease(load);
}

void state_close(void) {
    if (state_fd >= 0) close(state_fd);
    state_fd = -1;
}

bool state_open(void) {
    state_close();
    EACH_LOAD (load) free(load->rows);
    for (int i = 0; i < state.card_count; i++) free(state.devices[i].loads);
    free(state.faults);
    memset(state.devices, 0, state.device_count * sizeof(Device));
    state.faults = NULL;
    state.device_count = state.card_count = state.fault_count = bytes_read = leases_checked = 0;
    state_fd = open_in_state_dir("state", O_RDONLY);
    return state_fd >= 0;
}

/* Locks the byte at our pid until the file closes: in the first 4 GiB for ANY, and in 4 GiB of its
   own for each card. Machine.in_use and Machine.open_cards look for these. */
void state_hold(int card) {
    off_t at = ((off_t)(card + 1) << 32) + getpid();
    fcntl(state_fd, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK, .l_start = at, .l_len = 1});
}
