/* What the parts of the E2B dialect share. */
#pragma once

#include "protocol/api/input_json.h"
#include "server/api/e2b/dialect.h"
#include "server/builder/job.h"
#include "server/control/resources/ports.h"
#include "server/control/resources/sandboxes.h"

/* The newest that the SDKs test for. */
#define ENVD_VERSION "0.6.4"
#define E2B_WAIT_MS (300 * 1000)
#define E2B_PAGE_LIMIT 100
/* E2B's usual account, if the image has it and names no other. */
#define E2B_DEFAULT_USER "?user"
#define VOLUME_PURPOSE "volume"

typedef int e2b_handler(struct api_request *request, struct error *err);

/* routes.c */

enum e2b_needs {
    JSON_BODY = 1,
    OPTIONAL_KEY = 2, /* its handler honours an Idempotency-Key */
};

/* The HTTP status of a failure. */
int e2b_status(const struct error *failure);
void e2b_report(struct api_request *request, const struct error *failure);
int e2b_no_content(struct api_request *request);
/* NULL if the request has no Idempotency-Key. */
const struct idempotency *e2b_idempotency(const struct api_request *request);
/* Replies with the result of the action, whose context is the request. A repeat under the same key
 * gets the first result. */
int e2b_reply_once(struct api_request *request, int status, once_action action, struct error *err);
/* The path's parameter, with its slashes decoded. The caller frees it. */
char *e2b_parameter(const struct api_request *request, size_t index);
/* An operation that has not succeeded is a failure. */
int e2b_require_success(const struct operation_record *operation, struct error *err);
/* The query's limit, up to E2B_PAGE_LIMIT. */
int e2b_page_limit(const struct api_request *request, size_t *ret, struct error *err);

/* sandboxes.c */

bool e2b_is_running(enum sandbox_state state);
int e2b_act(struct api_request *request, const char *sandbox, enum operation_kind kind, bool cold,
            struct error *err);
e2b_handler e2b_create, e2b_connect, e2b_kill, e2b_set_timeout, e2b_pause, e2b_fork,
    e2b_update_network;

/* views.c */

/* What a create or a connect answers. */
int e2b_view_sandbox(struct api_request *request, const char *id, json_t **ret, struct error *err);
e2b_handler e2b_get, e2b_list, e2b_metrics;

/* logs.c */

e2b_handler e2b_logs;

/* network.c: from E2B's network settings to a policy and its rules, and back. */

int e2b_read_network(struct api_request *request, struct input *network, bool has_internet,
                     json_t **ret_policy, json_t **ret_rules, struct error *err);
json_t *e2b_view_network(const json_t *policy);

/* secrets.c */

/* With a name and a closing brace, it stands for a secret in a rule's header. */
#define E2B_SECRET_MARK "${e2b.secrets."

/* The name under which berth keeps one. The caller frees it. */
char *e2b_secret_name(struct bytes name);
e2b_handler e2b_put_secret, e2b_get_secret, e2b_list_secrets, e2b_delete_secret;

/* snapshots.c */

/* By its id or its name. 1 if there is one. */
int e2b_find_snapshot(struct api_request *request, const char *reference, struct uuid *ret,
                      struct error *err);
e2b_handler e2b_snapshot, e2b_list_snapshots;

/* templates.c */

/* berth's spelling of a template's name and tag. The caller frees it. */
char *e2b_template_reference(const char *text);
json_t *e2b_read_tags(struct input *input);
/* Gives the template these tags too. */
int e2b_tag(struct job job, const json_t *template, const json_t *tags, struct error *err);
e2b_handler e2b_list_templates, e2b_find_alias, e2b_delete_template, e2b_add_tags, e2b_delete_tags,
    e2b_list_tags;

/* builds.c */

e2b_handler e2b_request_build, e2b_offer_upload, e2b_upload, e2b_start_build, e2b_build_status;

/* recipe.c: the Dockerfile for a build's request. Each COPY reads from the folder named by its
 * filesHash. */
int e2b_write_dockerfile(const json_t *body, struct buffer *into, struct error *err);

/* volumes.c and volume_content.c. The variant of the last is an enum volume_action. */

enum volume_action {
    VOLUME_READ,
    VOLUME_WRITE,
    VOLUME_LIST,
    VOLUME_MKDIR,
    VOLUME_STAT,
    VOLUME_CHANGE,
    VOLUME_REMOVE,
};

/* From [{name, path}] to control's mounts. */
int e2b_read_mounts(struct api_request *request, struct input *input, json_t *mounts,
                    struct error *err);
int e2b_check_volume_token(struct api_request *request, struct error *err);
e2b_handler e2b_create_volume, e2b_get_volume, e2b_list_volumes, e2b_delete_volume,
    e2b_volume_content;
