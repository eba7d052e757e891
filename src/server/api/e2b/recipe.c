#include "server/api/e2b/recipe.h"

#include "protocol/api/body.h"
#include "server/api/e2b/templates.h"

/* E2B gives every image an account "user" that may use sudo. */
#define ADD_ACCOUNT                                                                                \
    "id user >/dev/null 2>&1 || useradd -m -s /bin/bash user || adduser -D user;"                  \
    " mkdir -p /etc/sudoers.d && echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/user"

/* "" for one that is missing. */
static const char *argument(const struct e2b_step *step, size_t index)
{
    return index < step->args.count ? step->args.items[index] : "";
}

/* Puts a backslash before each of the special characters. The caller frees it. */
static char *escaped(const char *text, const char *special)
{
    auto_buffer struct buffer out = {0};

    for (; *text; text++)
        buffer_printf(&out, "%s%c", strchr(special, *text) ? "\\" : "", *text);
    return text_copy(buffer_text(&out));
}

static void add_quoted(struct buffer *into, const char *before, const char *text,
                       const char *special)
{
    auto_free char *inner = escaped(text, special);

    buffer_printf(into, "%s\"%s\"", before, inner);
}

static void add_list(struct buffer *into, struct text_list list)
{
    buffer_printf(into, " ");
    text_list_encode(&list, into);
}

static void add_user(struct buffer *into, const char *user)
{
    /* In a template whose user is "root", E2B's commands run as "user", as if none were chosen. So
     * a choice of root is spelled as its number. */
    add_quoted(into, "\nUSER ", text_equal(user, "root") ? "0" : user, "\\\"$");
}

static void add_run(struct buffer *into, const struct e2b_step *step, const char *user)
{
    if (*argument(step, 1))
        add_user(into, argument(step, 1));
    buffer_printf(into, "\nRUN");
    add_list(into, TEXT_LIST("/bin/bash", "-c", argument(step, 0)));
    if (*argument(step, 1))
        add_user(into, user);
}

static void add_copy(struct buffer *into, const struct e2b_step *step, const char *user)
{
    auto_free char *path = text_format("%s/%s", step->files_hash, argument(step, 0));
    auto_free char *source = escaped(path, "\\\"'$"),
                   *destination = escaped(argument(step, 1), "\\\"'$");

    add_quoted(into, "\nCOPY --chown=", *argument(step, 2) ? argument(step, 2) : user, "\\\"$");
    if (*argument(step, 3))
        add_quoted(into, " --chmod=", argument(step, 3), "\\\"$");
    add_list(into, TEXT_LIST(source, destination));
}

static int add_step(struct buffer *into, const struct e2b_step *step, const char **user,
                    struct error *err)
{
    const char *type = step->type;
    size_t count = step->args.count;

    for (size_t i = text_equal(type, "RUN"); i < count; i++) {
        if (strpbrk(argument(step, i), "\r\n"))
            return bad_value(err, "steps", "may hold a line break only in a command");
    }
    if (text_equal(type, "RUN")) {
        add_run(into, step, *user);
    } else if (text_equal(type, "COPY")) {
        add_copy(into, step, *user);
    } else if (text_equal(type, "WORKDIR")) {
        add_quoted(into, "\nWORKDIR ", argument(step, 0), "\\\"");
    } else if (text_equal(type, "USER")) {
        add_user(into, *user = argument(step, 0));
    } else if (text_equal(type, "ENV") || text_equal(type, "ARG")) {
        for (size_t i = 0; i < count; i += 2) {
            add_quoted(into, *type == 'E' ? "\nENV " : "\nARG ", argument(step, i), "\\\"$");
            add_quoted(into, "=", argument(step, i + 1), "\\\"");
        }
    } else {
        return bad_value(err, "steps", "of the type %.32s are not supported", type);
    }
    return 0;
}

int e2b_write_dockerfile(const struct e2b_recipe *recipe, struct buffer *into, struct error *err)
{
    auto_arena struct arena arena = {0};
    const char *template = recipe->from_template, *image = recipe->from_image, *user = "user";
    const char *from = template ? e2b_template_reference(template, &arena)
                       : !image || text_starts_with(image, "e2bdev/base") ? DEFAULT_TEMPLATE
                                                                          : image;

    if (template && image)
        return bad_value(err, "fromImage", "does not go with fromTemplate; give one of them");
    if (!*from || from[strspn(from, LETTERS_AND_DIGITS "._-/:@[]")])
        return bad_value(err, "fromImage", "must name an image or a template");
    buffer_printf(into, "FROM %s\nUSER root\nRUN " ADD_ACCOUNT "\nUSER user", from);
    if (!template)
        buffer_printf(into, "\nWORKDIR /home/user");
    FOR_EACH (step, recipe->steps) {
        if (add_step(into, step, &user, err) < 0)
            return error_pass(err);
    }
    return 0;
}
