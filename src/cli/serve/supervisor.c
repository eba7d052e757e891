#include "cli/serve/supervisor.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "lib/base/log.h"
#include "lib/config/home.h"
#include "lib/vmm/vmm.h"

/* If a child dies sooner than this after its start, the delay before its restart grows. */
#define STEADY_MS 2000
#define FIRST_DELAY_MS 50
#define LONGEST_DELAY_MS 5000

static void prepare_cgroups(void)
{
    struct error err;

    if (vmm_prepare_host(&err) < 0)
        log_warning("VMs get no cgroup limits, since %s; %s", err.text, vmm_cgroup_advice());
}

static int child_start(struct server *server, struct child *child, struct error *err)
{
    child->started_at = clock_steady_ms();
    close_fd(&child->process.report);
    if (task_start(&child->program, server->config, child->request, child->resources,
                   &child->process, err) < 0)
        return error_pass(err);
    child->starts++;
    child->restart_at = FOREVER;
    return 0;
}

/* Both children are built to be killed at any instant, and no sandbox depends on either. */
void child_stop(struct child *child)
{
    if (child->process.pid && kill(child->process.pid, SIGKILL) == 0)
        (void)waitpid(child->process.pid, NULL, 0);
    close_fd(&child->process.report);
    close_fd(&child->program.fd);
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

/* A child that cannot start the first time ends the server; after that it is tried for ever. */
static int child_ended(struct server *server, struct child *child, int status, struct error *err)
{
    struct task_report report = {0};

    child->process.pid = 0;
    if (child == &server->front && status == 0) {
        server->stopping = true;
        return 0;
    }

    bool refused = task_read_report(&child->process, status, child->name, &report);
    *err = report.error;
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
        struct child *child = pid == server->node.process.pid ? &server->node : &server->front;

        if (pid == child->process.pid && child_ended(server, child, status, err) < 0)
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
