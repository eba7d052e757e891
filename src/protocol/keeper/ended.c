#include "protocol/keeper/ended.h"

#include "protocol/codec/schema.h"
#include "protocol/keeper/folder.h"

SCHEMA(sandbox_end, FIELDS(FIELD(state), FIELD(reason), FIELD(message)), .format = 1);

int sandbox_end_write(int dir, const struct sandbox_end *end, struct error *err)
{
    return document_write(dir, SANDBOX_ENDED, sandbox_end_message(end), SURVIVES_POWER_CUT, err);
}

int sandbox_end_read(int dir, struct arena *arena, struct sandbox_end *ret, struct error *err)
{
    return document_read(dir, SANDBOX_ENDED, arena, sandbox_end_target(ret), err);
}
