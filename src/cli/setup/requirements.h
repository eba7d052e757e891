/* What berth needs of the host, as findings that setup and doctor share. */
#pragma once

#include "protocol/codec/json.h"

enum verdict {
    VERDICT_OK,
    VERDICT_WARNING, /* berth works, but slower or with a protection missing */
    VERDICT_PROBLEM,
};

/* Appends {check, status, detail, mend}. mend is left out of a finding that is fine. */
__attribute__((format(printf, 5, 6))) void finding_add(json_t *findings, const char *check,
                                                       enum verdict verdict, const char *mend,
                                                       const char *format, ...);
bool finding_is_problem(const json_t *finding);

/* What running sandboxes takes, the VMM aside. */
void requirements_to_run(json_t *findings);
/* What building the kernel and the template takes. A lack gets the verdict given. */
void requirements_to_build(json_t *findings, enum verdict lacking);

/* Fails with the first thing that a build lacks. */
int requirements_check_setup(struct error *err);
