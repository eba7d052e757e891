#include "guest/transport.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <linux/vm_sockets.h>

#include "lib/base/file.h"
#include "protocol/link/guest_machine.h"

#define PORTS_FOLDER "/sys/class/virtio-ports"
#define PORT_TIMEOUT_MS 60000
#define RETRY_MS 5

static int open_named_port(void)
{
    auto_dir DIR *ports = folder_list(AT_FDCWD, PORTS_FOLDER);
    struct error ignored;

    for (const char *port; (port = folder_next(ports));) {
        auto_free char *label = text_format("%s/name", port);
        auto_free char *device = text_format("/dev/%s", port);
        auto_buffer struct buffer name = {0};

        if (file_read(dirfd(ports), label, KIB, &name, &ignored) == 0 &&
            text_equal(buffer_text(&name), GUEST_LINK_SERIAL_NAME "\n"))
            return open(device, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    }
    return -1;
}

/* A virtio-serial port is one byte stream for the life of the VM. The news that a host has
 * connected or left travels apart from the data, so it does not say where one host's bytes end.
 * With no host the port always polls as readable, so only an edge-triggered wait can sleep. */
static int serve_serial(struct link *link, struct error *err)
{
    int64_t deadline = deadline_after(PORT_TIMEOUT_MS);
    struct epoll_event event = {.events = EPOLLIN | EPOLLOUT | EPOLLET};
    auto_fd int changes = epoll_create1(EPOLL_CLOEXEC);
    int port;

    /* The VMM names its ports some time after the driver has loaded. */
    while ((port = open_named_port()) < 0 && deadline_left(deadline))
        clock_sleep_ms(RETRY_MS);
    if (port < 0)
        return error_say(err, ENODEV, "there is no virtio-serial port " GUEST_LINK_SERIAL_NAME);
    link_attach(link, port);
    if (epoll_ctl(changes, EPOLL_CTL_ADD, port, &event) < 0)
        return error_set(err, errno, "watch the serial port");

    for (;;) {
        if (link_serve(link, -1) == -ECONNRESET)
            (void)epoll_wait(changes, &event, 1, FOREVER);
        else
            clock_sleep_ms(RETRY_MS); /* a write found the kernel short of memory */
    }
}

/* Accepts only the host. Any user in the guest could connect through vsock's loopback, and the link
 * acts as root. */
static int accept_host(int listener)
{
    struct sockaddr_vm peer = {0};
    socklen_t size = sizeof(peer);
    auto_fd int fd = accept4(listener, (struct sockaddr *)&peer, &size, SOCK_CLOEXEC);

    return peer.svm_cid == VMADDR_CID_HOST ? take_fd(&fd) : -1;
}

/* A new connection replaces the old one, since the guest may never be told that the old one was
 * lost. */
static int serve_vsock(struct link *link, struct error *err)
{
    const struct sockaddr_vm address = {
        .svm_family = AF_VSOCK, .svm_port = GUEST_LINK_VSOCK_PORT, .svm_cid = VMADDR_CID_ANY};
    auto_fd int listener = socket(AF_VSOCK, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (listener < 0 || bind(listener, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
        listen(listener, 8) < 0)
        return error_set(err, errno, "listen on vsock");

    for (;;) {
        int result = link_serve(link, listener);
        int fd = result == -ECANCELED ? accept_host(listener) : -1;

        if (result == -ENOMEM)
            clock_sleep_ms(RETRY_MS);
        else if (fd >= 0 || result != -ECANCELED)
            link_attach(link, fd);
    }
}

int transport_serve(struct link *link, struct error *err)
{
    auto_buffer struct buffer command_line = {0};

    if (file_read(AT_FDCWD, "/proc/cmdline", 64 * KIB, &command_line, err) < 0)
        return error_pass(err);
    return strstr(buffer_text(&command_line), "berth.link=vsock") ? serve_vsock(link, err)
                                                                  : serve_serial(link, err);
}
