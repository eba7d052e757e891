#include "protocol/reasons.h"

static const struct reason reasons[] = {
#define REASON(id, ...) {__VA_ARGS__},
#include "protocol/reasons.def"
#undef REASON
};

const struct reason *reason_find(const char *word)
{
    for (size_t i = 0; i < COUNT_OF(reasons); i++) {
        if (text_equal(reasons[i].word, word))
            return &reasons[i];
    }
    return NULL;
}
