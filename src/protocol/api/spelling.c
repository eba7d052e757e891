#include "protocol/api/spelling.h"

#include <ctype.h>

#include "lib/base/memory.h"

/* Shorter names differ in a letter by chance. */
#define SHORTEST_WITH_A_TYPO 4
#define SHORTEST_WITH_TWO_TYPOS 9

/* A name in lower case, with no separators. Unless it keeps its ending, it has no unit and no
 * plural either. */
struct stem {
    char text[SPELLING_LIMIT + 1];
    size_t length;
    bool starts_word[SPELLING_LIMIT + 1];
};

static bool is_unit(const char *word)
{
    static const char *const units[] = {"ms",      "s",     "sec", "secs", "seconds",
                                        "minutes", "mb",    "mib", "gb",   "gib",
                                        "bytes",   "count", "id",  "name", "vars"};

    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (text_equal(word, units[i]))
            return true;
    }
    return false;
}

static struct stem stem_of(const char *name, bool keeps_ending)
{
    struct stem stem = {0};
    size_t last_word = 0;

    for (const unsigned char *at = (const unsigned char *)name, *before = NULL; *at;
         before = at++) {
        if (strchr("_-. ", *at))
            continue;
        if (!before || strchr("_-. ", *before) || (isupper(*at) && islower(*before)))
            stem.starts_word[last_word = stem.length] = true;
        stem.text[stem.length++] = (char)tolower(*at);
    }
    if (keeps_ending)
        return stem;
    if (last_word && is_unit(stem.text + last_word))
        stem.length = last_word;
    if (stem.length > 1 && stem.text[stem.length - 1] == 's')
        stem.length--;
    stem.text[stem.length] = '\0';
    return stem;
}

/* Whether so many edits turn one into the other. Swapping two neighbours is one edit. */
static bool is_within(const char *a, const char *b, int edits)
{
    while (*a && *a == *b)
        a++, b++;
    if (!*a || !*b)
        return strlen(a) + strlen(b) <= (size_t)edits;
    return edits > 0 && (is_within(a + 1, b + 1, edits - 1) || is_within(a + 1, b, edits - 1) ||
                         is_within(a, b + 1, edits - 1) ||
                         (a[0] == b[1] && a[1] == b[0] && is_within(a + 2, b + 2, edits - 1)));
}

static bool is_typo(const struct stem *given, const struct stem *real)
{
    size_t longer = given->length > real->length ? given->length : real->length;

    return longer >= SHORTEST_WITH_A_TYPO &&
           is_within(given->text, real->text, real->length >= SHORTEST_WITH_TWO_TYPOS ? 2 : 1);
}

static bool is_part(const struct stem *given, const struct stem *real)
{
    if (given->length >= real->length)
        return false;

    size_t rest = real->length - given->length;
    return (real->starts_word[given->length] && text_starts_with(real->text, given->text)) ||
           (real->starts_word[rest] && text_equal(real->text + rest, given->text));
}

enum resemblance spelling_compare(const char *given, const char *real)
{
    if (strnlen(given, SPELLING_LIMIT + 1) > SPELLING_LIMIT || strlen(real) > SPELLING_LIMIT)
        return RESEMBLES_NOT;

    struct stem given_stem = stem_of(given, false), real_stem = stem_of(real, false);
    struct stem given_whole = stem_of(given, true), real_whole = stem_of(real, true);
    if (!given_stem.length)
        return RESEMBLES_NOT;
    if (text_equal(given_whole.text, real_whole.text))
        return RESEMBLES_WHOLE;
    if (is_typo(&given_whole, &real_whole))
        return RESEMBLES_TYPO;
    if (text_equal(given_stem.text, real_stem.text))
        return RESEMBLES_STEM;
    if (is_typo(&given_stem, &real_stem))
        return RESEMBLES_STEM_TYPO;
    return is_part(&given_stem, &real_stem) ? RESEMBLES_PART : RESEMBLES_NOT;
}
