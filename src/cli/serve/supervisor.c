#include "cli/serve/supervisor.h"

#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "lib/base/log.h"
#include "lib/config/home.h"

/* A child that dies sooner than this after its start waits longer each time. */
#define STEADY_MS 2000
#define FIRST_DELAY_MS 50
#define LONGEST_DELAY_MS 5000

void die_with_supervisor(const struct server *server)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != server->pid)
        _exit(1);
}

void prepare_cgroups(void)
{
    struct error err;

    if (vmm_prepare_host(&err) < 0)
        log_warning("VMs get no cgroup limits, since %s; %s", err.text, vmm_cgroup_advice());
}

/* Keeps the claim on the home, so that the next server waits until this child is gone too. */
__attribute__((noreturn)) static void become_child(struct server *server, struct child *child,
                                                   int report)
{
    char name[16];
    struct error err = {0};

    (void)snprintf(name, sizeof(name), "berth-%s", child->name);
    (void)prctl(PR_SET_NAME, name);
    log_set_name(child->name);
    close_fd(&server->announcement);
    close_fd(&server->signals);
    close_fd(&server->ready[0]);
    close_fd(&server->node.report);
    close_fd(&server->front.report);
    (void)sigprocmask(SIG_SETMASK, &server->first_mask, NULL);

    if (child->run(server, &err) == 0)
        exit(0);
    if (io_write_all(report, bytes_of(&err, sizeof(err)), 0) < 0)
        log_error("%s", err.text);
    _exit(1);
}

static int child_start(struct server *server, struct child *child, struct error *err)
{
    int ends[2];

    child->started_at = clock_steady_ms();
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_set(err, errno, "start the %s", child->name);

    auto_fd int writing = ends[1];
    close_fd(&child->report);
    child->report = ends[0];
    (void)fflush(NULL);
    pid_t pid = fork();
    if (pid < 0)
        return error_set(err, errno, "start the %s", child->name);
    if (pid == 0)
        become_child(server, child, writing);
    child->pid = pid;
    child->starts++;
    child->restart_at = FOREVER;
    return 0;
}

/* Both are built to be killed at any instant, and no sandbox depends on either. */
void child_stop(struct child *child)
{
    if (child->pid && kill(child->pid, SIGKILL) == 0)
        (void)waitpid(child->pid, NULL, 0);
    close_fd(&child->report);
}

static void child_restart_later(struct child *child, const struct error *cause)
{
    if (clock_steady_ms() - child->started_at >= STEADY_MS)
        child->delay_ms = 0;
    else
        child->delay_ms = (int)min_size(2 * child->delay_ms + FIRST_DELAY_MS, LONGEST_DELAY_MS);
    child->restart_at = deadline_after(child->delay_ms);
    log_warning("restarting the %s: %s", child->name, cause->text);
}

/* True if the child gave an error of its own, as opposed to crashing. */
static bool child_explain(const struct child *child, int status, struct error *ret)
{
    if (read(child->report, ret, sizeof(*ret)) == sizeof(*ret)) {
        ret->reason[sizeof(ret->reason) - 1] = '\0';
        ret->text[sizeof(ret->text) - 1] = '\0';
        return true;
    }
    if (WIFSIGNALED(status))
        (void)error_say(ret, EIO, "the %s died of signal %d", child->name, WTERMSIG(status));
    else
        (void)error_say(ret, EIO, "the %s exited with code %d", child->name, WEXITSTATUS(status));
    return false;
}

/* A child that cannot start the first time ends the server; after that it is tried for ever. */
static int child_ended(struct server *server, struct child *child, int status, struct error *err)
{
    child->pid = 0;
    if (child == &server->front && status == 0) {
        server->stopping = true;
        return 0;
    }

    bool refused = child_explain(child, status, err);
    if (server->announcement < 0 || (refused && child->starts == 1))
        return error_pass(err);
    child_restart_later(child, err);
    return 0;
}

static int handle_signals(struct server *server, struct error *err)
{
    struct signalfd_siginfo info;
    int status;

    while (read(server->signals, &info, sizeof(info)) == sizeof(info))
        server->stopping |= info.ssi_signo != SIGCHLD;
    /* As PID 1 of a container, the server also inherits keepers. */
    for (pid_t pid; !server->stopping && (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        struct child *child = pid == server->node.pid ? &server->node : &server->front;

        if (pid == child->pid && child_ended(server, child, status, err) < 0)
            return error_pass(err);
    }
    return 0;
}

/* The protocol of sd_notify(3). A leading @ stands for the abstract namespace. */
static void tell_systemd_ready(void)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (!path || strlen(path) >= sizeof(address.sun_path))
        return;
    text_set(address.sun_path, sizeof(address.sun_path), path);
    if (*path == '@')
        address.sun_path[0] = '\0';
    auto_fd int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    (void)sendto(fd, "READY=1", strlen("READY=1"), 0, (struct sockaddr *)&address,
                 offsetof(struct sockaddr_un, sun_path) + strlen(path));
}

static int open_front(struct server *server, struct error *err)
{
    if (child_start(server, &server->front, err) < 0)
        return error_pass(err);
    server->announcement = home_announce(server->home, server->url, err);
    if (server->announcement < 0)
        return error_pass(err);
    printf("%s\n", server->url + (server->is_cluster_node ? strlen(NODE_URL_PREFIX) : 0));
    (void)fflush(stdout);
    tell_systemd_ready();
    return 0;
}

static int handle_node_ready(struct server *server, struct error *err)
{
    char byte;

    return read(server->ready[0], &byte, 1) == 1 && server->announcement < 0
               ? open_front(server, err)
               : 0;
}

/* Returns how long it is until the next restart. */
static int restart_what_is_due(struct server *server)
{
    struct child *children[] = {&server->node, &server->front};
    int timeout_ms = FOREVER;
    struct error err;

    for (size_t i = 0; i < COUNT_OF(children); i++) {
        if (deadline_left(children[i]->restart_at) == 0 &&
            child_start(server, children[i], &err) < 0)
            child_restart_later(children[i], &err);

        int left = deadline_left(children[i]->restart_at);
        if (left >= 0 && (timeout_ms == FOREVER || left < timeout_ms))
            timeout_ms = left;
    }
    return timeout_ms;
}

int supervise(struct server *server, struct error *err)
{
    bool is_replica = server->config->database && !server->is_cluster_node;

    if (!server->config->cgroup && !is_replica)
        prepare_cgroups();
    if ((is_replica ? open_front(server, err) : child_start(server, &server->node, err)) < 0)
        return error_pass(err);
    while (!server->stopping) {
        struct pollfd watched[] = {{server->signals, POLLIN}, {server->ready[0], POLLIN}};

        if (poll(watched, COUNT_OF(watched), restart_what_is_due(server)) < 0 && errno != EINTR)
            return error_set(err, errno, "wait for the server's children");
        if (handle_signals(server, err) < 0 ||
            (!server->stopping && handle_node_ready(server, err) < 0))
            return error_pass(err);
    }
    return 0;
}

int watch_children(struct server *server, struct error *err)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    (void)signal(SIGCHLD, SIG_DFL);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)sigprocmask(SIG_BLOCK, &signals, NULL);
    server->signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (server->signals < 0 || pipe2(server->ready, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_set(err, errno, "watch the server's children");
    return 0;
}
