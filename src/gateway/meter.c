#include "gateway/meter.h"

#include "lib/base/clock.h"

#define NS_IN_SECOND 1000000000
#define NS_IN_MS 1000000
#define PORTIONS_IN_SECOND 20
#define BURST_NS (NS_IN_SECOND / 10)

size_t meter_portion(const struct meter *meter, size_t wanted)
{
    int64_t rate = meter->throttle->bytes_per_second;

    return rate ? min_size(wanted, rate / PORTIONS_IN_SECOND + 1) : wanted;
}

static int64_t pay(struct throttle *throttle, bool to_guest, int64_t cost_ns)
{
    int64_t now = clock_steady_ns();
    int64_t *paid_until = &throttle->paid_until_ns[to_guest];

    scoped_lock(&throttle->lock);
    *paid_until = (*paid_until > now ? *paid_until : now) + cost_ns;
    return *paid_until - now - BURST_NS;
}

void meter_count(struct meter *meter, bool to_guest, size_t bytes)
{
    int64_t rate = meter->throttle->bytes_per_second;
    int64_t wait_ns =
        rate ? pay(meter->throttle, to_guest, (int64_t)bytes * NS_IN_SECOND / rate) : 0;

    meter->bytes[to_guest] += (int64_t)bytes;
    if (wait_ns > NS_IN_MS)
        clock_sleep_ms((int)(wait_ns / NS_IN_MS));
}
