/* Notices that one of the sandbox's own filesystems has failed, and tells the keeper. */
#pragma once

#include "lib/base/error.h"

int filesystem_watch_start(struct error *err);
/* Repeats the report, since the keeper of a restored or adopted guest has not seen it. */
void filesystem_watch_remind(void);
