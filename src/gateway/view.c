#include "gateway/view.h"

#include "lib/policy/policy.h"

/* A secret has up to three values, and secrets come from the project, the sandbox and its rules.
 * The rest is room for former values. */
#define VALUE_LIMIT ((size_t)4 * (2 * SECRET_COUNT_LIMIT + POLICY_BINDING_LIMIT))

static void add_value(struct view *view, const char *value)
{
    if (!value || view->values.count == VALUE_LIMIT || text_list_has(view->values, value))
        return;
    text_list_add(&view->arena, &view->values, value);
    needles_add(&view->needles, value);
}

struct view *view_new(const struct sandbox_policy *policy, const struct view *earlier)
{
    struct view *view = alloc_zeroed(sizeof(*view));
    struct error ignored;

    view->users = 1;
    text_set(view->sandbox, sizeof(view->sandbox), policy->sandbox ? policy->sandbox : "ID");
    (void)access_load(policy, &view->access, &ignored);
    for (size_t i = 0; i < view->access.secrets.count; i++) {
        add_value(view, view->access.secrets.list[i].value);
        add_value(view, view->access.secrets.list[i].aws_key_id);
        add_value(view, view->access.secrets.list[i].aws_session_token);
    }
    for (size_t i = 0; earlier && i < earlier->values.count; i++)
        add_value(view, earlier->values.items[i]);
    return view;
}

struct view *view_hold(struct view *view)
{
    view->users++;
    return view;
}

void view_release(struct view **held)
{
    struct view *view = take_pointer(*held);

    if (!view || --view->users)
        return;
    access_free(&view->access);
    needles_free(&view->needles);
    arena_free(&view->arena);
    free(view);
}

static bool parse_address(struct bytes host, struct address *ret)
{
    auto_free char *text = bytes_to_text(bytes_of(host.ptr, min_size(host.len, NAME_SIZE)));

    return address_parse(text, ret);
}

bool destination_is(const struct destination *to, struct bytes host)
{
    char name[NAME_SIZE];
    struct address address;

    if (to->is_name)
        return name_parse(host, name) && text_equal(name, to->host);
    return parse_address(host, &address) && memcmp(&address, &to->address, sizeof(address)) == 0;
}

int view_check_claim(const struct view *view, const struct destination *to, struct bytes host,
                     struct error *err)
{
    char name[NAME_SIZE];
    struct address address;

    if (!to->is_name && name_parse(host, name))
        return access_allows_claim(&view->access, name, to->port)
                   ? 0
                   : error_say(err, EACCES, "it asks for %s, which a rule denies", name);
    if (to->is_name ? destination_is(to, host) : parse_address(host, &address))
        return 0;
    return error_say(err, EACCES, "it asks for another host, %.*s",
                     (int)min_size(host.len, NAME_SIZE), host.len ? (const char *)host.ptr : "");
}
