/* Templates and their tags. A template's id is its name, and E2B's tag "default" is "latest". */
#pragma once

#include "server/api/e2b/handler.h"
#include "server/builder/job.h"

#define E2B_DEFAULT_TAG "default"

/* berth's spelling of E2B's [TEAM/]NAME[:TAG]. */
char *e2b_template_reference(const char *text, struct arena *arena);
/* Publishes the template under these tags too, in a job that has begun. */
int e2b_tag(struct job job, const struct template *template, struct text_list tags,
            struct error *err);

e2b_handler e2b_list_templates, e2b_find_alias, e2b_delete_template, e2b_add_tags, e2b_delete_tags,
    e2b_list_tags;
