#include "protocol/store/operation_arguments.h"

#include "protocol/codec/schema.h"

const struct stored_rule no_rules[1];

/* An optional field that lies in a member of the struct. */
#define INNER(member, name) FIELD(member.name, OPTIONAL, .key = #name)

/* is_stale comes first, where the store's SQL looks for it. */
SCHEMA(operation_arguments,
       FIELDS(FIELD(is_stale, OPTIONAL, .key = STALE_ARGUMENT),
              POINTER(changes, sandbox_changes, OPTIONAL), INNER(request, project),
              INNER(request.identity, hostname), INNER(request.identity, env),
              OBJECT(request.lifecycle.rules, rule_list, OPTIONAL, .key = "rules"),
              INNER(request, template), EMBED(request.size, sandbox_size),
              LIST(request.volumes, volume_mount, OMIT_EMPTY, .key = "volumes"),
              INNER(request.lifecycle, run), INNER(request.lifecycle, kill),
              INNER(request.lifecycle, cold), INNER(request.lifecycle, force),
              INNER(request.lifecycle, cause), INNER(request.lifecycle, snapshot),
              INNER(volume, volume), FIELD(node, OPTIONAL), INNER(volume, size_mib),
              FIELD(wait_until_ms, OPTIONAL), FIELD(recover, OPTIONAL)));
