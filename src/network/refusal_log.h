/* Log lines that a guest can cause, rationed so that it cannot fill the disk. Not thread-safe. */
#pragma once

#include <stdint.h>

#define REFUSAL_LOG_BURST 100
#define REFUSAL_LOG_INTERVAL_MS 5000

/* Starts as {0}. */
struct refusal_log {
    int64_t paid_until_ms; /* each line moves it on by one interval */
    int64_t left_out;
    char last_line[1024];
    int64_t last_line_ms;
};

/* "VERB HOST:PORT: WHY", or for port 0 "VERB a lookup of HOST: WHY". */
void refusal_log_write(struct refusal_log *log, const char *verb, const char *host, int port,
                       const char *why);
