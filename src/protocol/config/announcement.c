#include "protocol/config/announcement.h"

#include "protocol/codec/schema.h"

SCHEMA(announcement, FIELDS(FIELD(url), FIELD(pid)), .format = 1);
