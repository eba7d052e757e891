#include "server/store/builds.h"

#include "server/store/sql.h"

int store_put_build(struct store *store, const struct build_record *build, struct error *err)
{
    return sql_change(
        store,
        "INSERT INTO builds (id, project, name, status, worker, failure, plan, updated_at)"
        " VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (id)"
        " DO UPDATE SET status = $4, worker = $5, failure = $6, plan = $7, updated_at = $8",
        VALUES(TEXT(build->id.text), TEXT(build->project), TEXT(build->name), TEXT(build->status),
               TEXT(build->worker.text), TEXT(build->failure),
               JSON(build_plan_message(&build->plan)), INTEGER(clock_wall_ms())),
        err);
}

static void read_build(struct row *row, struct arena *arena, void *into)
{
    struct build_record *build = into;

    *build = (struct build_record){0};
    row_id(row, &build->id);
    row_text_into(row, build->project, sizeof(build->project));
    build->name = row_text_copy(row, arena);
    build->status = row_text_copy(row, arena);
    row_text_into(row, build->worker.text, sizeof(build->worker.text));
    build->failure = row_text_copy(row, arena);
    row_expect(row, row_message(row, arena, build_plan_target(&build->plan)));
}

int store_find_build(struct store *store, const char *project, const char *id, const char *name,
                     struct arena *arena, struct build_record *ret, struct error *err)
{
    return sql_find(store,
                    "SELECT id, project, name, status, worker, failure, plan FROM builds"
                    " WHERE (project = $1 OR $1 IS NULL)"
                    " AND (id = $2 OR (name = $3 AND status = '" BUILD_WAITING "'))"
                    " ORDER BY id DESC LIMIT 1",
                    VALUES(TEXT(project), TEXT(id), TEXT(id ? NULL : name)), read_build, arena, ret,
                    err);
}

int store_count_builds(struct store *store, const char *project, struct error *err)
{
    return sql_query(store, "SELECT id FROM builds WHERE project = $1", VALUES(TEXT(project)), NULL,
                     NULL, err);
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

int store_add_build_lines(struct store *store, const char *id, int64_t last,
                          struct build_line_list lines, struct error *err)
{
    return sql_change(store,
                      "INSERT INTO build_logs (build, last, lines) VALUES ($1, $2, $3)"
                      " ON CONFLICT (build, last) DO NOTHING",
                      VALUES(TEXT(id), INTEGER(last), JSON(build_line_list_message(&lines))), err);
}

struct page {
    struct arena *arena;
    struct build_line_list *lines;
    int64_t skipped;
    size_t limit;
};

/* A write whose outcome was not heard is repeated with more lines, so rows may overlap. */
static bool add_lines(struct row *row, void *context)
{
    struct page *page = context;
    struct build_line_list stored = {0};
    int64_t number = row_integer(row);

    (void)row_message(row, page->arena, build_line_list_target(&stored));
    number -= (int64_t)stored.count;
    for (size_t i = 0; i < stored.count && page->lines->count < page->limit; i++) {
        if (++number > page->skipped + (int64_t)page->lines->count)
            LIST_ADD(page->arena, page->lines, stored.items[i]);
    }
    return page->lines->count < page->limit;
}

int store_list_build_lines(struct store *store, const char *id, int64_t skipped, size_t limit,
                           struct arena *arena, struct build_line_list *ret, struct error *err)
{
    *ret = (struct build_line_list){0};
    return sql_query(store,
                     "SELECT last, lines FROM build_logs WHERE build = $1 AND last > $2"
                     " ORDER BY last LIMIT $3",
                     VALUES(TEXT(id), INTEGER(skipped), INTEGER((int64_t)limit)), add_lines,
                     &(struct page){arena, ret, skipped, limit}, err);
}
