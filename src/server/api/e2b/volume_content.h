/* A volume's files. Only a guest reads a filesystem, so the work is done in the sandbox that has
 * the volume, or else in one that is made for the request. */
#pragma once

#include "server/api/e2b/handler.h"

enum volume_action {
    VOLUME_READ,
    VOLUME_WRITE,
    VOLUME_LIST,
    VOLUME_MKDIR,
    VOLUME_STAT,
    VOLUME_CHANGE,
    VOLUME_REMOVE,
};

/* The variant of its route is an enum volume_action. */
e2b_handler e2b_volume_content;
