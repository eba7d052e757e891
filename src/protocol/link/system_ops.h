/* Tags of the operations that concern the guest as a whole. Each answers one MESSAGE_FIELDS. */
#pragma once

/* LINK_PING takes nothing. The agent answers only once the guest has booted. */

/* LINK_PREPARE comes after every boot, restore, claim and resume, before any command. */
enum prepare_tag {
    PREPARE_WALL_NS = 1,
    PREPARE_ENTROPY = 2, /* credited, then the kernel's generator is reseeded */
    /* The identity. Without PREPARE_HOSTNAME the guest keeps the one it has. */
    PREPARE_HOSTNAME = 3,
    PREPARE_ENV = 4,     /* repeated NAME=VALUE: the template's, then the sandbox's */
    PREPARE_USER = 5,    /* for commands and files that name none; root if missing */
    PREPARE_WORKDIR = 6, /* for commands that name none; the user's home if missing */
    PREPARE_VOLUME = 7,  /* repeated fields; one that is mounted already stays as it is */
};

enum volume_tag {
    VOLUME_SLOT = 1, /* which also says whether it is writable */
    VOLUME_MOUNT = 2,
};

/* LINK_SYNC writes every filesystem's dirty data to its drive, and fails if some did not arrive. */
enum sync_tag {
    SYNC_FOR_STOP = 1, /* first end all processes: SIGTERM, 2 s of grace, SIGKILL */
};

/* LINK_USAGE takes nothing, and answers these. */
enum usage_tag {
    USAGE_TASKS = 1,
    USAGE_TASK_LIMIT = 2,
    USAGE_MEMORY_BYTES = 3,
    USAGE_CACHE_BYTES = 4,
    USAGE_DISK_BYTES = 5,
    USAGE_DISK_LIMIT = 6,
};

/* LINK_TRUST comes once after a boot, before the first LINK_PREPARE. */
enum trust_tag {
    TRUST_CERTIFICATE = 1, /* the project's authority, as PEM */
    TRUST_HASH = 2,        /* of its subject, by which OpenSSL finds it in a folder */
    TRUST_FOR_BUILD = 3,   /* also put it where a trust store installed later will look */
};
