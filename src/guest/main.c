/* berth-agent: process 1 of every guest, and the program that its kernel runs to load a module. */

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "guest/build.h"
#include "guest/diff.h"
#include "guest/files.h"
#include "guest/interfaces.h"
#include "guest/modules.h"
#include "guest/mounts.h"
#include "guest/names.h"
#include "guest/ports.h"
#include "guest/process.h"
#include "guest/system.h"
#include "guest/transport.h"
#include "guest/workspace.h"
#include "lib/base/log.h"

static const struct link_handler *const handler_tables[] = {
    system_handlers, process_handlers, file_handlers,      helper_handlers,
    port_handlers,   build_handlers,   workspace_handlers, NULL};

/* The kernel never kills process 1 for lack of memory, but it would swap it out if a user added
 * swap. */
static void lock_memory(void)
{
    if (mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) < 0)
        log_warning("lock memory: %s", strerror(errno));
}

static int boot(struct error *err)
{
    umask(0);
    if (mounts_prepare_initramfs(err) < 0 || modules_load_for_boot(err) < 0 ||
        mounts_enter_root(err) < 0)
        return error_pass(err);
    umask(022);
    if (interfaces_start(err) < 0)
        log_warning("%s", err->text);
    names_init();
    lock_memory();
    return process_init(err) < 0 ? error_pass(err) : system_init(err);
}

int main(int argc, char **argv)
{
    struct error err;

    log_set_name("berth-agent");
    if (getpid() == 1) {
        if (boot(&err) == 0)
            (void)transport_serve(link_new_guest(handler_tables), &err);
        log_error("%s", err.text);
        system_end_vm();
    }
    /* These are the arguments with which the kernel runs modprobe. */
    if (argc == 4 && text_equal(argv[1], "-q") && text_equal(argv[2], "--"))
        return modules_load(argv[3], &err) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
    log_error("this program runs only inside a sandbox, where berth starts it");
    return EXIT_FAILURE;
}
