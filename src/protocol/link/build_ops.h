/* The link's operations in a VM that builds a template. They take the tags of file_ops.h. */
#pragma once

/* A folder on the sandbox's disk that lies outside the root's overlay, so nothing in it is
 * exported. */
#define BUILD_SCRATCH "/var/lib/containerd/berth-build"

enum build_operation {
    /* Answers nothing, then sends a tar archive as data, and an end. Mounts are left out.
     *
     * Without FILE_PATH it is an OCI layer: all that differs from the bottom image. With it, that
     * is a pattern, and each match comes under its last name, with all that it holds. */
    LINK_BUILD_EXPORT = 160,
    /* Bind-mounts FILE_NEW_PATH at FILE_PATH. Without FILE_NEW_PATH, it unmounts FILE_PATH. Answers
     * nothing. */
    LINK_BUILD_MOUNT = 161,
};
