/* What berth needs of the host, as findings that setup and doctor share. */
#pragma once

#include "protocol/config/doctor_report.h"

/* Starts as {0}. */
struct findings {
    struct arena arena;
    struct doctor_finding_list list;
};

#define auto_findings __attribute__((cleanup(findings_free)))

static inline void findings_free(struct findings *findings)
{
    arena_free(&findings->arena);
}

/* The format gives the detail. mend is dropped from a finding that is fine. */
__attribute__((format(printf, 5, 6))) void finding_add(struct findings *findings, const char *check,
                                                       enum doctor_verdict verdict,
                                                       const char *mend, const char *format, ...);

/* Checks what running sandboxes needs, apart from the VMM. */
void requirements_to_run(struct findings *findings);
/* Checks what building the kernel and the template needs. Whatever is missing gets that verdict. */
void requirements_to_build(struct findings *findings, enum doctor_verdict lacking);

/* Fails with the first thing that a build lacks. */
int requirements_check_setup(struct error *err);
