/* Merges two texts that were both made from a third, with git's own merge of lines. */
#pragma once

#include "cli/workspace/folder.h"

enum merge_result {
    MERGE_CLEAN,
    MERGE_WITH_MARKERS,
    MERGE_IMPOSSIBLE, /* one is no text, is too large, or is not stored */
};

/* The base may be no file. The label names the other side in markers. Returns an enum
 * merge_result, and stores the text that ret then stands for. */
int merge_versions(struct folder *folder, const struct version *base, const struct version *host,
                   const struct version *other, const char *other_label, struct version *ret,
                   struct error *err);
