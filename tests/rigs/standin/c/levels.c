/* Adds up the loads of a device over time. */
#include "standin.h"

bool runs_on(const Load *load, const Device *d) {
    return IS_CARD || load->device->gpu_instance == d->gpu_instance;
}

/* The load's level at a time; lowers `change` to when that level may next change. */
static double load_level(const Load *load, Metric metric, int64_t at, int64_t *change) {
    if (at >= load->end) return 0;
    if (at < load->start) {
        *change = MIN(*change, load->start);
        return 0;
    }
    int low = 0, high = load->row_count - 1;
    int64_t phase = (at - load->start) % load->rows[high].until;
    while (low < high) {
        int middle = (low + high) / 2;
        if (load->rows[middle].until > phase) high = middle;
        else low = middle + 1;
    }
    *change = MIN(*change, load->end);
    if (load->row_count > 1) *change = MIN(*change, at - phase + load->rows[low].until);
    return load->rows[low].level[metric];
}

static double capacity(const Device *d, Metric metric) {
    if (metric == MEMORY || metric == MANAGED) return d->total_mib - d->reserved_mib;
    return metric == POWER ? d->limit_w - d->idle_w : 100;
}

/* Loads that ask for more than there is share it in proportion. */
static double device_level(const Device *d, int pid, Metric metric, int64_t at, int64_t *change) {
    double all = 0, own = 0, most = capacity(d, metric);
    for (const Load *load = d->card->loads; load < d->card->loads + d->card->load_count; load++) {
        if (at >= load->end || !runs_on(load, d)) continue;
        double level = load_level(load, metric, at, change);
        all += level;
        if (pid == ANY || pid == load->pid) own += level;
    }
    return all > most ? own * most / all : own;
}

Summary summarize(const Device *device, int pid, Metric metric, int64_t from, int64_t to) {
    Summary summary = {0, 0};
    for (int64_t at = from, change; at < to; at = change) {
        change = to;
        double level = device_level(device, pid, metric, at, &change);
        summary.mean += level * (change - at) / (to - from);
        summary.peak = MAX(summary.peak, level);
    }
    return summary;
}

double level_at(const Device *device, int pid, Metric metric, int64_t at) {
    return summarize(device, pid, metric, at, at + 1).mean;
}
