/* Each function gives NULL if some text is not UTF-8, and json_pack passes that on. No part uses a
 * call's schema, since those may gain fields. */
#include "protocol/images/step_key.h"

#include "protocol/codec/schema.h"

static json_t *describe_images(const struct template_images *images)
{
    return json_pack("{ss ss*}", "image", images->image.hex, "under",
                     *images->under.hex ? images->under.hex : NULL);
}

static json_t *describe_list(struct text_list list)
{
    return message_to_json(text_list_message(&list));
}

static json_t *describe_map(struct text_map map)
{
    return message_to_json(text_map_message(&map));
}

static json_t *describe_sources(struct copy_source_list sources)
{
    auto_json json_t *all = json_array();

    FOR_EACH (source, sources) {
        json_t *one = source->pattern
                          ? json_string(source->pattern)
                          : json_pack("{ss ss}", "name", source->name, "content", source->content);
        if (json_array_append_new(all, one) < 0)
            return NULL;
    }
    return take_pointer(all);
}

static json_t *describe_copy(const struct copy_inputs *copy)
{
    const struct copy_spec *spec = copy->spec;

    return json_pack("[s o? o o? s b s? I b]", copy->origin.hex,
                     copy->origin_images ? describe_images(copy->origin_images) : NULL,
                     describe_sources(spec->sources),
                     spec->excludes.count ? describe_list(spec->excludes) : NULL, spec->destination,
                     spec->is_into_folder, spec->owner, (json_int_t)spec->mode,
                     spec->keeps_parents);
}

static json_t *describe_run(const struct step_inputs *step)
{
    const struct process_spec *command = step->command;
    auto_json json_t *mounts = json_array();

    FOR_EACH (mount, step->mounts) {
        json_t *one = json_pack("[o o]", describe_map(mount->options),
                                mount->copy.spec ? describe_copy(&mount->copy) : json_null());
        if (json_array_append_new(mounts, one) < 0)
            return NULL;
    }
    return json_pack("[{so so ss ss} o O]", "argv", describe_list(command->argv), "env",
                     describe_map(command->env), "cwd", command->cwd, "user", command->user,
                     step->script.count ? describe_sources(step->script) : json_null(), mounts);
}

static json_t *describe_step(const struct step_inputs *step)
{
    if (step->kind == STEP_WORKDIR)
        return json_pack("[s s?]", step->folder, step->user);
    if (step->kind == STEP_RUN)
        return describe_run(step);
    return json_pack("[b o]", step->kind == STEP_ADD, describe_copy(&step->copy));
}

bool step_key(const struct digest *previous, const struct template_images *images, int64_t disk_mib,
              const struct step_inputs *step, struct digest *ret)
{
    auto_json json_t *all = json_pack("[s o I o]", previous->hex, describe_images(images),
                                      (json_int_t)disk_mib, describe_step(step));
    auto_buffer struct buffer text = {0};

    if (!all)
        return false;
    json_append_with(&text, all, JSON_COMPACT | JSON_SORT_KEYS);
    digest_of(buffer_bytes(&text), ret->hex);
    return true;
}
