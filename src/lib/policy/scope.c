#include "lib/policy/scope.h"

#include <strings.h>

static const char *const methods[] = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"};

uint32_t method_bit(const char *method)
{
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (strcasecmp(method, methods[i]) == 0)
            return 1U << i;
    }
    return 0;
}

struct text_list methods_to_list(uint32_t bits, struct arena *arena)
{
    struct text_list list = {0};

    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (bits & 1U << i)
            LIST_ADD(arena, &list, methods[i]);
    }
    return list;
}

bool methods_from_list(struct text_list list, uint32_t *ret)
{
    *ret = 0;
    FOR_EACH (method, list) {
        if (!method_bit(*method))
            return false;
        *ret |= method_bit(*method);
    }
    return *ret || !list.items;
}

static bool holds_endpoint(const struct scope *scope, struct target target, bool as_resolved)
{
    if (scope->port && scope->port != target.port)
        return false;
    if (scope->hosts.kind == HOSTS_RANGE)
        return target.address && (as_resolved || !target.name) &&
               range_contains(&scope->hosts.range, target.address);
    return target.name ? hosts_have_name(&scope->hosts, target.name)
                       : scope->hosts.kind == HOSTS_ANY;
}

bool scope_surely_holds(const struct scope *scope, struct target target)
{
    return holds_endpoint(scope, target, false) &&
           (!target.method || ((!scope->methods || (scope->methods & method_bit(target.method))) &&
                               (!scope->path || path_surely_matches(scope->path, target.path))));
}

bool scope_may_hold(const struct scope *scope, struct target target)
{
    return holds_endpoint(scope, target, true) &&
           (!target.method || ((!scope->methods || (scope->methods & method_bit(target.method))) &&
                               (!scope->path || path_may_match(scope->path, target.path))));
}

bool scope_includes(const struct scope *outer, const struct scope *inner)
{
    return hosts_include(&outer->hosts, &inner->hosts) &&
           (!outer->port || outer->port == inner->port) &&
           (!outer->methods || (inner->methods && !(inner->methods & ~outer->methods))) &&
           (!outer->path || path_pattern_includes(outer->path, inner->path ? inner->path : "/"));
}

void scope_format(const struct scope *scope, char ret[SCOPE_TEXT_SIZE])
{
    auto_buffer struct buffer text = {0};
    char hosts[HOSTS_TEXT_SIZE];

    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (scope->methods & 1U << i)
            buffer_printf(&text, "%s%c", methods[i], scope->methods >> (i + 1) ? ',' : ' ');
    }
    hosts_format(&scope->hosts, hosts);
    if (scope->hosts.kind == HOSTS_RANGE && scope->hosts.range.prefix == 128 && scope->port)
        address_format(&scope->hosts.range.first, hosts);
    buffer_printf(&text, scope->port && strchr(hosts, ':') && !strchr(hosts, '/') ? "[%s]" : "%s",
                  hosts);
    if (scope->port)
        buffer_printf(&text, ":%d", scope->port);
    buffer_printf(&text, "%s", scope->path ? scope->path : "");
    text_set(ret, SCOPE_TEXT_SIZE, buffer_text(&text));
}
