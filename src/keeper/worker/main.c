/* berth-worker: the part of a keeper that reads what its guest and its VMM send. */
#include "keeper/confined/monitor_link.h"
#include "keeper/worker/confinement.h"
#include "keeper/worker/worker.h"
#include "lib/base/log.h"

int main(int argc, char **argv)
{
    struct error err;

    log_set_name("keeper");
    if (!child_check_arguments(argc, argv))
        return EXIT_FAILURE;

    int dir = worker_confine(&err);
    if (dir < 0)
        command_fail_all(&err);
    worker_serve(dir);
}
