#include "protocol/node/machine.h"

#include "protocol/codec/schema.h"
#include "protocol/link/guest_machine.h"

#define LONGEST_HOSTNAME 253

SCHEMA(public_authority, FIELDS(FIELD(file), FIELD(certificate, OPTIONAL), FIELD(hash, OPTIONAL)));

SCHEMA(volume_mount, FIELDS(FIELD(volume, REQUIRED), FIELD(mount), FIELD(read_only)));

SCHEMA(machine_volume,
       FIELDS(FIELD(volume, OPTIONAL), FIELD(slot, REQUIRED, .most = GUEST_VOLUME_SLOTS - 1),
              FIELD(file, REQUIRED), FIELD(mount, OPTIONAL), FIELD(read_only), FIELD(writers)));

SCHEMA(machine,
       FIELDS(OBJECT(vmm, vmm_build, REQUIRED, .key = "engine"), EMBED(size, sandbox_size),
              FIELD(kernel, REQUIRED), FIELD(initramfs, REQUIRED), FIELD(modules, REQUIRED),
              OBJECT(template, template, OPTIONAL), OBJECT(authority, public_authority, OPTIONAL),
              LIST(volumes, machine_volume, OPTIONAL, .most = GUEST_VOLUME_SLOTS),
              FIELD(is_for_build, OPTIONAL, .key = "builds")));

SCHEMA(guest_identity, FIELDS(FIELD(hostname, OPTIONAL, .least = 1, .most = LONGEST_HOSTNAME,
                                    .fallback_text = "berth"),
                              FIELD(env, OPTIONAL)));

void machine_assets(const struct machine *machine, struct arena *arena, struct digest_list *into)
{
    LIST_ADD(arena, into, machine->kernel);
    LIST_ADD(arena, into, machine->initramfs);
    LIST_ADD(arena, into, machine->modules);
    template_assets(&machine->template, arena, into);
}
