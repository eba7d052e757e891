#include "lib/base/clock.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;

    (void)clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

int64_t clock_wall_ns(void)
{
    return read_clock(CLOCK_REALTIME);
}

int64_t clock_boot_ms(void)
{
    return read_clock(CLOCK_BOOTTIME) / 1000000;
}

int64_t clock_wall_ms(void)
{
    return clock_wall_ns() / 1000000;
}

int64_t clock_steady_ns(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

int64_t clock_steady_ms(void)
{
    return clock_steady_ns() / 1000000;
}

void clock_sleep_ms(int milliseconds)
{
    struct timespec left = {milliseconds / 1000, milliseconds % 1000 * 1000000L};

    while (nanosleep(&left, &left) < 0 && errno == EINTR)
        continue;
}

int64_t deadline_after(int timeout_ms)
{
    return timeout_ms < 0 ? FOREVER : clock_steady_ms() + timeout_ms;
}

int deadline_left(int64_t deadline)
{
    if (deadline == FOREVER)
        return FOREVER;
    int64_t left = deadline - clock_steady_ms();
    return left < 0 ? 0 : left > INT_MAX ? INT_MAX : (int)left;
}

void clock_format(int64_t wall_ms, char ret[TIMESTAMP_SIZE])
{
    const int64_t end_of_year_9999 = INT64_C(253402300799999);
    int64_t shown = wall_ms < 0 ? 0 : wall_ms > end_of_year_9999 ? end_of_year_9999 : wall_ms;
    time_t seconds = shown / 1000;
    struct tm parts;

    size_t length = strftime(ret, TIMESTAMP_SIZE, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &parts));
    (void)snprintf(ret + length, TIMESTAMP_SIZE - length, ".%03dZ", (int)(shown % 1000));
}

bool clock_parse(const char *text, int64_t *ret_wall_ms)
{
    struct tm parts = {0};
    int fraction_ms = 0;

    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (rest && *rest == '.') {
        size_t digits = strspn(++rest, "0123456789");
        for (size_t i = 0; i < 3; i++)
            fraction_ms = fraction_ms * 10 + (i < digits ? rest[i] - '0' : 0);
        rest += digits;
    }
    rest = rest ? strptime(rest, "%z", &parts) : NULL;
    if (!rest || *rest)
        return false;
    /* timegm() overwrites it. */
    long offset = parts.tm_gmtoff;
    *ret_wall_ms = (timegm(&parts) - offset) * 1000 + fraction_ms;
    return true;
}
