#include "unit.h"

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#include "lib/output/offline.h"
#include "lib/output/reader.h"
#include "lib/output/sweep.h"
#include "lib/output/writer.h"

#define PIECE 1000
#define ENTRY (PIECE + LOG_HEADER_SIZE)

static char path[64];
static int dir;
static struct error err;

static int make_folder(void **state)
{
    text_set(path, sizeof(path), "/tmp/berth-output-XXXXXX");
    dir = mkdtemp(path) ? folder_open(AT_FDCWD, path, &err) : -1;
    return dir < 0;
}

static int remove_folder(void **state)
{
    close_fd(&dir);
    return tree_remove(AT_FDCWD, path, &err);
}

static int append_one(struct log_writer *writer, uint64_t needed_from)
{
    uint8_t piece[PIECE];

    memset(piece, (uint8_t)(writer->end.seq + 1), sizeof(piece));
    return log_append(writer, (struct log_entry){LOG_STDOUT, {piece, PIECE}}, needed_from, &err);
}

/* Returns the log's end. */
static uint64_t fill(int folder, int count, int64_t keep_bytes, uint64_t needed_from)
{
    struct log_writer writer;

    assert_int_equal(log_writer_open(folder, keep_bytes, &writer, &err), 0);
    for (int i = 0; i < count; i++)
        assert_int_equal(append_one(&writer, needed_from), 0);
    log_writer_close(&writer);
    return writer.end.position;
}

static void expect(int folder, uint64_t cursor, uint64_t end, int entries, int gaps)
{
    auto_log_reader struct log_reader reader = log_reader_new(folder);
    struct log_entry entry;

    assert_int_equal(log_reader_seek(&reader, cursor, end, &err), 1);
    while (log_reader_next(&reader, end, &entry, &err) > 0) {
        if (entry.kind == LOG_GAP) {
            gaps--;
            continue;
        }
        entries--;
        assert_int_equal(entry.payload.ptr[PIECE - 1], (uint8_t)reader.at.seq);
        assert_int_equal(reader.at.guest_offset, reader.at.seq * PIECE);
    }
    assert_int_equal(entries, 0);
    assert_int_equal(gaps, 0);
}

static int open_first_segment(void)
{
    return openat(dir, segment_name((struct log_point){LOG_FIRST_POSITION}).text, O_WRONLY);
}

static void every_boundary_is_a_cursor_and_nothing_else_is(void **state)
{
    uint64_t end = fill(dir, 40, 64 * KIB, UINT64_MAX);

    for (int done = 0; done <= 40; done++) {
        auto_log_reader struct log_reader reader = log_reader_new(dir);
        expect(dir, 1 + done * ENTRY, end, 40 - done, 0);
        assert_int_equal(log_reader_seek(&reader, 2 + done * ENTRY, end, &err), 0);
        assert_int_equal(reader.at.position, LOG_FIRST_POSITION);
    }
}

static void trimming_spares_followers_and_shows_as_a_gap(void **state)
{
    expect(dir, 1, fill(dir, 100, 10 * ENTRY, 1), 100, 0);
    expect(dir, 1, fill(dir, 1, 10 * ENTRY, UINT64_MAX), 11, 1);
}

static void a_torn_tail_is_cut_off(void **state)
{
    fill(dir, 3, MIB, UINT64_MAX);
    auto_fd int segment = open_first_segment();
    for (int kept = 0; kept < ENTRY; kept += 7) {
        assert_int_equal(ftruncate(segment, 2 * ENTRY + kept), 0);
        assert_int_equal(ftruncate(segment, 2 * ENTRY + kept + (kept % 2) * 4 * KIB), 0);
        expect(dir, 1, fill(dir, 1, MIB, UINT64_MAX), 3, 0);
    }
}

