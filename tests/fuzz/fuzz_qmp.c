#include <sys/mman.h>

#include "keeper/worker/qmp.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct qmp qmp = {.fd = memfd_create("monitor", 0), .last_id = 1};
    struct qmp_details result;
    struct error err;

    if (pwrite(qmp.fd, data, size, 0) < 0)
        abort();
    (void)qmp_await(&qmp, &result, &err);
    (void)qmp_await_loaded(&qmp, &err);
    qmp_close(&qmp);
    return 0;
}
