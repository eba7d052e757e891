/* A stage's VM, and the cache of its steps. */
#include "protocol/codec/untyped_call.h"
#include "protocol/guest_calls/output_event.h"
#include "server/builder/stage.h"

#define FRAME_TIMEOUT_MS 60000
#define LOG_PAGE 1000
#define REFUSALS_SHOWN 5

static int open_build_vm(struct stage *stage, struct error *err)
{
    const struct build *build = stage->build;
    auto_json json_t *opened = NULL;

    stage->build_vm = job_stream(
        build->job, "bench.open",
        json_pack("{so sO ss* sO* so}", "images", template_images(stage->template), "resources",
                  build->resources, "step", *stage->key ? stage->key : NULL, "rules",
                  build->request->rules, "secrets",
                  build->request->secrets ? json_incref((json_t *)build->request->secrets)
                                          : json_array()),
        &opened, err);
    if (stage->build_vm < 0)
        return error_pass(err);
    return uuid_parse(json_get_text(opened, "bench", NULL), &stage->build_vm_id)
               ? 0
               : error_say(err, EPROTO, "the node's answer names no VM");
}

int build_vm_stream(struct stage *stage, const char *call, json_t *arguments, json_t **ret,
                    struct error *err)
{
    if (stage->build_vm < 0 && open_build_vm(stage, err) < 0) {
        json_decref(arguments);
        return error_pass(err);
    }
    (void)json_object_set_new(arguments, "bench", json_string(stage->build_vm_id.text));
    return job_stream(stage->build->job, call, arguments, ret, err);
}

int build_vm_call(struct stage *stage, const char *call, json_t *arguments, json_t **ret,
                  struct error *err)
{
    auto_fd int fd = build_vm_stream(stage, call, arguments, ret, err);

    return fd < 0 ? fd : 0;
}

int stage_step(struct stage *stage, json_t *description, step_action act, void *context,
               struct error *err)
{
    const struct build *build = stage->build;
    auto_json json_t *lineage =
        json_pack("[s o O o?]", stage->key, template_images(stage->template),
                  json_object_get(build->resources, "disk_mib"), description);
    auto_free char *text = json_dumps(lineage, JSON_COMPACT | JSON_SORT_KEYS);
    auto_json json_t *cached = NULL;
    char key[DIGEST_SIZE];

    if (!description || !text)
        return bad_dockerfile(err, "a word is not UTF-8");
    digest_of(bytes_of_text(text), key);
    /* Once a step has run, what the cache has for a later one came from another run of it. */
    if (stage->build_vm < 0 && !build->request->skips_cache &&
        job_call(build->job, "cache.find", json_pack("{ss}", "step", key), &cached, err) < 0)
        return error_pass(err);
    if (json_get_flag(cached, "found", false)
            ? job_say(build->job, err, "  cached") < 0
            : act(stage, context, err) < 0 ||
                  build_vm_call(stage, "bench.keep", json_pack("{ss}", "step", key), NULL, err) < 0)
        return error_pass(err);
    memcpy(stage->key, key, sizeof(key));
    return 0;
}

/* A failed download seldom says that the policy, or a placeholder that was left, is why. */
static void tell_refusals(struct stage *stage)
{
    auto_json json_t *told = json_object();
    auto_json json_t *log = NULL;
    struct error ignored;
    const json_t *entry;
    size_t index;

    (void)build_vm_call(stage, "network.log", json_pack("{si si}", "after", 0, "limit", LOG_PAGE),
                        &log, &ignored);
    json_array_foreach (json_object_get(log, "entries"), index, entry) {
        const char *host = json_get_text(entry, "host", "");
        const char *hint = json_get_text(entry, "hint", NULL);

        if (hint && !json_object_get(told, hint) && json_object_size(told) < REFUSALS_SHOWN &&
            json_object_set(told, hint, json_true()) == 0)
            (void)job_say(stage->build->job, &ignored, "In a request to %s, %s", host, hint);
        if (text_equal(json_get_text(entry, "verdict", ""), "refused") &&
            !json_object_get(told, host) && json_object_size(told) < REFUSALS_SHOWN &&
            json_object_set(told, host, json_true()) == 0)
            (void)job_say(stage->build->job, &ignored, "The network policy refused %s; see --allow",
                          host);
    }
}

int build_vm_run(struct stage *stage, json_t *start, struct error *err)
{
    const struct job *job = stage->build->job;
    auto_buffer struct buffer frame = {0};
    int64_t code = -1;
    auto_fd int fd = build_vm_stream(
        stage, "process.read",
        json_pack("{ss sb so}", "process", uuid_new().text, "follow", true, "start", start), NULL,
        err);

    for (int type = 0; type != FRAME_END;) {
        auto_json json_t *message = NULL;
        struct output_event event;

        if (fd < 0 || job_await(job, fd, err) < 0 ||
            (type = channel_receive(fd, &frame, FRAME_TIMEOUT_MS, err)) < 0 ||
            (type == FRAME_DATA && output_event_decode(buffer_bytes(&frame), &event) &&
             job->report(job->context, NEWS_OUTPUT, event.data, err) < 0) ||
            (type == FRAME_JSON && json_parse(buffer_bytes(&frame), &message, err) < 0))
            return error_pass(err);

        const json_t *exit = json_object_get(message, "exit");
        code = json_get_integer(exit, "code", code);
        if (code && json_get_flag(exit, "out_of_memory", false))
            return error_refuse(err, ENOMEM, REASON_BUILD_FAILED,
                                "the command ran out of memory; see --memory");
    }
    if (code == 0)
        return 0;
    tell_refusals(stage);
    return error_refuse(err, EINVAL, REASON_BUILD_FAILED, "the command exited with %lld",
                        (long long)code);
}
