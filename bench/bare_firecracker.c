/* The working folder has the paths that Firecracker finds in its jail. */
#include "bare.h"
#include "keeper/worker/firecracker_api.h"
#include "lib/base/unix_socket.h"
#include "lib/vmm/firecracker_root.h"

#define API_SOCKET FIRECRACKER_RUN "/" FIRECRACKER_API_SOCKET

static char *program;
static int api;

static void link_to(char *source, const char *name)
{
    must(symlink(source, name), name);
    free(source);
}

static void prepare(const char *base, const struct machine *machine)
{
    program = engine_path(base, machine, FIRECRACKER_PROGRAM);
    must(mkdir(FIRECRACKER_RUN, 0700), FIRECRACKER_RUN);
    link_to(text_format("%s/memory", base), FIRECRACKER_MEMORY);
    link_to(text_format("%s/state", base), FIRECRACKER_STATE);
    link_to(asset_path(base, &machine->template.images.image), FIRECRACKER_IMAGE);
    link_to(asset_path(base, &machine->modules), FIRECRACKER_MODULES);
    for (int slot = 0; slot < GUEST_VOLUME_SLOTS; slot++) {
        auto_free char *name = text_format(FIRECRACKER_VOLUME "%d", slot);
        must(mknod(name, S_IFREG | 0600, 0), name);
    }
}

static int try_link(void)
{
    auto_fd int fd =
        unix_connect(AT_FDCWD, FIRECRACKER_RUN "/" FIRECRACKER_LINK_SOCKET, &last_error);

    return firecracker_connect_port(must(fd, "link"), GUEST_LINK_VSOCK_PORT,
                                    deadline_after(TIMEOUT_MS), &last_error) < 0
               ? -1
               : take_fd(&fd);
}

/* Firecracker gives no sign when it, or its guest, is ready. */
static int keep_trying(int (*attempt)(void), const char *what)
{
    int64_t deadline = deadline_after(TIMEOUT_MS);
    long pause_us = 0;
    int fd;

    while ((fd = attempt()) < 0 && deadline_left(deadline))
        firecracker_back_off(&pause_us);
    return must(fd, what);
}

static int try_api(void)
{
    return unix_connect(AT_FDCWD, API_SOCKET, &last_error);
}

static int open_link(void)
{
    return keep_trying(try_link, "link");
}

static int restore(void)
{
    struct firecracker_snapshot_load snapshot = {
        FIRECRACKER_STATE, {"File", FIRECRACKER_MEMORY}, .resume_vm = true};

    vmm_pid = must(fork(), "fork");
    if (vmm_pid == 0) {
        must(dup2(must(open("/dev/null", O_RDWR), "null"), STDIN_FILENO), "dup");
        must(dup2(STDIN_FILENO, STDOUT_FILENO), "dup");
        must(execl(program, program, "--api-sock", API_SOCKET, "--level", "Warn", NULL), program);
    }
    api = keep_trying(try_api, "API");
    must(firecracker_call(api, "PUT", "/snapshot/load",
                          firecracker_snapshot_load_message(&snapshot), NULL, &last_error),
         "load");
    return open_link();
}

static void set_state(const char *state)
{
    must(firecracker_call(api, "PATCH", "/vm",
                          firecracker_vm_message(&(struct firecracker_vm){state}), NULL,
                          &last_error),
         state);
}

static int pause_and_save(const char *state, const char *memory)
{
    struct firecracker_snapshot_create snapshot = {NULL, state, memory};

    set_state("Paused");
    return firecracker_call(api, "PUT", "/snapshot/create",
                            firecracker_snapshot_create_message(&snapshot), NULL, &last_error);
}

static void resume(void)
{
    set_state("Resumed");
}

static void save_all(void)
{
    must(pause_and_save("whole-state", "whole"), "save");
    resume();
}

/* It writes the state before it fails to open the memory file. */
static void pause_and_save_state(const char *path)
{
    (void)pause_and_save(path, "/none/memory");
    must(access(path, F_OK), "save the devices");
}

const struct bare_vmm bare_firecracker = {"firecracker",        prepare, restore,  save_all,
                                          pause_and_save_state, resume,  open_link};
