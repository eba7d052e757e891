#include "protocol/images/kernel.h"

#include "protocol/codec/schema.h"

SCHEMA(guest_kernel,
       FIELDS(FIELD(release), FIELD(kernel, REQUIRED), FIELD(boot_modules, REQUIRED),
              FIELD(modules, REQUIRED), FIELD(format)),
       .format = GUEST_KERNEL_FORMAT);

void guest_kernel_assets(const struct guest_kernel *kernel, struct arena *arena,
                         struct digest_list *into)
{
    LIST_ADD(arena, into, kernel->kernel);
    LIST_ADD(arena, into, kernel->boot_modules);
    LIST_ADD(arena, into, kernel->modules);
}
