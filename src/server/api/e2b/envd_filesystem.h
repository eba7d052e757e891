/* envd's calls about files and folders. */
#pragma once

#include "server/api/e2b/handler.h"

e2b_handler envd_stat, envd_make_folder, envd_move, envd_remove, envd_list;
