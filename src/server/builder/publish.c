#include "server/builder/publish.h"

#include "protocol/images/template_calls.h"
#include "server/control/resources/sandboxes.h"

#define DEFAULT_READY_TIMEOUT_MS (300 * 1000)
#define SETTINGS_LIMIT (256 * KIB)

static int read_labels(struct text_map labels, struct arena *arena, struct template_wishes *wishes,
                       struct error *err)
{
    const struct {
        const char *label;
        int64_t *wish;
        int64_t least, most, unit;
    } numbers[] = {
        {"berth.ready-timeout", &wishes->timeout_ms, 1, READY_TIMEOUT_LIMIT_MS / 1000, 1000},
        {"berth.cpus", &wishes->size.vcpus, 1, SANDBOX_MAX_VCPUS, 1},
        {"berth.memory", &wishes->size.memory_mib, SANDBOX_MIN_MEMORY_MIB, SANDBOX_MAX_MEMORY_MIB,
         1},
        {"berth.disk", &wishes->size.disk_mib, DISK_MIN_MIB, DISK_MAX_MIB, 1},
    };
    const char *start = text_map_get(labels, "berth.start");
    const char *ready = text_map_get(labels, "berth.ready");

    if (start)
        wishes->start = argv_of_text(start, arena);
    if (ready)
        wishes->ready = argv_of_text(ready, arena);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        const char *text = text_map_get(labels, numbers[i].label);
        int64_t number = 0;

        if (text && !text_to_integer(text, numbers[i].least, numbers[i].most, &number))
            return error_refuse(err, EINVAL, REASON_BAD_IMAGE,
                                "the label %s must be from %lld to %lld", numbers[i].label,
                                (long long)numbers[i].least, (long long)numbers[i].most);
        *numbers[i].wish = number * numbers[i].unit;
    }
    return 0;
}

static struct template_wishes wishes_or(struct template_wishes first, struct template_wishes second)
{
    return (struct template_wishes){first.start.items ? first.start : second.start,
                                    first.ready.items ? first.ready : second.ready,
                                    first.timeout_ms ? first.timeout_ms : second.timeout_ms,
                                    sandbox_size_or(first.size, second.size)};
}

/* What is not wished for stays as the template inherited it. A new start command inherits neither
 * the earlier one's ready command nor its timeout. */
static int grant_wishes(struct template *template, struct template_wishes wishes,
                        struct arena *arena, struct error *err)
{
    struct start_command *start = ARENA_NEW(arena, struct start_command);

    template->resources = sandbox_size_or(wishes.size, template->resources);
    if (wishes.start.items)
        *start = (struct start_command){wishes.start, .timeout_ms = DEFAULT_READY_TIMEOUT_MS};
    else if (template->start)
        *start = *template->start;
    else if (wishes.ready.count)
        return error_refuse(err, EINVAL, REASON_BAD_VALUE, "ready needs a start command");

    if (wishes.ready.items)
        start->ready = wishes.ready.count ? wishes.ready : (struct text_list){0};
    if (wishes.timeout_ms)
        start->timeout_ms = wishes.timeout_ms;
    template->start = start->argv.count ? start : NULL;
    return 0;
}

int job_publish(const struct job *job, const struct template *draft, struct text_map labels,
                struct arena *arena, struct template *ret, struct error *err)
{
    auto_arena struct arena scratch = {0};
    struct template_add_request request = {job->caller->project, *draft};
    struct template *template = &request.template;
    struct template_wishes labeled = {0};
    const char *colon = strchrnul(job->name, ':');

    if (control_check_template_change(job->caller, job->name, err) < 0 ||
        read_labels(labels, &scratch, &labeled, err) < 0 ||
        grant_wishes(template, wishes_or(job->wishes, labeled), &scratch, err) < 0)
        return error_pass(err);
    template->aliases = (struct text_list){0};
    template->name = arena_text_of_bytes(&scratch, bytes_of(job->name, colon - job->name));
    template->tag = *colon ? colon + 1 : DEFAULT_TAG;
    if (message_size(template_message(template)) > SETTINGS_LIMIT)
        return error_refuse(err, EINVAL, REASON_BAD_IMAGE,
                            "a template's settings have at most %d bytes", (int)SETTINGS_LIMIT);
    if (template->start &&
        job_say(job, err, "Booting it, and waiting for its start command to be ready") < 0)
        return error_pass(err);
    if (job_call(job, rpc_template_add(&request, arena, ret), err) < 0)
        return error_pass(err);
    control_measure_templates(job->control, job->caller->project);
    return 0;
}
