#include "lib/output/sweep.h"

#include "lib/output/reader.h"

/* A sweep reads every folder, so it frees this share of the limit, to be rare. */
#define SLACK_DIVISOR 16

struct candidate {
    const char *place;
    struct uuid id;
    struct log_point start;
    int64_t size;
    int64_t written_ns;
    bool newest;
};

struct survey {
    struct candidate *candidates;
    size_t count;
    int64_t bytes;
};

static void survey_free(struct survey *survey)
{
    free(survey->candidates);
}

static int open_folder(int dir, const char *place, struct uuid id, struct error *err)
{
    auto_free char *path = text_format("%s/%s", place, id.text);

    return folder_open(dir, path, err);
}

static int survey_process(int dir, const char *place, struct uuid id, struct survey *survey,
                          struct error *err)
{
    auto_fd int folder = open_folder(dir, place, id, err);
    auto_segments struct segments segments = {0};
    int64_t written_ns = 0;
    struct stat status;

    if (folder < 0 || segments_list(folder, &segments, err) < 0)
        return err->code == ENOENT ? 0 : error_pass(err);
    for (size_t i = 0; i < segments.count; i++) {
        bool newest = i + 1 == segments.count;
        if (fstatat(folder, segment_name(segments.starts[i]).text, &status, 0) < 0)
            continue;
        survey->bytes += status.st_size;
        if (!status.st_size || (newest && text_equal(place, RECORDS_RUNNING)))
            continue;

        /* Within a log, order must not depend on the clock. */
        int64_t modified_ns = status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec;
        written_ns = modified_ns > written_ns ? modified_ns : written_ns + 1;
        survey->candidates =
            alloc_resize(survey->candidates, survey->count + 1, sizeof(struct candidate));
        survey->candidates[survey->count++] =
            (struct candidate){place, id, segments.starts[i], status.st_size, written_ns, newest};
    }
    return 0;
}

static int survey_place(int dir, const char *place, struct survey *survey, struct error *err)
{
    auto_record_ids struct record_ids ids = {0};
    int result = record_ids_list(dir, place, &ids, err);

    for (size_t i = 0; i < ids.count && result == 0; i++)
        result = survey_process(dir, place, ids.ids[i], survey, err);
    return result;
}

static int compare_ages(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;

    return (a->written_ns > b->written_ns) - (a->written_ns < b->written_ns);
}

/* An empty segment takes the place of the newest, so that the log's end stays known. */
static int drop_segment(int dir, const struct candidate *candidate, struct error *err)
{
    auto_fd int folder = open_folder(dir, candidate->place, candidate->id, err);
    struct log_point end;

    if (folder < 0 ||
        (candidate->newest && (log_find_end(folder, &end, err) < 0 ||
                               file_replace(folder, segment_name(end).text, bytes_of("", 0), 0600,
                                            SURVIVES_CRASH, err) < 0)))
        return error_pass(err);
    return tree_remove(folder, segment_name(candidate->start).text, err);
}

static int sweep_bytes(int dir, struct sweep_limits limits, int64_t *ret_room, struct error *err)
{
    __attribute__((cleanup(survey_free))) struct survey survey = {0};
    int64_t slack = limits.bytes / SLACK_DIVISOR;

    if (survey_place(dir, RECORDS_RUNNING, &survey, err) < 0 ||
        survey_place(dir, RECORDS_ENDED, &survey, err) < 0)
        return error_pass(err);
    if (survey.count)
        qsort(survey.candidates, survey.count, sizeof(struct candidate), compare_ages);

    for (size_t i = 0; i < survey.count && survey.bytes > limits.bytes - slack; i++) {
        const struct candidate *candidate = &survey.candidates[i];
        if (candidate->start.position + candidate->size >
            limits.needed_from(limits.context, candidate->id))
            continue;
        /* A process that has just ended has moved, and waits for the next sweep. */
        if (drop_segment(dir, candidate, err) == 0)
            survey.bytes -= candidate->size;
        else if (err->code != ENOENT)
            return error_pass(err);
    }
    *ret_room = limits.bytes - survey.bytes > slack ? limits.bytes - survey.bytes : slack;
    return 0;
}

/* Ids rise with time, so the first are the oldest. */
static int sweep_records(int dir, struct sweep_limits limits, int64_t *ret_room, struct error *err)
{
    auto_record_ids struct record_ids ids = {0};

    if (record_ids_list(dir, RECORDS_ENDED, &ids, err) < 0)
        return error_pass(err);

    size_t kept = ids.count;
    for (size_t i = 0; i < ids.count && kept > limits.ended_records; i++) {
        auto_free char *path = text_format(RECORDS_ENDED "/%s", ids.ids[i].text);
        if (limits.needed_from(limits.context, ids.ids[i]) != UINT64_MAX)
            continue;
        if (tree_remove(dir, path, err) < 0)
            return error_pass(err);
        kept--;
    }
    *ret_room = (int64_t)(limits.ended_records - min_size(kept, limits.ended_records) +
                          limits.ended_records / SLACK_DIVISOR);
    return 0;
}

int output_sweep(int dir, struct sweep_limits limits, struct sweep_room *ret, struct error *err)
{
    struct sweep_room room;

    if (sweep_records(dir, limits, &room.records, err) < 0 ||
        sweep_bytes(dir, limits, &room.bytes, err) < 0)
        return error_pass(err);
    *ret = room;
    return 0;
}
