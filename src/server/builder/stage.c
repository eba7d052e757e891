#include "server/builder/stage.h"

#include "lib/base/utf8.h"
#include "lib/dockerfile/ignore.h"

void stage_free(struct stage *stage)
{
    close_fd(&stage->build_vm);
    variables_free(&stage->env);
    variables_free(&stage->arguments);
    variables_free(&stage->labels);
    free(stage->user);
    free(stage->workdir);
}

void stage_inherit(struct stage *stage, const struct stage *parent)
{
    stage->images = parent->images;
    stage->start = parent->start;
    stage->resources = parent->resources;
    stage->is_from_scratch = parent->is_from_scratch;
    variables_inherit(&stage->env, &parent->env);
    variables_inherit(&stage->arguments, &parent->arguments);
    variables_inherit(&stage->labels, &parent->labels);
    stage->user = parent->user ? text_copy(parent->user) : NULL;
    stage->workdir = parent->workdir ? text_copy(parent->workdir) : NULL;
    stage->shell = parent->shell;
    stage->key = parent->key;
}

struct expansion stage_expansion(const struct stage *stage)
{
    return (struct expansion){&stage->env, &stage->arguments, stage->build->dockerfile.escape};
}

int stage_expand(const struct stage *stage, const char *word, char **ret, struct error *err)
{
    struct expansion how = stage_expansion(stage);

    return word_expand(word, &how, ret, err);
}

int stage_flag(const struct stage *stage, const struct instruction *instruction, const char *name,
               struct arena *arena, const char **ret, struct error *err)
{
    const char *word = text_map_get(instruction->flags, name);
    auto_free char *expanded = NULL;

    if (word && stage_expand(stage, word, &expanded, err) < 0)
        return error_pass(err);
    *ret = arena_text(arena, expanded);
    return 0;
}

const char *stage_path(const struct stage *stage, const char *path, struct arena *arena)
{
    auto_free char *joined =
        text_format("%s/%s", *path == '/' || !stage->workdir ? "" : stage->workdir, path);
    auto_free char *clean = path_simplified(joined);

    return arena_format(arena, "/%s", clean);
}

const char *word_repaired(const char *word, struct arena *arena)
{
    auto_buffer struct buffer repaired = {0};

    utf8_append_repaired(&repaired, bytes_of_text(word));
    return arena_text_of_bytes(arena, buffer_bytes(&repaired));
}
