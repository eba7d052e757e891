#include "protocol/codec/schema.h"
#include "protocol/codec/untyped_call.h"
#include "server/builder/build.h"
#include "server/builder/import.h"
#include "server/builder/publish.h"

static void take(const json_t *in, struct arena *arena, struct message ret)
{
    struct error ignored;

    (void)message_from_json(in, arena, ret, &ignored);
}

static struct job typed_job(const struct job *job, struct arena *arena)
{
    struct job typed = *job;

    take(json_object_get(job->wishes, "start"), arena, text_list_target(&typed.wishes_typed.start));
    take(json_object_get(job->wishes, "ready"), arena, text_list_target(&typed.wishes_typed.ready));
    take(job->wishes, arena, sandbox_size_target(&typed.wishes_typed.size));
    typed.wishes_typed.timeout_ms = json_get_integer(job->wishes, "timeout_ms", 0);
    take(job->credentials, arena, registry_logins_target(&typed.credentials_typed));
    return typed;
}

static int give(int result, const struct template *template, json_t **ret)
{
    if (result >= 0 && ret)
        *ret = message_to_json(template_message(template));
    return result;
}

int job_stream(const struct job *job, const char *call, json_t *arguments, json_t **ret,
               struct error *err)
{
    auto_json json_t *owned = arguments;
    auto_fd int fd = control_send_for_template(job->control, job->caller, call, owned, err);

    if (fd < 0 || job_await(job, fd, err) < 0 || channel_await(fd, ret, 300000, err) < 0)
        return error_pass(err);
    return take_fd(&fd);
}

int job_call(const struct job *job, const char *call, json_t *arguments, json_t **ret,
             struct error *err)
{
    auto_fd int fd = job_stream(job, call, arguments, ret, err);

    return fd < 0 ? fd : 0;
}

int job_finish(const struct job *job, int fd, json_t **ret, struct error *err)
{
    if (channel_upload(fd, FRAME_END, bytes_of(NULL, 0), 300000, err) < 0 ||
        job_await(job, fd, err) < 0)
        return error_pass(err);
    return channel_await(fd, ret, 300000, err);
}

json_t *argv_of_text(const char *text)
{
    auto_arena struct arena arena = {0};
    struct text_list argv = argv_of_text_typed(text, &arena);

    return message_to_json(text_list_message(&argv));
}

int job_publish(const struct job *job, json_t *template, const json_t *labels, json_t **ret,
                struct error *err)
{
    auto_arena struct arena arena = {0};
    struct job typed = typed_job(job, &arena);
    struct template draft = {0}, made = {0};

    take(template, &arena, template_target(&draft));
    return give(job_publish_typed(&typed, &draft, (struct text_map){0}, &arena, &made, err), &made,
                ret);
}

int import_image(const struct job *job, const char *image, json_t **ret, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct job typed = typed_job(job, &arena);
    struct template made = {0};

    return give(import_image_typed(&typed, image, &arena, &made, err), &made, ret);
}

int import_layers(const struct job *job, const json_t *digests, const json_t *config, json_t **ret,
                  struct error *err)
{
    auto_arena struct arena arena = {0};
    struct job typed = typed_job(job, &arena);
    struct template made = {0};
    struct digest_list layers = {0};
    struct oci_config settings = {0};

    take(digests, &arena, digest_list_target(&layers));
    take(config, &arena, oci_config_target(&settings));
    return give(import_layers_typed(&typed, layers, config ? &settings : NULL, &arena, &made, err),
                &made, ret);
}

int build_template(const struct job *job, const struct build_request *request, json_t **ret,
                   struct error *err)
{
    auto_arena struct arena arena = {0};
    struct job typed = typed_job(job, &arena);
    struct build_request wanted = *request;
    struct template made = {0};

    take(request->arguments, &arena, text_map_target(&wanted.arguments_typed));
    take(request->rules, &arena, rule_list_target(&wanted.rules_typed));
    take(request->secrets, &arena, text_list_target(&wanted.secrets_typed));
    return give(build_template_typed(&typed, &wanted, &arena, &made, err), &made, ret);
}
