/* Preloaded, it moves the clocks of a process on by `skipped_s`, for Python and stand-in alike. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <time.h>

double skipped_s;

int clock_gettime(clockid_t clock, struct timespec *time) {
    static int (*real)(clockid_t, struct timespec *);
    if (!real) real = dlsym(RTLD_NEXT, "clock_gettime");
    int status = real(clock, time);
    if (status || (clock != CLOCK_MONOTONIC && clock != CLOCK_REALTIME)) return status;
    int64_t ns = time->tv_sec * 1000000000LL + time->tv_nsec + (int64_t)(skipped_s * 1e9);
    *time = (struct timespec){ns / 1000000000, ns % 1000000000};
    return 0;
}
