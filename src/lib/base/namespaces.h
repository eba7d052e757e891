#pragma once

/* A sandbox's network namespace, and the user namespace that owns it. */
struct namespaces {
    int net;
    int user; /* -1 when berth runs as root */
};
