/* Durations as clients write them, such as "30s", "1.5m" or "2d". */
#pragma once

#include <stdint.h>

/* In milliseconds, rounded up. It is 0 if the text is no positive duration. */
int64_t duration_parse(const char *text);
