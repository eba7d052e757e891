#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Timeouts are in milliseconds. FOREVER is the one that never ends. */
#define FOREVER (-1)

int64_t clock_wall_ms(void);
int64_t clock_wall_ns(void);
int64_t clock_steady_ms(void);
int64_t clock_steady_ns(void);
/* Like the steady clock, but it runs on while the host sleeps. */
int64_t clock_boot_ms(void);
void clock_sleep_ms(int milliseconds);

/* A deadline is a steady time, or FOREVER. */
int64_t deadline_after(int timeout_ms);
/* What is left, as poll() takes it: 0 once past. */
int deadline_left(int64_t deadline);

#define TIMESTAMP_SIZE 32
/* RFC 3339 in UTC, with milliseconds. */
void clock_format(int64_t wall_ms, char ret[TIMESTAMP_SIZE]);
/* RFC 3339 with any fraction and zone. */
bool clock_parse(const char *text, int64_t *ret_wall_ms);
