#ifndef GPUEFF_STUB_H
#define GPUEFF_STUB_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct identity {
	uid_t uid;
	gid_t gid;
	gid_t *groups;
	int group_count;
};

struct stub {
	char **argv;
	char **env;
	const struct identity *user; /* NULL keeps the caller's. */
	int deadline_ms;
	char output[8192]; /* Afterwards: the start of its standard output and error. */
};

/* True if it exited with 0 in time. Returns soon after the deadline, whatever the stub does. */
__attribute__((visibility("hidden"))) bool run_stub(struct stub *stub);

#endif
