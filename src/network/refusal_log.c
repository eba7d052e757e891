#include "network/refusal_log.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"

void refusal_log_write(struct refusal_log *log, const char *verb, const char *host, int port,
                       const char *why)
{
    int64_t now = clock_steady_ms();
    char line[sizeof(log->last_line)];

    if (port)
        (void)snprintf(line, sizeof(line), "%s %s:%d: %s", verb, host, port, why);
    else
        (void)snprintf(line, sizeof(line), "%s a lookup of %s: %s", verb, host, why);
    /* A client that retries must not use up the ration of the next name. */
    if (text_equal(line, log->last_line) && now - log->last_line_ms < REFUSAL_LOG_INTERVAL_MS)
        return;
    if (log->paid_until_ms < now)
        log->paid_until_ms = now;
    if (log->paid_until_ms - now > (int64_t)(REFUSAL_LOG_BURST - 1) * REFUSAL_LOG_INTERVAL_MS) {
        log->left_out++;
        return;
    }
    if (log->left_out)
        log_info("network: %lld more lines were left out", (long long)log->left_out);
    log_info("network: %s", line);
    text_set(log->last_line, sizeof(log->last_line), line);
    log->last_line_ms = now;
    log->paid_until_ms += REFUSAL_LOG_INTERVAL_MS;
    log->left_out = 0;
}
