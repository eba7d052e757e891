/* From the steps of an E2B build to a Dockerfile. */
#include "lib/image/catalog.h"
#include "server/api/e2b/shared.h"

/* E2B gives every image an account "user" that may use sudo. */
#define ADD_ACCOUNT                                                                                \
    "id user >/dev/null 2>&1 || useradd -m -s /bin/bash user || adduser -D user;"                  \
    " mkdir -p /etc/sudoers.d && echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/user"

static const char *argument(const json_t *step, size_t index)
{
    const char *text = json_string_value(json_array_get(json_object_get(step, "args"), index));

    return text ? text : "";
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

static void add_list(struct buffer *into, json_t *list)
{
    buffer_printf(into, " ");
    json_append_to(into, list);
    json_decref(list);
}

static void add_user(struct buffer *into, const char *user)
{
    /* Spelled as a number, root is not taken for the lack of a choice. */
    add_quoted(into, "\nUSER ", text_equal(user, "root") ? "0" : user, "\\\"$");
}

static void add_run(struct buffer *into, const json_t *step, const char *user)
{
    if (*argument(step, 1))
        add_user(into, argument(step, 1));
    buffer_printf(into, "\nRUN");
    add_list(into, json_pack("[sss]", "/bin/bash", "-c", argument(step, 0)));
    if (*argument(step, 1))
        add_user(into, user);
}

static void add_copy(struct buffer *into, const json_t *step, const char *user)
{
    auto_free char *path =
        text_format("%s/%s", json_get_text(step, "filesHash", ""), argument(step, 0));
    auto_free char *source = escaped(path, "\\\"'$"),
                   *destination = escaped(argument(step, 1), "\\\"'$");

    add_quoted(into, "\nCOPY --chown=", *argument(step, 2) ? argument(step, 2) : user, "\\\"$");
    if (*argument(step, 3))
        add_quoted(into, " --chmod=", argument(step, 3), "\\\"$");
    add_list(into, json_pack("[ss]", source, destination));
}

static int add_step(struct buffer *into, const json_t *step, const char **user, struct error *err)
{
    const char *type = json_get_text(step, "type", "");
    size_t count = json_array_size(json_object_get(step, "args"));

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

int e2b_write_dockerfile(const json_t *body, struct buffer *into, struct error *err)
{
    const char *template = json_get_text(body, "fromTemplate", NULL), *user = "user";
    const char *image = json_get_text(body, "fromImage", "e2bdev/base");
    auto_free char *from =
        template ? e2b_template_reference(template)
                 : text_copy(text_starts_with(image, "e2bdev/base") ? DEFAULT_TEMPLATE : image);
    const json_t *steps = json_object_get(body, "steps");

    if (template && json_get_text(body, "fromImage", NULL))
        return bad_value(err, "fromImage", "does not go with fromTemplate; give one of them");
    if (!*from || from[strspn(from, LETTERS_AND_DIGITS "._-/:@[]")])
        return bad_value(err, "fromImage", "must name an image or a template");
    buffer_printf(into, "FROM %s\nUSER root\nRUN " ADD_ACCOUNT "\nUSER user", from);
    if (!template)
        buffer_printf(into, "\nWORKDIR /home/user");
    for (size_t i = 0; i < json_array_size(steps); i++) {
        if (add_step(into, json_array_get(steps, i), &user, err) < 0)
            return error_pass(err);
    }
    return 0;
}
