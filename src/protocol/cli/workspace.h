/* The documents that the client's home keeps about a working folder. cli/workspace/workspace.h says
 * where each one lies.
 *
 * A path or a branch's name need not be UTF-8, so the members whose names begin with escaped_ are
 * percent-encoded. */
#pragma once

#include "protocol/codec/codec.h"

/* The label by which a sandbox, and each of its forks, names its workspace. */
#define WORKSPACE_KEY "berth.workspace"

/* The one member of a sandbox's metadata that the CLI reads. It is empty if there is none. */
struct workspace_label {
    struct uuid id;
};

/* workspace.json */
struct workspace_record {
    const char *escaped_folder;
    const char *server;  /* its URL, or "" for the home's own */
    const char *account; /* the project and a digest of the token; NULL after a migration */
    struct text_list patterns;
};

enum sync_kind {
    SYNC_PUSH,
    SYNC_PULL,
};

/* The commits at the heads of one repository's branches, when it was first sent. */
struct repository_tips {
    const char *escaped_place;
    struct text_list commits;
};

struct repository_tips_list {
    LIST_MEMBERS(struct repository_tips);
};

/* syncs/SYNC.json: one push or pull. */
struct sync_record {
    enum sync_kind kind;
    struct uuid changes; /* names the file of its changes, which a copy shares with its original */
    const char *sandbox; /* NULL in the first sync of a migrated workspace */
    const char *escaped_branch; /* the one that the folder was on, or NULL */
    int64_t at_ms;
    struct optional_flag unmarked;    /* a pull from the disk, which left the guest no mark */
    struct repository_tips_list tips; /* only the first push has them */
    struct uuid replaced_by;          /* the pull with --instead that took this one back */
    struct uuid parent;
};

/* sandboxes/SANDBOX.json */
struct sandbox_syncs {
    struct uuid last_pull;
};

struct pulled_commit {
    const char *id;
    bool is_pulled; /* always true: the list is stored as an object's keys */
};

/* commits.json */
struct commits_record {
    struct {
        LIST_MEMBERS(struct pulled_commit);
    } pulled;
    struct text_map branches; /* the latest commit for each escaped "SANDBOX:PLACE:NAME" */
};

/* One change that a pull makes to a repository's index. */
struct staged_entry {
    const char *escaped_place;
    const char *head; /* the repository's at that time, or "" */
    const char *escaped_path;
    const char *old, *new; /* "MODE OID", or "" for no entry */
};

struct staged_list {
    LIST_MEMBERS(struct staged_entry);
};

enum pull_state {
    PULL_BEGUN,
    PULL_DONE,
    PULL_UNDONE,
};

/* pulls/NUMBER/pull.json */
struct pull_journal {
    int64_t number;
    struct uuid workspace, sync;
    const char *sandbox;
    const char *name; /* what the user calls the sandbox */
    struct staged_list staged;
    const char *escaped_branch; /* or NULL */
    enum pull_state state;
};

struct pull_journal_list {
    LIST_MEMBERS(struct pull_journal);
};

/* first.json and SANDBOX.json, which a workspace of format 1 has in place of all those. */
struct inventory_record {
    const char *escaped_folder;
    const char *server;
    struct text_map inventory; /* for each escaped path, its kind's letter and then any digest */
};

MESSAGE(workspace_label);
MESSAGE(workspace_record);
MESSAGE(repository_tips);
MESSAGE(sync_record);
MESSAGE(sandbox_syncs);
MESSAGE(pulled_commit);
MESSAGE(commits_record);
MESSAGE(staged_entry);
MESSAGE(pull_journal);
MESSAGE(inventory_record);

/* Decodes the journal at this path. It fails with EPROTONOSUPPORT if a newer berth wrote it. */
int pull_journal_parse(struct bytes text, const char *path, struct arena *arena,
                       struct pull_journal *ret, struct error *err);