static void damage_costs_the_rest_of_one_segment(void **state)
{
    uint64_t end = fill(dir, 20, 64 * KIB, UINT64_MAX);
    auto_fd int segment = open_first_segment();

    assert_int_equal(pwrite(segment, "x", 1, ENTRY + 100), 1);
    expect(dir, 1, end, 16, 1);
}

static void a_write_that_does_not_fit_can_be_repeated(void **state)
{
    struct log_writer writer;
    struct rlimit usual;

    fill(dir, 1, MIB, UINT64_MAX);
    assert_int_equal(log_writer_open(dir, MIB, &writer, &err), 0);
    (void)signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ENTRY + 100, usual.rlim_max});
    int result = append_one(&writer, UINT64_MAX);
    setrlimit(RLIMIT_FSIZE, &usual);

    assert_int_equal(result, -ENOSPC);
    assert_int_equal(append_one(&writer, UINT64_MAX), 0);
    expect(dir, 1, writer.end.position, 2, 0);
    log_writer_close(&writer);
}

static struct uuid id_of(int number)
{
    struct uuid id = {"00000000-0000-7000-8000-000000000000"};

    id.text[UUID_LENGTH - 1] = (char)('0' + number);
    return id;
}

static void add_process(int number, int entries)
{
    auto_record struct record record = RECORD_EMPTY;
    struct process_info process = {id_of(number)};

    assert_int_equal(record_create(dir, &process, &record, &err), 0);
    fill(record.folder, entries, MIB, UINT64_MAX);
    /* File times are coarse. */
    clock_sleep_ms(20);
}

static uint64_t third_is_followed(void *context, struct uuid id)
{
    return text_equal(id.text, id_of(3).text) ? LOG_FIRST_POSITION : UINT64_MAX;
}

static void a_sweep_drops_the_oldest_that_nobody_follows(void **state)
{
    const int kept[] = {[2] = 0, [3] = 10, [4] = 0, [5] = 10};
    struct sweep_limits limits = {25 * ENTRY, 4, third_is_followed};
    struct sweep_room room;
    struct record gone;

    for (int number = 1; number <= 5; number++)
        add_process(number, 10);
    assert_int_equal(output_end_all(dir, &err), 0);
    assert_int_equal(output_sweep(dir, limits, &room, &err), 0);
    assert_int_equal(room.bytes, 5 * ENTRY);
    assert_int_equal(record_open(dir, id_of(1), &gone, &err), -ENOENT);
    for (int number = 2; number <= 5; number++) {
        auto_record struct record record = RECORD_EMPTY;
        assert_int_equal(record_open(dir, id_of(number), &record, &err), 0);
        expect(record.folder, 1, record.log_end, kept[number], !kept[number]);
    }
}

static void a_record_that_a_power_cut_emptied_keeps_its_log(void **state)
{
    auto_record struct record record = RECORD_EMPTY;
    auto_free char *start = text_format(RECORDS_RUNNING "/%s/start.json", id_of(1).text);

    add_process(1, 3);
    assert_int_equal(file_replace(dir, start, bytes_of("", 0), 0600, SURVIVES_CRASH, &err), 0);
    assert_int_equal(output_end_all(dir, &err), 0);
    assert_int_equal(record_open(dir, id_of(1), &record, &err), 0);
    assert_non_null(record.process.exit);
    assert_int_equal(record.process.exit->status, EXIT_KIND_UNKNOWN);
    expect(record.folder, 1, record.log_end, 3, 0);
}

/* The node reads and ends records as root, and a worker that its guest has taken over can write
 * among them. The folder "other" stands for another sandbox's. */
