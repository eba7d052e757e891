#include "server/store/builds.h"

#include "server/store/sql.h"

int store_put_build(struct store *store, const json_t *build, struct error *err)
{
    return sql_change(
        store,
        "INSERT INTO builds (id, project, name, status, worker, failure, plan, updated_at)"
        " VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (id)"
        " DO UPDATE SET status = $4, worker = $5, failure = $6, plan = $7, updated_at = $8",
        VALUES(TEXT(json_get_text(build, "id", NULL)), TEXT(json_get_text(build, "project", NULL)),
               TEXT(json_get_text(build, "name", NULL)), TEXT(json_get_text(build, "status", NULL)),
               TEXT(json_get_text(build, "worker", "")),
               TEXT(json_get_text(build, "failure", NULL)), JSON(json_object_get(build, "plan")),
               INTEGER(clock_wall_ms())),
        err);
}

static bool read_build(struct row *row, void *build)
{
    static const char *const texts[] = {"id", "project", "name", "status", "worker", "failure"};

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        row_text_to(row, build, texts[i]);
    row_expect(row, json_object_set_new(build, "plan", row_json(row)) == 0);
    return false;
}

int store_find_build(struct store *store, const char *project, const char *id, const char *name,
                     json_t **ret, struct error *err)
{
    auto_json json_t *build = json_object();
    int found =
        sql_query(store,
                  "SELECT id, project, name, status, worker, failure, plan FROM builds"
                  " WHERE (project = $1 OR $1 IS NULL)"
                  " AND (id = $2 OR (name = $3 AND status = '" BUILD_WAITING "'))"
                  " ORDER BY id DESC LIMIT 1",
                  VALUES(TEXT(project), TEXT(id), TEXT(id ? NULL : name)), read_build, build, err);

    if (found > 0)
        *ret = take_pointer(build);
    return found;
}

int store_count_builds(struct store *store, const char *project, struct error *err)
{
    auto_json json_t *ids = NULL;

    return sql_list(store, "SELECT id FROM builds WHERE project = $1", VALUES(TEXT(project)), &ids,
                    err) < 0
               ? error_pass(err)
               : (int)json_array_size(ids);
}

int store_forget_builds(struct store *store, const char *project, int64_t changed_before_ms,
                        struct error *err)
{
    return sql_change(store,
                      "DELETE FROM builds WHERE project = $2 AND updated_at < $1 AND status <> "
                      "'" BUILD_RUNNING "'",
                      VALUES(INTEGER(changed_before_ms), TEXT(project)), err) < 0
               ? error_pass(err)
               : store_count_builds(store, project, err);
}

int store_add_build_lines(struct store *store, const char *id, int64_t last, const json_t *lines,
                          struct error *err)
{
    return sql_change(store,
                      "INSERT INTO build_logs (build, last, lines) VALUES ($1, $2, $3)"
                      " ON CONFLICT (build, last) DO NOTHING",
                      VALUES(TEXT(id), INTEGER(last), JSON(lines)), err);
}

struct page {
    json_t *lines;
    int64_t skipped;
    size_t limit;
};

static bool add_lines(struct row *row, void *context)
{
    struct page *page = context;
    int64_t last = row_integer(row);
    auto_json json_t *lines = row_json(row);
    int64_t number = last - (int64_t)json_array_size(lines);

    for (size_t i = 0; i < json_array_size(lines) && json_array_size(page->lines) < page->limit;
         i++) {
        if (++number > page->skipped + (int64_t)json_array_size(page->lines))
            json_array_append(page->lines, json_array_get(lines, i));
    }
    return json_array_size(page->lines) < page->limit;
}

int store_list_build_lines(struct store *store, const char *id, int64_t skipped, size_t limit,
                           json_t **ret, struct error *err)
{
    auto_json json_t *lines = json_array();

    if (sql_query(store,
                  "SELECT last, lines FROM build_logs WHERE build = $1 AND last > $2"
                  " ORDER BY last LIMIT $3",
                  VALUES(TEXT(id), INTEGER(skipped), INTEGER((int64_t)limit)), add_lines,
                  &(struct page){lines, skipped, limit}, err) < 0)
        return error_pass(err);
    *ret = take_pointer(lines);
    return 0;
}
