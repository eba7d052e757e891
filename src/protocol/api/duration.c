#include "protocol/api/duration.h"

#include "protocol/api/body.h"

#define DURATION_DIGITS 9

static int64_t unit_ms(const char *unit)
{
    static const struct {
        const char *name;
        int64_t milliseconds;
    } units[] = {{"ms", 1}, {"s", 1000}, {"m", 60000}, {"h", 3600000}, {"d", DAY_MS}};

    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (text_equal(unit, units[i].name))
            return units[i].milliseconds;
    return 0;
}

int64_t duration_parse(const char *text)
{
    size_t whole = strspn(text, DIGITS);
    bool has_point = text[whole] == '.';
    const char *decimals = text + whole + has_point;
    size_t places = strspn(decimals, DIGITS);
    int64_t unit = unit_ms(decimals + places);
    int64_t scale = 1;

    if (!whole || whole > DURATION_DIGITS || places > DURATION_DIGITS || (has_point && !places))
        return 0;
    for (size_t i = 0; i < places; i++)
        scale *= 10;
    return strtoll(text, NULL, 10) * unit +
           (places && unit ? (strtoll(decimals, NULL, 10) * unit + scale - 1) / scale : 0);
}
