#include "server/store/revocations.h"

#include "server/store/sql.h"

#define ROWS_KEPT 1000

/* Writers take turns, so the numbers rise in the order of their commits, with no gap. */
int store_note_revocation(struct store *store, const char *subject, struct error *err)
{
    if (sql_change(store,
                   "INSERT INTO revocations (sequence, subject)"
                   " SELECT COALESCE(MAX(sequence), 0) + 1, $1 FROM revocations",
                   VALUES(TEXT(subject)), err) < 0)
        return error_pass(err);
    return sql_change(
        store,
        "DELETE FROM revocations WHERE sequence <= (SELECT MAX(sequence) FROM revocations) - $1",
        VALUES(INTEGER(ROWS_KEPT)), err);
}

struct reading {
    int64_t known, first, last;
    struct hash_map *subjects;
};

static bool add_subject(struct row *row, void *context)
{
    struct reading *reading = context;

    reading->last = row_integer(row);
    reading->first = reading->first ? reading->first : reading->last;
    if (reading->last > reading->known)
        (void)hash_map_set(reading->subjects, row_text(row), NULL);
    return true;
}

/* The row that was read last is read again. It is missing if the log has moved past it, or if the
 * database has gone back in time. */
int store_read_revocations(struct store *store, int64_t *position, struct hash_map *subjects,
                           struct error *err)
{
    struct reading reading = {*position, .subjects = subjects};

    if (sql_query(
            store,
            "SELECT sequence, subject FROM revocations WHERE sequence >= $1 ORDER BY sequence",
            VALUES(INTEGER(*position)), add_subject, &reading, err) < 0)
        return error_pass(err);
    *position = reading.last;
    return reading.known ? reading.first != reading.known : reading.first > 1;
}
