/* What every call passes through: initialization, the lock, the call log and the faults. */
#include "standin.h"
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <time.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int init_count, calls_fd = -1;
static uint64_t open_cards;

/* The newest active fault with this effect on the call. A card's faults reach its slices. */
const Fault *fault_at(const Call *call, const char *effect, int64_t at) {
    const Device *d = call->device;
    for (int i = state.fault_count - 1; i >= 0; i--) {
        const Fault *f = &state.faults[i];
        bool on_device =
            f->device == ANY || (d && (f->device == d->number || f->device == d->index));
        if (on_device && f->start <= at && at < f->end && !strcmp(f->effect, effect) &&
            !strncmp(f->call, call->name, strlen(f->call)))
            return f;
    }
    return NULL;
}

const Fault *fault(const Call *call, const char *effect) {
    return fault_at(call, effect, call->now);
}

/* A card stays open until the last shutdown. */
void open_card(const Device *card) {
    open_cards |= 1ULL << card->number;
    state_hold(card->number);
}

double reading(const Call *call, double truth) {
    const Fault *override = fault(call, "value");
    return override ? override->value : truth;
}

static void refresh(Call *call) {
    call->now = clock_us(CLOCK_MONOTONIC);
    state_refresh(call->now);
}

static void pause_call(Call *call, int64_t duration_us) {
    pthread_mutex_unlock(&lock);
    usleep(duration_us);
    pthread_mutex_lock(&lock);
    refresh(call);
}

/* Spins, as an ioctl does in the kernel: the time counts as the client's CPU time. */
static void burn(int64_t duration_us) {
    int64_t until = clock_us(CLOCK_THREAD_CPUTIME_ID) + duration_us;
    while (clock_us(CLOCK_THREAD_CPUTIME_ID) < until) continue;
}

static int apply_faults(Call *call) {
    if (calls_fd >= 0)
        dprintf(calls_fd, "%d %d %s\n", getpid(), call->device ? call->device->number : ANY,
                call->name);
    refresh(call);
    const Fault *found = fault(call, "cost");
    if (found) burn(found->value * 1e6);
    found = fault(call, "delay");
    if (found) pause_call(call, found->value * 1e6);
    while (fault(call, "hang")) pause_call(call, 20000);
    if (fault(call, "deaf-hang")) {
        sigset_t all, before;
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, &before);
        while (fault(call, "deaf-hang")) pause_call(call, 20000);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    found = fault(call, "error");
    return found ? found->value : SUCCESS;
}

Call enter(const char *name, Device *device, bool needs_device) {
    pthread_mutex_lock(&lock);
    Call call = {.name = name, .device = device};
    bool known = device >= state.devices && device < state.devices + state.device_count;
    if (!init_count) call.error = UNINITIALIZED;
    else if (needs_device && !known) call.error = INVALID_ARGUMENT;
    else call.error = apply_faults(&call);
    return call;
}

void leave(Call *call) { pthread_mutex_unlock(&lock); }

static void close_files(void) {
    state_close();
    if (calls_fd >= 0) close(calls_fd);
    calls_fd = -1;
}

/* NVML does not survive a fork. */
static void forget_parent(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    init_count = open_cards = 0;
    close_files();
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_parent);
}

/* Always reads the state afresh, so that one process can meet one machine after another. */
static int initialize(const char *name, bool attach) {
    pthread_mutex_lock(&lock);
    Call call __attribute__((cleanup(leave))) = {.name = name};
    close_files();
    calls_fd = open_in_state_dir("calls", O_WRONLY | O_APPEND);
    call.error = state_open() ? apply_faults(&call) : DRIVER_NOT_LOADED;
    if (!call.error) init_count++;
    if (!init_count) {
        close_files();
        return call.error;
    }
    state_hold(ANY);
    bool open_all = attach && fault(&call, "init-opens-all");
    for (int i = 0; i < state.card_count; i++)
        if (open_all || open_cards >> i & 1) open_card(&state.devices[i]);
    return call.error;
}

#define NO_ATTACH 2
int nvmlInit_v2(void) { return initialize(__func__, true); }
int nvmlInitWithFlags(unsigned flags) { return initialize(__func__, !(flags & NO_ATTACH)); }

int nvmlShutdown(void) {
    SYSTEM_CALL;
    if (--init_count) return SUCCESS;
    open_cards = 0;
    close_files();
    return SUCCESS;
}

const char *nvmlErrorString(int code) { return "Stand-in error"; }
