#include "protocol/policy/network_log.h"

#include "protocol/codec/schema.h"

/* A gateway may be newer than its keeper, so a member that does not decode is left out, and the
 * rest of the entry is still logged. */
#define IF_SOUND (OPTIONAL | LENIENT)
#define COUNT(member) FIELD(member, IF_SOUND, .most = INT64_MAX)

SCHEMA(network_entry,
       FIELDS(FIELD(time_ms, IF_SOUND), FIELD(kind, IF_SOUND, .fallback_text = ""),
              FIELD(verdict, IF_SOUND, .fallback_text = ""),
              FIELD(host, IF_SOUND, .fallback_text = ""), FIELD(method, IF_SOUND),
              FIELD(path, IF_SOUND), FIELD(rule, IF_SOUND), FIELD(why, IF_SOUND),
              FIELD(wanted, IF_SOUND), FIELD(hint, IF_SOUND), COUNT(port), COUNT(connection),
              COUNT(status), COUNT(sent), COUNT(received), FIELD(secrets, IF_SOUND),
              FIELD(masked, IF_SOUND), COUNT(dropped), FIELD(lost_allowed, IF_SOUND),
              FIELD(lost_refused, IF_SOUND), COUNT(id)));

SCHEMA(network_log_request, FIELDS(FIELD(after), FIELD(limit)));
SCHEMA(network_log_page, FIELDS(LIST(entries, network_entry, REQUIRED)));
SCHEMA(network_log_header, FIELDS(FIELD(through, OPTIONAL)), .format = 1);
