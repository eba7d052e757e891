/* Whether a name that a client sent is likely to be a slip for another. */
#pragma once

/* A longer name resembles nothing. */
#define SPELLING_LIMIT 64

/* From the least alike to the most. */
enum resemblance {
    RESEMBLES_NOT,
    RESEMBLES_PART,      /* it is the first or last words of the other: lifetime, max_lifetime */
    RESEMBLES_STEM_TYPO, /* both of the next two at once: cpus, vcpu */
    RESEMBLES_STEM,      /* but for a plural or a unit: memory, memory_mib */
    RESEMBLES_TYPO,      /* a letter is wrong, added, missing or moved; or two in a long name */
    RESEMBLES_WHOLE,     /* but for case and separators: sizeMib, size_mib */
};

enum resemblance spelling_compare(const char *given, const char *real);
