/* The views of records that several routes show. A view borrows from its record and from the arena.
 */
#pragma once

#include "protocol/api/operations.h"
#include "protocol/api/processes.h"
#include "protocol/api/sandboxes.h"
#include "protocol/api/templates.h"
#include "server/control/resources/commands.h"

struct sandbox_view view_sandbox(const struct sandbox_record *sandbox, struct arena *arena);
struct variant_view view_variant(const struct template *template, struct arena *arena);

const char *view_operation_kind(enum operation_kind kind, struct arena *arena);
struct operation_view view_operation(const struct operation_record *operation, struct arena *arena);
struct operation_handle view_handle(const struct operation_record *operation, struct arena *arena);

/* The caller adds the URLs. */
struct attach_view view_attach(const struct attach_token *token, struct arena *arena);
