/* berth-dialler: the part of a keeper that reads what its gateway and the host's resolver send. */
#include "keeper/confined/monitor_link.h"
#include "keeper/dialler/confinement.h"
#include "keeper/dialler/service.h"
#include "lib/base/log.h"

int main(int argc, char **argv)
{
    struct error err;

    log_set_name("keeper");
    if (!child_check_arguments(argc, argv))
        return EXIT_FAILURE;

    int dir = dialler_confine(&err);
    if (dir < 0)
        command_fail_all(&err);
    dialler_serve(dir);
}
