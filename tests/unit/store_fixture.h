/* A fresh store for each test: SQLite, or the PostgreSQL database whose URL is in
 * BERTH_TEST_DATABASE, which is emptied. */
#pragma once

#include "scratch_folder.h"
#include "server/store/operations.h"
#include "server/store/postgres.h"
#include "server/store/receipts.h"
#include "server/store/sandboxes.h"
#include "server/store/sessions.h"
#include "server/store/settings.h"
#include "server/store/snapshots.h"
#include "server/store/volumes.h"

static struct scratch scratch;
static struct store *store;
static struct error err;
static struct arena arena; /* emptied after each test */

#define assert_ok(call) assert_string_equal((call) < 0 ? err.text : "", "")
#define count_rows(table) sql_query(store, "SELECT 1 FROM " table, NO_VALUES, NULL, NULL, &err)
#define store_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

static inline const char *database_url(void)
{
    return getenv("BERTH_TEST_DATABASE");
}

static inline int open_store(struct store **ret)
{
    return database_url() ? store_open_postgres(database_url(), ret, &err)
                          : store_open(scratch.dir, ret, &err);
}

static inline void run_aside(const char *statements)
{
    struct connection connection = {0};

    assert_ok(connection_ensure(&connection, database_url(), &err));
    assert_ok(connection_script(&connection, statements, ANSWER_TIMEOUT_MS, &err));
    connection_close(&connection);
}

static inline void empty_database(void)
{
    run_aside("DROP SCHEMA public CASCADE; CREATE SCHEMA public");
}

static inline int set_up(void **state)
{
    scratch_make(&scratch);
    if (database_url())
        empty_database();
    assert_ok(open_store(&store));
    return 0;
}

static inline int tear_down(void **state)
{
    store_close(take_pointer(store));
    arena_free(&arena);
    scratch_remove(&scratch);
    return 0;
}

static inline void add_record(const struct sandbox_record *sandbox)
{
    assert_ok(store_add_sandbox(store, sandbox, (struct text_map){0}, (struct rule_list){0}, &err));
}

/* name and metadata may be NULL. */
static inline struct uuid add_sandbox(const char *project, const char *name, const char *metadata)
{
    struct sandbox_record sandbox = {.id = uuid_new(),
                                     .name = name,
                                     .template = "base",
                                     .template_digest = "sha256:00",
                                     .effective = {1, 512, 1024},
                                     .settings.metadata = {metadata}};

    text_set(sandbox.project, sizeof(sandbox.project), project);
    add_record(&sandbox);
    return sandbox.id;
}

/* Gives the list that the call puts into `got`, which must have so many items. */
#define listed(type, length, call)                                                                 \
    ({                                                                                             \
        struct type got = {0};                                                                     \
        assert_ok(call);                                                                           \
        assert_int_equal(got.count, length);                                                       \
        got.items;                                                                                 \
    })
#define assert_lists_none(type, call) (void)listed(type, 0, call)
#define assert_lists_id(call, id) assert_string_equal(listed(uuid_list, 1, call)->text, (id).text)

/* The set has that sandbox alone, at revision 0; or with NULL none. */
static inline void assert_set(enum sandbox_set set, const struct uuid *id)
{
    struct sandbox_revision *found =
        listed(sandbox_revision_list, id != NULL, store_survey(store, set, &arena, &got, &err));

    assert_true(!id || (text_equal(found->id.text, id->text) && found->revision == 0));
}
