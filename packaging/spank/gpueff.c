/*
 * gpueff's SPANK plugin: runs the stubs that slurm.conf would name, and never fails a job.
 *
 *     optional /path/to/gpueff.so [hooks=DIR] [deadline_s=SECONDS]
 */
#define _GNU_SOURCE
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include <slurm/slurm.h>
#include <slurm/spank.h>

#include "stub.h"

SPANK_PLUGIN(gpueff, 1)

/* `gpueff doctor` looks for this in the file. */
const char gpueff_built_for[] = "gpueff-spank built for Slurm " SLURM_RELEASE;

#define DEFAULT_HOOKS "/etc/gpueff/hooks"
#define QUIET "GPUEFF_QUIET"
/* From srun to slurmstepd. Only names that start with SLURM_ survive --export=NONE. */
#define OWN_JOB "SLURM_GPUEFF_OWN_JOB"
#define OWN_OUTPUT "SLURM_GPUEFF_OWN_OUTPUT"

enum { DEFAULT_DEADLINE_S = 10, MAX_DEADLINE_S = 600 };

/* Each srun and each step has a process of its own. */
static bool quiet, began_outside_job, is_batch, ends_job;
static uint32_t tasks_left;
static int worst_status; /* Of the step's tasks on this node, as wait(2) gives it. */
static char output_path[PATH_MAX]; /* Where the job's standard error goes. */

static const char *argument(const char *start, int count, char **words)
{
	for (int i = 0; i < count; i++)
		if (!strncasecmp(words[i], start, strlen(start)))
			return words[i] + strlen(start);
	return NULL;
}

static void stub_path(char path[PATH_MAX], const char *name, int count, char **words)
{
	const char *hooks = argument("hooks=", count, words);

	snprintf(path, PATH_MAX, "%s/%s", hooks && *hooks ? hooks : DEFAULT_HOOKS, name);
}

static int deadline_ms(int count, char **words)
{
	const char *given = argument("deadline_s=", count, words);
	double deadline_s = given ? strtod(given, NULL) : 0;

	if (!(deadline_s > 0 && deadline_s <= MAX_DEADLINE_S))
		deadline_s = DEFAULT_DEADLINE_S;
	return (int)(deadline_s * 1000);
}

static int run_node_hook(const char *name, int count, char **words)
{
	char path[PATH_MAX];
	struct stub stub = {
		.argv = (char *[]){ path, "--spank", NULL },
		.env = environ,
		.deadline_ms = deadline_ms(count, words),
	};

	stub_path(path, name, count, words);
	if (!run_stub(&stub))
		slurm_error("gpueff: %s is missing, failed or took over %g s", path,
			    stub.deadline_ms / 1000.0);
	return ESPANK_SUCCESS;
}

int slurm_spank_job_prolog(spank_t spank, int count, char **words)
{
	return run_node_hook("prolog", count, words);
}

int slurm_spank_job_epilog(spank_t spank, int count, char **words)
{
	return run_node_hook("epilog", count, words);
}

static int take_option(int value, const char *text, int remote)
{
	quiet = text && !strcasecmp(text, "quiet");
	if (quiet || remote)
		return 0;
	slurm_error("--gpueff takes only \"quiet\"");
	return -1;
}

int slurm_spank_init(spank_t spank, int count, char **words)
{
	static struct spank_option option = {
		.name = "gpueff",
		.arginfo = "quiet",
		.usage = "Leave out the summary of GPU use at the job's end.",
		.has_arg = 1,
		.cb = take_option,
	};

	began_outside_job = !getenv("SLURM_JOB_ID") && !getenv("SLURM_JOBID");
	spank_option_register(spank, &option);
	return ESPANK_SUCCESS;
}

/*
 * The last value that srun was given for an option, to be freed, or NULL. SPANK does not tell, so
 * the command line is read. `name` is as short as srun lets it be cut; `letter` may be 0.
 */
static char *srun_option(spank_t spank, char letter, const char *name)
{
	FILE *line = fopen("/proc/self/cmdline", "re");
	char *word = NULL, *value = NULL, **command;
	int command_length = 0, left = 0;
	bool value_follows = false;
	size_t size = 0;

	if (!line)
		return NULL;
	while (getdelim(&word, &size, '\0', line) > 0)
		left++;
	rewind(line);
	spank_get_item(spank, S_JOB_ARGV, &command_length, &command);
	while (left-- > command_length && getdelim(&word, &size, '\0', line) > 0) {
		const char *given = NULL;

		if (value_follows) {
			given = word;
			value_follows = false;
		} else if (letter && word[0] == '-' && word[1] == letter) {
			given = word + 2;
			value_follows = !*given;
		} else if (!strncmp(word, name, strlen(name))) {
			given = strchr(word, '=');
			value_follows = !given;
			given = given ? given + 1 : "";
		}
		if (given) {
			free(value);
			value = strdup(given);
		}
	}
	free(word);
	fclose(line);
	return value;
}

