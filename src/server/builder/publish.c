/* A template's name, start command and size, from its labels and from the request. */
#include "lib/image/catalog.h"
#include "protocol/reasons.h"
#include "server/builder/job.h"
#include "server/control/resources/sandboxes.h"

#define DEFAULT_READY_TIMEOUT_MS (300 * 1000)
#define ENV_LIMIT (256 * KIB)

int job_check_name(const char *name, struct error *err)
{
    auto_free char *copy = text_copy(name);
    char *tag = copy;

    if (catalog_check_name("name", strsep(&tag, ":"), err) < 0)
        return error_pass(err);
    return tag ? catalog_check_name("tag", tag, err) : 0;
}

json_t *argv_of_text(const char *text)
{
    auto_json json_t *list = *text == '[' ? json_loads(text, 0, NULL) : NULL;

    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!json_is_string(json_array_get(list, i)))
            json_decref(take_pointer(list));
    }
    return list    ? take_pointer(list)
           : *text ? json_pack("[sss]", "/bin/sh", "-c", text)
                   : json_array();
}

static int read_labels(const json_t *labels, json_t *wishes, struct error *err)
{
    static const struct {
        const char *label, *wish;
        int64_t min, max, unit; /* a unit of 0 is for a command */
    } known[] = {
        {"berth.start", "start"},
        {"berth.ready", "ready"},
        {"berth.ready-timeout", "timeout_ms", 1, READY_TIMEOUT_LIMIT_MS / 1000, 1000},
        {"berth.cpus", "vcpus", 1, SANDBOX_MAX_VCPUS, 1},
        {"berth.memory", "memory_mib", SANDBOX_MIN_MEMORY_MIB, SANDBOX_MAX_MEMORY_MIB, 1},
        {"berth.disk", "disk_mib", DISK_MIN_MIB, DISK_MAX_MIB, 1},
    };

    for (size_t i = 0; i < COUNT_OF(known); i++) {
        const char *text = json_get_text(labels, known[i].label, NULL);
        int64_t number = 0;

        if (!text)
            continue;
        if (known[i].unit && !text_to_integer(text, known[i].min, known[i].max, &number))
            return error_refuse(err, EINVAL, REASON_BAD_IMAGE,
                                "the label %s must be from %lld to %lld", known[i].label,
                                (long long)known[i].min, (long long)known[i].max);
        json_object_set_new(wishes, known[i].wish,
                            known[i].unit ? json_integer(number * known[i].unit)
                                          : argv_of_text(text));
    }
    return 0;
}

static void set_unless_empty(json_t *object, const char *key, json_t *owned)
{
    (void)json_object_del(object, key);
    if (json_object_size(owned) || json_array_size(owned))
        json_object_set(object, key, owned);
    json_decref(owned);
}

/* What is not wished for stays as the template inherited it. */
static int grant_wishes(json_t *template, const json_t *wishes, struct error *err)
{
    static const char *const sizes[] = {"vcpus", "memory_mib", "disk_mib"};
    json_t *argv = json_object_get(wishes, "start"), *resources = json_object();
    auto_json json_t *start =
        argv ? json_pack("{sO si}", "argv", argv, "timeout_ms", DEFAULT_READY_TIMEOUT_MS)
             : json_deep_copy(json_object_get(template, "start"));

    (void)json_object_update(resources, json_object_get(template, "resources"));
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        (void)json_object_set(resources, sizes[i], json_object_get(wishes, sizes[i]));
    set_unless_empty(template, "resources", resources);

    if (!start && json_array_size(json_object_get(wishes, "ready")))
        return error_refuse(err, EINVAL, REASON_BAD_VALUE, "ready needs a start command");
    if (start && json_object_get(wishes, "ready"))
        set_unless_empty(start, "ready", json_incref(json_object_get(wishes, "ready")));
    (void)json_object_set(start, "timeout_ms", json_object_get(wishes, "timeout_ms"));
    set_unless_empty(template, "start",
                     json_array_size(json_object_get(start, "argv")) ? take_pointer(start) : NULL);
    return 0;
}

int job_publish(const struct job *job, json_t *template, const json_t *labels, json_t **ret,
                struct error *err)
{
    auto_json json_t *wishes = json_object();
    const char *colon = strchrnul(job->name, ':');

    if (control_check_template_change(job->caller, job->name, err) < 0 ||
        read_labels(labels, wishes, err) < 0)
        return error_pass(err);
    (void)json_object_update(wishes, job->wishes);
    if (grant_wishes(template, wishes, err) < 0)
        return error_pass(err);
    (void)json_object_del(template, "aliases");
    json_object_update_new(template,
                           json_pack("{ss% ss}", "name", job->name, (size_t)(colon - job->name),
                                     "tag", *colon ? colon + 1 : DEFAULT_TAG));
    if (json_dumpb(template, NULL, 0, JSON_COMPACT) > ENV_LIMIT)
        return error_refuse(err, EINVAL, REASON_BAD_IMAGE,
                            "a template's settings have at most %d bytes", (int)ENV_LIMIT);
    if (json_object_get(template, "start") &&
        job_say(job, err, "Booting it, and waiting for its start command to be ready") < 0)
        return error_pass(err);
    if (job_call(job, "template.add", json_pack("{sO}", "template", template), ret, err) < 0)
        return error_pass(err);
    control_measure_templates(job->control, job->caller->project);
    return 0;
}
