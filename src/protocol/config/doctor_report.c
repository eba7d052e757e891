#include "protocol/config/doctor_report.h"

#include "protocol/codec/schema.h"

static const char *const verdicts[] = {"ok", "warning", "problem", NULL};

SCHEMA(doctor_finding,
       FIELDS(FIELD(check), ENUM(status, verdicts), FIELD(detail), FIELD(mend, OPTIONAL)));
SCHEMA(doctor_report, FIELDS(FIELD(ready), LIST(findings, doctor_finding)));

const char *doctor_verdict_name(enum doctor_verdict verdict)
{
    return verdicts[verdict];
}

void doctor_report_format(const struct doctor_report *report, struct buffer *into)
{
    auto_json json_t *tree = message_to_json(doctor_report_message(report));

    json_append_with(into, tree, JSON_INDENT(2));
}
