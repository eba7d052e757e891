#include "protocol/host_class.h"

enum part {
    PART_VMM,
    PART_ACCEL,
    PART_DEVICES,
    PART_CPU,
    PART_FEATURES,
    PART_COUNT
};

/* The parts point into the text, which the caller frees. Missing ones are empty. */
static char *split(const char *class, const char *ret[PART_COUNT])
{
    char *text = text_copy(class), *rest = text;

    for (int i = 0; i < PART_COUNT; i++)
        ret[i] = rest ? strsep(&rest, "/") : "";
    return text;
}

uint32_t host_features_next(const char **features)
{
    uint32_t word = (uint32_t)strtoul(*features, NULL, 16);

    *features += strcspn(*features, ".");
    *features += **features == '.';
    return word;
}

bool host_class_fits(const char *needed, const char *offered)
{
    const char *need[PART_COUNT], *offer[PART_COUNT];
    auto_free char *need_text = split(needed, need);
    auto_free char *offer_text = split(offered, offer);

    if (!text_equal(need[PART_ACCEL], offer[PART_ACCEL]) ||
        !text_equal(need[PART_CPU], offer[PART_CPU]) ||
        !(text_equal(need[PART_VMM], offer[PART_VMM])
              ? text_equal(need[PART_DEVICES], offer[PART_DEVICES])
              : text_equal(need[PART_VMM], "qemu")))
        return false;
    while (*need[PART_FEATURES]) {
        uint32_t wanted = host_features_next(&need[PART_FEATURES]);
        if (wanted & ~host_features_next(&offer[PART_FEATURES]))
            return false;
    }
    return true;
}
