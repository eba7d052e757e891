/* A machine is all that a VM is made of. A sandbox's record and a snapshot's manifest hold one, and
 * the node gives it to a keeper to start.
 *
 * A boot snapshot's key is a hash of the machine's JSON. So a new field must be left out while it
 * is unset, or every boot snapshot would be made again. */
#pragma once

#include "protocol/images/template.h"
#include "protocol/vmm/vmm_build.h"

/* The part of a project's certificate authority that its guests are given. */
struct public_authority {
    struct digest file; /* the name under which the node keeps the whole authority */
    const char *certificate;
    const char *hash; /* the name under which OpenSSL looks the certificate up in a folder */
};

/* A volume, as a create asks for it. */
struct volume_mount {
    struct uuid volume;
    const char *mount;
    bool read_only;
};

struct volume_mount_list {
    LIST_MEMBERS(struct volume_mount);
};

/* A file in one of the guest's volume slots. A helper VM's drives have only a slot and a file. */
struct machine_volume {
    struct uuid volume;
    int slot;
    const char *file; /* relative to the keeper's folder */
    const char *mount;
    bool read_only;
    /* How many sandboxes had ever had the volume writable when it was attached. A guest caches what
     * it reads, so its memory fits only a volume whose count is still the same. */
    int64_t writers;
};

struct machine_volume_list {
    LIST_MEMBERS(struct machine_volume);
};

struct machine {
    struct vmm_build vmm;
    struct sandbox_size size;
    struct digest kernel, initramfs, modules;
    struct template template; /* in a build's VM, only the images */
    struct public_authority authority;
    struct machine_volume_list volumes;
    bool is_for_build;
};

/* What a guest is told when it becomes a sandbox. */
struct guest_identity {
    const char *hostname;
    struct text_map env;
};

MESSAGE(public_authority);
MESSAGE(volume_mount);
MESSAGE(machine_volume);
MESSAGE(machine);
MESSAGE(guest_identity);

/* Appends the assets that the machine needs. Beside them it needs its VMM build's files. */
void machine_assets(const struct machine *machine, struct arena *arena, struct digest_list *into);
