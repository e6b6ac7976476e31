/* Runs one program under a deadline, from inside a Slurm daemon that has threads. */
#define _GNU_SOURCE
#include "stub.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { TICK_MS = 2, AFTER_KILL_MS = 100, NOT_STARTED = 127 };

static long long now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

/* slurmstepd's sockets and files must not reach a process of the user's. */
static void close_inherited(long open_max)
{
#ifdef SYS_close_range
	if (syscall(SYS_close_range, 3, ~0U, 0) == 0)
		return;
#endif
	for (int descriptor = 3; descriptor < open_max; descriptor++)
		close(descriptor);
}

static bool become(const struct identity *user)
{
	if (getuid() == user->uid && geteuid() == user->uid)
		return true;
	return setgroups((size_t)user->group_count, user->groups) == 0 &&
	       setresgid(user->gid, user->gid, user->gid) == 0 &&
	       setresuid(user->uid, user->uid, user->uid) == 0;
}

/* Between fork and exec, so system calls only. */
static _Noreturn void start(const struct stub *stub, int output, long open_max)
{
	sigset_t none;

	if (setpgid(0, 0) || dup2(output, 1) < 0 || dup2(output, 2) < 0 ||
	    dup2(open("/dev/null", O_RDONLY), 0) < 0 || chdir("/"))
		_exit(NOT_STARTED);
	close_inherited(open_max);
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	if (!stub->user || become(stub->user))
		execve(stub->argv[0], stub->argv, stub->env);
	_exit(NOT_STARTED);
}

/* Waits one tick at most. A negative descriptor is a pipe that has ended or filled the buffer. */
static void read_some(struct stub *stub, struct pollfd *input)
{
	size_t length = strlen(stub->output);
	ssize_t count;

	if (poll(input, 1, TICK_MS) < 1)
		return;
	count = read(input->fd, stub->output + length, sizeof(stub->output) - 1 - length);
	if (count > 0)
		stub->output[length + (size_t)count] = '\0';
	else if (count == 0 || errno != EINTR)
		input->fd = -1;
}

/* The process counts, not the pipe, which a child of the stub could hold open. */
static bool ends_within(pid_t pid, int limit_ms, int *status, struct stub *stub, struct pollfd *input)
{
	long long deadline = now_ms() + limit_ms;

	do {
		bool ended = waitpid(pid, status, WNOHANG) != 0;

		read_some(stub, input);
		if (ended)
			return true;
	} while (now_ms() < deadline);
	return false;
}

bool run_stub(struct stub *stub)
{
	long open_max = sysconf(_SC_OPEN_MAX);
	int ends[2], status = -1;
	pid_t pid;

	stub->output[0] = '\0';
	if (pipe2(ends, O_CLOEXEC))
		return false;
	pid = fork();
	if (pid == 0)
		start(stub, ends[1], open_max);
	close(ends[1]);

	struct pollfd input = { .fd = ends[0], .events = POLLIN };

	if (pid > 0 && !ends_within(pid, stub->deadline_ms, &status, stub, &input)) {
		kill(-pid, SIGKILL);
		kill(pid, SIGKILL);
		/* On a mount that hangs it may not die, and is left behind. */
		ends_within(pid, AFTER_KILL_MS, &status, stub, &input);
	}
	close(ends[0]);
	return status == 0;
}