static void a_planted_link_leads_the_node_nowhere(void **state)
{
    static const char *const planted[][2] = {
        {RECORDS_FOLDER, "other/" RECORDS_FOLDER},
        {RECORDS_RUNNING, "../other/" RECORDS_RUNNING},
        {RECORDS_RUNNING "/00000000-0000-7000-8000-000000000001",
         "../../other/" RECORDS_RUNNING "/00000000-0000-7000-8000-000000000001"}};
    auto_fd int other = folder_make(dir, "other", 0700, &err);

    add_process(1, 3);
    assert_int_equal(renameat(dir, RECORDS_FOLDER, other, RECORDS_FOLDER), 0);
    for (size_t i = 0; i < COUNT_OF(planted); i++) {
        auto_record struct record record = RECORD_EMPTY;
        auto_fd int running = folder_make(dir, RECORDS_RUNNING, 0700, &err);

        assert_int_equal(tree_remove(dir, planted[i][0], &err), 0);
        assert_int_equal(symlinkat(planted[i][1], dir, planted[i][0]), 0);
        assert_int_equal(record_open(dir, id_of(1), &record, &err), -ENOENT);
        assert_int_equal(output_end_all(dir, &err), 0);
        assert_int_equal(record_open(other, id_of(1), &record, &err), 0);
        assert_null(record.process.exit);
        assert_int_equal(tree_remove(dir, RECORDS_FOLDER, &err), 0);
    }

    add_process(2, 0);
    assert_int_equal(symlinkat("../other", dir, RECORDS_ENDED), 0);
    assert_int_equal(output_end_all(dir, &err), -EBADMSG);
    assert_false(file_exists(other, id_of(2).text));
}

enum plant {
    PLANT_LINK,
    PLANT_FIFO,
    PLANT_HUGE_FILE,
    PLANT_COUNT,
};

/* A link leads to the file that was there, and a huge file starts with its content. */
static void plant(int folder, const char *name, enum plant kind)
{
    auto_free char *moved = text_format("moved-%s", name);
    auto_fd int fd = openat(folder, name, O_WRONLY | O_CLOEXEC);

    if (kind == PLANT_HUGE_FILE) {
        assert_int_equal(ftruncate(fd, (off_t)1 << 40), 0);
        return;
    }
    assert_int_equal(renameat(folder, name, folder, moved), 0);
    assert_int_equal(
        kind == PLANT_LINK ? symlinkat(moved, folder, name) : mkfifoat(folder, name, 0600), 0);
}

static void a_planted_file_counts_as_damaged(void **state)
{
    for (enum plant kind = 0; kind < PLANT_COUNT; kind++) {
        auto_record struct record written = RECORD_EMPTY, read = RECORD_EMPTY;
        struct process_info process = {id_of(kind), .pid = 7};

        assert_int_equal(record_create(dir, &process, &written, &err), 0);

        uint64_t end = fill(written.folder, 3, MIB, UINT64_MAX);
        assert_int_equal(
            record_end(dir, &written, (struct process_exit){0, EXIT_KIND_EXITED}, end, 0, &err), 0);
        plant(written.folder, "start.json", kind);
        plant(written.folder, "exit.json", kind);
        plant(written.folder, segment_name((struct log_point){LOG_FIRST_POSITION}).text, kind);

        assert_int_equal(record_open(dir, process.id, &read, &err), 0);
        assert_int_equal(read.process.pid, 0);
        assert_int_equal(read.process.exit->status, EXIT_KIND_UNKNOWN);
        expect(read.folder, 1, end, 0, 1);
    }
}

#define in_a_folder(test) cmocka_unit_test_setup_teardown(test, make_folder, remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        in_a_folder(every_boundary_is_a_cursor_and_nothing_else_is),
        in_a_folder(trimming_spares_followers_and_shows_as_a_gap),
        in_a_folder(a_torn_tail_is_cut_off),
        in_a_folder(damage_costs_the_rest_of_one_segment),
        in_a_folder(a_write_that_does_not_fit_can_be_repeated),
        in_a_folder(a_sweep_drops_the_oldest_that_nobody_follows),
        in_a_folder(a_record_that_a_power_cut_emptied_keeps_its_log),
        in_a_folder(a_planted_link_leads_the_node_nowhere),
        in_a_folder(a_planted_file_counts_as_damaged),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
