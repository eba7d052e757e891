/* Notices that one of the sandbox's own filesystems has failed, and tells the keeper. */
#pragma once

#include "lib/base/error.h"

int filesystem_watch_start(struct error *err);
/* Says it again, since a restored or adopted guest has a keeper that has not heard. */
void filesystem_watch_remind(void);
