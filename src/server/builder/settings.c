#include "server/builder/settings.h"

#include "lib/base/utf8.h"
#include "server/builder/build_vm.h"
#include "server/builder/copy.h"

#define VARIABLES_LIMIT (512 * KIB)

/* The limit is on the pairs as a JSON object. */
static size_t encoded_size(struct text_map pairs)
{
    return message_size(text_map_message(&pairs));
}

static int check_size(size_t size, struct error *err)
{
    if (size > VARIABLES_LIMIT)
        return bad_dockerfile(err, "the values have over %d bytes", (int)VARIABLES_LIMIT);
    return 0;
}

/* What one pair adds to an object, with its comma or the closing brace. */
static size_t size_of_pair(const char *name, const char *value)
{
    return encoded_size((struct text_map){&(struct text_pair){name, value}, 1}) - strlen("{");
}

/* The pairs of one instruction. Their size is kept up to date, since measuring all of them after
 * each one would take quadratic time. */
struct new_pairs {
    struct variables variables;
    size_t size;
};

static void new_pairs_free(struct new_pairs *pairs)
{
    variables_free(&pairs->variables);
}

static void add_pair(struct new_pairs *pairs, const char *name, const char *value)
{
    if (hash_map_has(&pairs->variables.values, name))
        pairs->size -= size_of_pair(name, variables_get(&pairs->variables, name));
    pairs->size += size_of_pair(name, value);
    variables_set(&pairs->variables, name, value);
}

/* The word is NAME=VALUE. In an ARG it may be a name alone, which gets no value. */
static int read_pair(const struct stage *stage, const char *word, bool is_argument,
                     struct new_pairs *pairs, struct error *err)
{
    auto_arena struct arena arena = {0};
    auto_free char *name = NULL, *value = NULL;
    char *given = arena_text(&arena, word);

    if (stage_expand(stage, strsep(&given, "="), &name, err) < 0 ||
        (given && stage_expand(stage, given, &value, err) < 0))
        return error_pass(err);
    if (!*name || (!given && !is_argument))
        return bad_dockerfile(err, "write NAME=VALUE, with quotes around a value that has spaces");
    if (text_is_utf8(name))
        add_pair(pairs, name, value ? word_repaired(value, &arena) : NULL);
    return check_size(pairs->size, err);
}

/* ENV and LABEL also have an older form with one pair: a name, a space and all of the value. */
static struct text_list split_pairs(const char *text, bool is_argument, char escape,
                                    struct arena *arena)
{
    size_t first = strcspn(text, " \t=");
    struct text_list words = {0};

    if (is_argument || text[first] == '=' || !text[first])
        return words_split(text, escape, arena);
    LIST_ADD(arena, &words,
             arena_format(arena, "%.*s=%s", (int)first, text,
                          text + first + strspn(text + first, " \t")));
    return words;
}

int stage_set_pairs(struct stage *stage, const struct instruction *instruction, struct arena *arena,
                    struct error *err)
{
    const struct build *build = stage->build;
    bool is_argument = text_equal(instruction->keyword, "ARG");
    struct variables *into = is_argument                               ? &stage->arguments
                             : text_equal(instruction->keyword, "ENV") ? &stage->env
                                                                       : &stage->labels;
    struct text_list words =
        split_pairs(instruction->text, is_argument, build->dockerfile.escape, arena);
    __attribute__((cleanup(new_pairs_free))) struct new_pairs pairs = {.size = strlen("{")};

    /* All values are expanded before any is set. */
    FOR_EACH (word, words) {
        if (read_pair(stage, *word, is_argument, &pairs, err) < 0)
            return error_pass(err);
    }

    struct text_map listed = variables_list(&pairs.variables, arena);
    FOR_EACH (pair, listed) {
        const char *value = is_argument ? text_map_get(build->request->arguments, pair->key) : NULL;

        if (!value)
            value =
                pair->value ? pair->value : variables_get(&build->preamble.arguments, pair->key);
        if (value)
            variables_set(into, pair->key, value);
    }
    return check_size(encoded_size(variables_list(into, arena)), err);
}

static void replace_setting(char **setting, const char *word, struct arena *arena)
{
    free(*setting);
    *setting = text_copy(word_repaired(word, arena));
}

int stage_set_user(struct stage *stage, const struct instruction *instruction, struct arena *arena,
                   struct error *err)
{
    auto_free char *user = NULL;

    if (stage_expand(stage, instruction->text, &user, err) < 0)
        return error_pass(err);
    replace_setting(&stage->user, user, arena);
    return 0;
}

static int make_workdir(struct stage *stage, const void *unused, struct error *err)
{
    return copy_make_folder(stage, stage->workdir, stage->user, 0755, err);
}

int stage_set_workdir(struct stage *stage, const struct instruction *instruction,
                      struct arena *arena, struct error *err)
{
    auto_free char *word = NULL;

    if (stage_expand(stage, instruction->text, &word, err) < 0)
        return error_pass(err);

    struct step_inputs step = {STEP_WORKDIR, stage_path(stage, word, arena), stage->user};
    replace_setting(&stage->workdir, step.folder, arena);
    return stage_step(stage, &step, make_workdir, NULL, err);
}

int stage_set_shell(struct stage *stage, const struct instruction *instruction, struct arena *arena,
                    struct error *err)
{
    if (!instruction->list.count)
        return bad_dockerfile(err, "SHELL takes a JSON array, such as [\"bash\", \"-c\"]");
    stage->shell = instruction->list;
    return 0;
}
