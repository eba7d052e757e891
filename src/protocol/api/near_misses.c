#include "protocol/api/near_misses.h"

#include <ctype.h>
#include <strings.h>

#include "protocol/api/input_json.h"
#include "protocol/api/spelling.h"

/* Each unknown name is compared with all the real ones, which takes time. */
#define UNKNOWN_LIMIT 1000

struct search {
    json_t *document;
    struct buffer path; /* of the object that is being read, such as "volume_mounts[0]." */
    size_t unknown_count;
    struct error *err;
};

struct openapi openapi_parse(const char *text)
{
    return (struct openapi){json_loads(text, 0, NULL)};
}

static json_t *resolve(const struct search *search, json_t *node)
{
    for (const char *reference; (reference = json_get_text(node, "$ref", NULL));) {
        auto_free char *steps = text_copy(reference + strlen("#/"));

        node = search->document;
        for (char *rest = steps, *step; (step = strsep(&rest, "/"));)
            node = json_object_get(node, step);
    }
    return node;
}

static json_t *json_schema_of(const json_t *holder)
{
    return json_object_get(json_object_get(json_object_get(holder, "content"), "application/json"),
                           "schema");
}

/* The closest among the keys of known that is at least so close, or NULL. */
static const char *find_closest(const char *name, json_t *known, enum resemblance least)
{
    const char *closest = NULL, *key;
    json_t *value;

    json_object_foreach (known, key, value) {
        enum resemblance found = spelling_compare(name, key);

        if (found >= least) {
            closest = key;
            least = found + 1;
        }
    }
    return closest;
}

/* The name may also belong one level down, in a group of optional settings such as resources. */
static int check_unknown(struct search *search, const char *name, json_t *known, const char *what)
{
    const char *path = buffer_text(&search->path), *group = "", *key;
    json_t *schema;

    if (++search->unknown_count > UNKNOWN_LIMIT)
        return error_refuse(search->err, EINVAL, REASON_BAD_REQUEST,
                            "the request has more than %d unknown fields; leave them out",
                            UNKNOWN_LIMIT);

    const char *meant = find_closest(name, known, RESEMBLES_PART);
    json_object_foreach (known, key, schema) {
        if (meant || json_object_get(resolve(search, schema), "required"))
            continue;
        meant = find_closest(name, json_object_get(resolve(search, schema), "properties"),
                             RESEMBLES_STEM);
        group = key;
    }
    if (!meant)
        return 0;
    return error_refuse(search->err, EINVAL, REASON_BAD_VALUE,
                        "%s%s is not a known %s; did you mean %s%s%s%s?", path, name, what, path,
                        group, *group ? "." : "", meant);
}

/* The schemas have no cycle, so they bound the depth. */
static int check_value(struct search *search, json_t *value, json_t *schema)
{
    json_t *resolved = resolve(search, schema), *member;
    json_t *properties = json_object_get(resolved, "properties");
    json_t *items = resolve(search, json_object_get(resolved, "items"));
    json_t *others = json_object_get(resolved, "additionalProperties");
    size_t length = search->path.len, index;
    const char *key;

    json_array_foreach (items ? value : NULL, index, member) {
        if (!json_object_size(member))
            continue;
        search->path.len = length;
        buffer_printf(&search->path, "[%zu]", index);
        if (check_value(search, member, items) < 0)
            return error_pass(search->err);
    }
    json_object_foreach (properties || json_is_object(others) ? value : NULL, key, member) {
        json_t *inner = properties ? json_object_get(properties, key) : others;

        search->path.len = length;
        buffer_printf(&search->path, "%s", length ? "." : "");
        if (!inner && check_unknown(search, key, properties, "field") < 0)
            return error_pass(search->err);
        if (!inner || (!json_is_object(member) && !json_is_array(member)))
            continue;
        buffer_printf(&search->path, "%.*s", SPELLING_LIMIT, key);
        if (check_value(search, member, inner) < 0)
            return error_pass(search->err);
    }
    search->path.len = length;
    return 0;
}

static const char *find_header(const struct named_parts *request, const char *name)
{
    FOR_EACH (header, request->headers) {
        if (strcasecmp(header->key, name) == 0)
            return header->value;
    }
    return NULL;
}

/* A header that is no JSON is left for the route's handler to report. */
static int check_header(struct search *search, const struct named_parts *request, json_t *parameter)
{
    json_t *schema = json_schema_of(parameter);
    const char *text = schema ? find_header(request, json_get_text(parameter, "name", "")) : NULL;
    auto_json json_t *value = NULL;
    struct error ignored;

    return text && input_parse(bytes_of_text(text), &value, &ignored) == 0
               ? check_value(search, value, schema)
               : 0;
}

static int check_parameters(struct search *search, const struct named_parts *request,
                            const json_t *parameters)
{
    auto_json json_t *known = json_object();

    for (size_t i = 0; i < json_array_size(parameters); i++) {
        json_t *parameter = resolve(search, json_array_get(parameters, i));

        if (text_equal(json_get_text(parameter, "in", NULL), "query"))
            json_object_set_new(known, json_get_text(parameter, "name", ""), json_null());
        else if (check_header(search, request, parameter) < 0)
            return error_pass(search->err);
    }
    /* A route with no parameters may be a proxy, whose query is the guest's. */
    if (!json_object_size(known))
        return 0;
    FOR_EACH (name, request->parameters) {
        if (!json_object_get(known, *name) && check_unknown(search, *name, known, "parameter") < 0)
            return error_pass(search->err);
    }
    return 0;
}

int refuse_near_misses(struct openapi openapi, const char *method, const char *pattern,
                       const struct named_parts *request, struct error *err)
{
    auto_free char *verb = text_copy(method);
    struct search search = {openapi.tree, .err = err};

    for (char *at = verb; *at; at++)
        *at = (char)tolower((unsigned char)*at);

    json_t *operation =
        json_object_get(json_object_get(json_object_get(openapi.tree, "paths"), pattern), verb);
    int result = check_parameters(&search, request, json_object_get(operation, "parameters"));
    if (result == 0)
        result = check_value(&search, request->body.tree,
                             json_schema_of(json_object_get(operation, "requestBody")));
    buffer_free(&search.path);
    return result;
}