/* srun writes the job's standard error itself, so only it can tell slurmstepd the file's name. */
static void pass_on_output(spank_t spank)
{
	char *error = srun_option(spank, 'e', "--er"), *output = srun_option(spank, 'o', "--ou");
	char own[PATH_MAX] = "";
	const char *names[] = { error, getenv("SLURM_STDERRMODE"), output,
				getenv("SLURM_STDOUTMODE"), own };
	const char **name = names;

	if (readlink("/proc/self/fd/2", own, sizeof(own) - 1) < 0)
		own[0] = '\0';
	while (!*name)
		name++;
	setenv(OWN_OUTPUT, *name, 1);
	free(error);
	free(output);
}

/* In srun. Only one that made its own allocation takes the job along when it ends. */
int slurm_spank_local_user_init(spank_t spank, int count, char **words)
{
	char *joined_job = srun_option(spank, 0, "--jobi");

	if (began_outside_job && !joined_job) {
		setenv(OWN_JOB, "1", 1);
		pass_on_output(spank);
	}
	free(joined_job);
	return ESPANK_SUCCESS;
}

static bool is_set(spank_t spank, const char *name)
{
	char value[4];
	spank_err_t result = spank_getenv(spank, name, value, sizeof(value));

	return result == ESPANK_NOSPACE || (result == ESPANK_SUCCESS && *value && strcmp(value, "0"));
}

int slurm_spank_init_post_opt(spank_t spank, int count, char **words)
{
	uint32_t step = SLURM_EXTERN_CONT, node = 0;

	if (spank_remote(spank) != 1)
		return ESPANK_SUCCESS;
	spank_get_item(spank, S_JOB_STEPID, &step);
	spank_get_item(spank, S_JOB_NODEID, &node);
	spank_get_item(spank, S_JOB_LOCAL_TASK_COUNT, &tasks_left);
	is_batch = step == SLURM_BATCH_SCRIPT;
	ends_job = is_batch || step == SLURM_INTERACTIVE_STEP ||
		   (step == 0 && node == 0 && is_set(spank, OWN_JOB));
	quiet = quiet || is_set(spank, QUIET);
	spank_getenv(spank, OWN_OUTPUT, output_path, sizeof(output_path));
	spank_unsetenv(spank, OWN_JOB);
	spank_unsetenv(spank, OWN_OUTPUT);
	return ESPANK_SUCCESS;
}

/* The script has its environment by now. This one is TaskEpilog's, which must not speak too. */
int slurm_spank_task_post_fork(spank_t spank, int count, char **words)
{
	if (is_batch)
		spank_setenv(spank, QUIET, "1", 1);
	return ESPANK_SUCCESS;
}

/* Slurm copies these to its own log, and they come from a process of the user's. */
static void show_lines(char *text)
{
	for (char *letter = text; *letter; letter++)
		if (((unsigned char)*letter < ' ' && *letter != '\n') || *letter == 0x7f)
			*letter = '?';
	while (text && *text)
		slurm_spank_log("%s", strsep(&text, "\n"));
}

int slurm_spank_task_exit(spank_t spank, int count, char **words)
{
	char path[PATH_MAX], status_text[16];
	struct identity user;
	struct stub stub = {
		.argv = (char *[]){ path, "--spank", "--status", status_text, "--output",
				    output_path, is_batch ? NULL : "--interactive", NULL },
		.user = &user,
		.deadline_ms = deadline_ms(count, words),
	};
	int status = 0;

	if (!ends_job || quiet)
		return ESPANK_SUCCESS;
	spank_get_item(spank, S_TASK_EXIT_STATUS, &status);
	if (status > worst_status)
		worst_status = status;
	if (--tasks_left)
		return ESPANK_SUCCESS;
	snprintf(status_text, sizeof(status_text), "%d", worst_status);
	/* In a batch job, slurmstepd's standard error is the job's. Only the user opens it. */
	if (!*output_path && readlink("/proc/self/fd/2", output_path, sizeof(output_path) - 1) < 0)
		output_path[0] = '\0';
	spank_unsetenv(spank, QUIET);
	if (spank_get_item(spank, S_JOB_UID, &user.uid) ||
	    spank_get_item(spank, S_JOB_GID, &user.gid) ||
	    spank_get_item(spank, S_JOB_SUPPLEMENTARY_GIDS, &user.groups, &user.group_count) ||
	    spank_get_item(spank, S_JOB_ENV, &stub.env))
		return ESPANK_SUCCESS;
	stub_path(path, "task-epilog", count, words);
	if (run_stub(&stub))
		show_lines(stub.output);
	return ESPANK_SUCCESS;
}
