/* What `berth doctor --json` prints. */
#pragma once

#include "protocol/codec/codec.h"

enum doctor_verdict {
    VERDICT_OK,
    VERDICT_WARNING, /* berth works, but more slowly or with a protection missing */
    VERDICT_PROBLEM,
};

struct doctor_finding {
    const char *check;
    enum doctor_verdict status;
    const char *detail;
    const char *mend; /* NULL if there is nothing to mend */
};

struct doctor_finding_list {
    LIST_MEMBERS(struct doctor_finding);
};

struct doctor_report {
    bool ready;
    struct doctor_finding_list findings;
};

MESSAGE(doctor_finding);
MESSAGE(doctor_report);

const char *doctor_verdict_name(enum doctor_verdict verdict);

/* Appends indented JSON. Unlike ENCODE_INDENTED, it leaves text that is not ASCII as it is. */
void doctor_report_format(const struct doctor_report *report, struct buffer *into);
