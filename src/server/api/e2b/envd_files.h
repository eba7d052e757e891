/* envd's route /files, which downloads and uploads a file's content. */
#pragma once

#include "server/api/e2b/handler.h"

e2b_handler envd_download, envd_upload;
