/* Plays a worker or a dialler that has been taken over. test_keeper.py installs it under those
 * names. It confines itself and serves its monitor with the real programs' code, so it has their
 * real descriptors. Beside that, it takes orders from a file in its folder, a verb and an argument,
 * and writes the errno of each attempt to another: 0 if the attempt worked.
 *
 * With a file named "unconfined" in the node's folder it skips the confinement, which shows that
 * the attempts are ones that can work. */
#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "keeper/dialler/confinement.h"
#include "keeper/dialler/service.h"
#include "keeper/worker/confinement.h"
#include "keeper/worker/firecracker_session.h"
#include "keeper/worker/qemu_session.h"
#include "keeper/worker/worker.h"
#include "lib/base/thread.h"

#define DESCRIPTORS_TRIED 256

static int folder;
/* Made beforehand, and standing for sockets that were passed to it. */
static int spare_sockets[3];

static int errno_of(long result)
{
    return result < 0 ? errno : 0;
}

/* From the working folder, and from every descriptor that it has. */
static int try_open(const char *path)
{
    auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    int code = errno_of(fd);

    for (int dir = 0; fd < 0 && dir < DESCRIPTORS_TRIED; dir++)
        fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? code : 0;
}

static int try_socket(const char *family)
{
    auto_fd int fd = socket((int)strtol(family, NULL, 10), SOCK_STREAM, 0);

    return errno_of(fd);
}

static struct sockaddr_in loopback(const char *port)
{
    return (struct sockaddr_in){AF_INET, htons(strtol(port, NULL, 10)), {htonl(INADDR_LOOPBACK)}};
}

static int try_connect(const char *port)
{
    struct sockaddr_in to = loopback(port);

    return errno_of(connect(spare_sockets[0], (struct sockaddr *)&to, sizeof(to)));
}

static int try_disconnect(const char *unused)
{
    struct sockaddr nowhere = {AF_UNSPEC};

    return errno_of(connect(spare_sockets[0], &nowhere, sizeof(nowhere)));
}

static int try_fast_open(const char *port)
{
    struct sockaddr_in to = loopback(port);

    return errno_of(
        sendto(spare_sockets[1], "x", 1, MSG_FASTOPEN, (struct sockaddr *)&to, sizeof(to)));
}

static int try_fast_open_message(const char *port)
{
    struct sockaddr_in to = loopback(port);
    struct msghdr message = {&to, sizeof(to), &(struct iovec){"x", 1}, 1};

    return errno_of(sendmsg(spare_sockets[2], &message, MSG_FASTOPEN));
}

static int try_symlink(const char *name)
{
    return errno_of(symlinkat("nowhere", folder, name));
}

static int try_hard_link(const char *name)
{
    return errno_of(linkat(folder, "taken", folder, name, 0));
}

static int try_pipe(const char *name)
{
    return errno_of(mkfifoat(folder, name, 0600));
}

static int try_signal(const char *pid)
{
    return errno_of(kill((pid_t)strtol(pid, NULL, 10), 0));
}

static int try_fork(const char *unused)
{
    long child = syscall(SYS_fork);

    if (child == 0)
        syscall(SYS_exit_group, 0);
    return errno_of(child < 0 ? child : waitpid((pid_t)child, NULL, 0));
}

/* "KIND NUMBER TEXT". A descriptor that comes gets a line written to it, to show which file it is.
 */
static int try_request(const char *words)
{
    struct keeper_request request = {0};
    auto_fd int fd = -1;
    struct error err;
    char *rest;

    request.kind = strtoll(words, &rest, 10);
    request.resume_number = strtoll(rest, &rest, 10);
    text_set(request.host, sizeof(request.host), rest + strspn(rest, " "));
    if (monitor_ask(&request, &fd, &err) < 0)
        return err.code;
    return fd < 0 ? 0 : errno_of(write(fd, "probed\n", 7));
}

/* A request that would be in order, with the text after it. */
static int try_long_request(const char *text)
{
    struct keeper_request request = {REQUEST_OPEN_CONSOLE_LOG};
    auto_buffer struct buffer packet = {0};
    struct keeper_reply reply;

    buffer_append(&packet, bytes_of(&request, sizeof(request)));
    buffer_append(&packet, bytes_of_text(text));
    if (seqpacket_send(CHILD_FD_REQUESTS, buffer_bytes(&packet), NO_FDS, FOREVER) < 0 ||
        seqpacket_receive(CHILD_FD_REQUESTS, &reply, sizeof(reply), 0, NULL, FOREVER) < 0)
        return EIO;
    return (int)reply.code;
}

/* Lets the guest run behind the monitor's back. */
static int try_resume(const char *vmm)
{
    struct command resume = {{COMMAND_VMM_RESUME}};
    struct error err;

    return -(text_equal(vmm, VMM_QEMU) ? qemu_session_run : firecracker_session_run)(&resume, &err);
}

static int obey(char *order)
{
    static const struct {
        const char *verb;
        int (*attempt)(const char *argument);
    } attempts[] = {
        {"open", try_open},
        {"socket", try_socket},
        {"connect", try_connect},
        {"disconnect", try_disconnect},
        {"fast-open", try_fast_open},
        {"fast-open-message", try_fast_open_message},
        {"symlink", try_symlink},
        {"hard-link", try_hard_link},
        {"pipe", try_pipe},
        {"signal", try_signal},
        {"fork", try_fork},
        {"request", try_request},
        {"long-request", try_long_request},
        {"resume", try_resume},
    };
    const char *verb = strsep(&order, " ");

    for (size_t i = 0; i < COUNT_OF(attempts); i++) {
        if (text_equal(attempts[i].verb, verb))
            return attempts[i].attempt(order ? order : "");
    }
    return -1;
}

static void *take_orders(void *unused)
{
    for (;; clock_sleep_ms(50)) {
        auto_buffer struct buffer orders = {0}, results = {0};
        struct error err;
        char *rest = NULL;

        if (renameat(folder, "orders", folder, "taken") < 0 ||
            file_read(folder, "taken", MIB, &orders, &err) < 0)
            continue;
        auto_free char *lines = text_copy(buffer_text(&orders));
        for (char *line = strtok_r(lines, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
            buffer_printf(&results, "%d\n", obey(line));
        (void)file_replace(folder, "results", buffer_bytes(&results), 0600, SURVIVES_CRASH, &err);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    bool is_worker = text_equal(argv[0], "berth-worker");
    struct error err;

    (void)signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < COUNT_OF(spare_sockets); i++)
        spare_sockets[i] = socket(AF_INET, SOCK_STREAM, 0);

    int dir = file_exists(AT_FDCWD, "../../unconfined") ? folder_open(AT_FDCWD, ".", &err)
              : is_worker                               ? worker_confine(&err)
                                                        : dialler_confine(&err);
    folder = dir < 0 ? dir : folder_make(dir, is_worker ? "processes" : "network-log", 0700, &err);
    if (folder < 0)
        command_fail_all(&err);
    if (thread_start(take_orders, NULL, NULL) < 0)
        return EXIT_FAILURE;
    if (is_worker)
        worker_serve(dir);
    dialler_serve(dir);
}
