#include "server/builder/build_vm.h"

#include "protocol/guest_calls/output_event.h"
#include "protocol/images/build_vm_calls.h"
#include "protocol/images/cache_calls.h"
#include "protocol/policy/network_log.h"

#define FRAME_TIMEOUT_MS 60000
#define LOG_PAGE 1000
#define REFUSALS_SHOWN 5

static int open_build_vm(struct stage *stage, struct error *err)
{
    const struct build *build = stage->build;
    const struct job *job = build->job;
    auto_arena struct arena arena = {0};
    struct build_vm_open_request request = {.project = job->caller->project,
                                            .images = stage->images,
                                            .resources = build->vm_size,
                                            .step = stage->key,
                                            .rules = build->request->rules};
    struct build_vm_opened opened = {0};

    if (control_secrets_for_build(job->control, job->caller, build->request->secrets,
                                  &request.rules, &arena, &request.secrets, err) < 0)
        return error_pass(err);
    stage->build_vm = job_stream(job, rpc_build_vm_open(&request, NULL, &opened), err);
    if (stage->build_vm < 0)
        return error_pass(err);
    stage->build_vm_id = opened.build_vm;
    return 0;
}

int build_vm_stream(struct stage *stage, struct rpc rpc, struct error *err)
{
    const struct job *job = stage->build->job;

    if (stage->build_vm < 0 && open_build_vm(stage, err) < 0)
        return error_pass(err);

    struct call_target target = {.build_vm = stage->build_vm_id, .project = job->caller->project};
    return job_stream(job, rpc_with(rpc, call_target_message(&target)), err);
}

int build_vm_call(struct stage *stage, struct rpc rpc, struct error *err)
{
    auto_fd int fd = build_vm_stream(stage, rpc, err);

    return fd < 0 ? fd : 0;
}

int stage_step(struct stage *stage, const struct step_inputs *step, step_action act,
               const void *context, struct error *err)
{
    const struct build *build = stage->build;
    struct build_vm_keep_request keep = {build->job->caller->project};
    struct cache_request find = {keep.project, .step = keep.step.hex};
    struct cache_presence cached = {0};

    if (!step_key(&stage->key, &stage->images, build->vm_size.disk_mib, step, &keep.step))
        return bad_dockerfile(err, "a word is not UTF-8");
    /* Once a step has run, the cache is not asked again: what it has for a later step was made on
     * top of another run of this one. */
    if (stage->build_vm < 0 && !build->request->skips_cache &&
        job_call(build->job, rpc_cache_find(&find, NULL, &cached), err) < 0)
        return error_pass(err);
    if (cached.found ? job_say(build->job, err, "  cached") < 0
                     : act(stage, context, err) < 0 ||
                           build_vm_call(stage, rpc_build_vm_keep(&keep, NULL, NULL), err) < 0)
        return error_pass(err);
    stage->key = keep.step;
    return 0;
}

static bool is_worth_telling(struct hash_map *told, const char *text)
{
    return told->count < REFUSALS_SHOWN && hash_map_set(told, text, NULL);
}

/* A command whose download failed seldom says that the cause was the network policy, or a secret's
 * placeholder that the gateway did not replace. So this reports both from the network log. */
static void tell_refusals(struct stage *stage)
{
    const struct job *job = stage->build->job;
    auto_arena struct arena arena = {0};
    auto_hash_map struct hash_map told = {0};
    struct network_log_request request = {.limit = LOG_PAGE};
    struct network_log_page log = {0};
    struct error ignored;

    (void)build_vm_call(stage, rpc_network_log(&request, &arena, &log), &ignored);
    FOR_EACH (entry, log.entries) {
        const char *host = entry->host ? entry->host : "";

        if (entry->hint && is_worth_telling(&told, entry->hint))
            (void)job_say(job, &ignored, "In a request to %s, %s", host, entry->hint);
        if (text_equal(entry->verdict, "refused") && is_worth_telling(&told, host))
            (void)job_say(job, &ignored, "The network policy refused %s; see --allow", host);
    }
}

int build_vm_run(struct stage *stage, const struct process_spec *command, struct error *err)
{
    const struct job *job = stage->build->job;
    struct uuid id = uuid_new();
    struct process_read_request request = {id.text, .follow = true, .start = command};
    auto_fd int fd = build_vm_stream(stage, rpc_process_read(&request, NULL, NULL), err);
    auto_buffer struct buffer frame = {0};
    int code = -1;

    for (int type = 0; type != FRAME_END;) {
        auto_arena struct arena arena = {0};
        struct process_event event = {0};
        struct output_event output;

        if (fd < 0 || job_await(job, fd, err) < 0 ||
            (type = channel_receive(fd, &frame, FRAME_TIMEOUT_MS, err)) < 0 ||
            (type == FRAME_DATA && output_event_decode(buffer_bytes(&frame), &output) &&
             job->report(job->context, NEWS_OUTPUT, output.data, err) < 0) ||
            (type == FRAME_JSON &&
             process_event_decode(buffer_bytes(&frame), &arena, &event, err) < 0))
            return error_pass(err);
        if (!event.exit)
            continue;
        code = event.exit->code;
        if (code && event.exit->out_of_memory)
            return error_refuse(err, ENOMEM, REASON_BUILD_FAILED,
                                "the command ran out of memory; see --memory");
    }
    if (code == 0)
        return 0;
    tell_refusals(stage);
    return error_refuse(err, EINVAL, REASON_BUILD_FAILED, "the command exited with %d", code);
}
