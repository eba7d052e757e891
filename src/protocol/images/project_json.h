/* For the schema of a request whose first member is its project, which becomes part of a path. */
#pragma once

#include "protocol/codec/schema.h"
#include "protocol/images/names.h"

#define PROJECT_FIELD FIELD(project, .fallback_text = DEFAULT_PROJECT)

/* This does not compile unless the project comes first. */
#define CHECKS_PROJECT(name) .check = IF_(offsetof(struct name, project) == 0, check_project)

static inline int check_project(void *request, struct arena *arena, struct error *err)
{
    return catalog_check_name("project", *(const char **)request, err);
}
