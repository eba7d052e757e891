#include "lib/output/replay.h"

#include "protocol/guest_calls/output_event.h"

/* Ids stay below 2^53, which JavaScript holds exactly. */
#define ROUND_LIMIT (1 << (53 - LOG_POSITION_BITS))
#define POSITION_MASK (((uint64_t)1 << LOG_POSITION_BITS) - 1)

struct replay replay_new(int fd, int folder)
{
    return (struct replay){.fd = fd, .reader = log_reader_new(folder)};
}

void replay_free(struct replay *replay)
{
    log_reader_free(&replay->reader);
    buffer_free(&replay->frame);
}

static uint64_t current_id(const struct replay *replay)
{
    return replay->round << LOG_POSITION_BITS | replay->reader.at.position;
}

static int send_resync(struct replay *replay, const char *reason, struct error *err)
{
    struct process_event event = {PROCESS_EVENT_RESYNC, (int64_t)current_id(replay), reason};

    return channel_send_message(replay->fd, process_event_message(&event), FOREVER, err);
}

int replay_begin(struct replay *replay, uint64_t after, uint64_t end, struct error *err)
{
    uint64_t round = after >> LOG_POSITION_BITS;
    uint64_t position = round < ROUND_LIMIT ? after & POSITION_MASK : UINT64_MAX;

    if (!after)
        return 0;
    int found = log_reader_seek(&replay->reader, position, end, err);
    if (found) {
        replay->round = round;
        return found < 0 ? found : 0;
    }
    replay->round = round + 1 < ROUND_LIMIT ? round + 1 : 0;
    replay->truncated = replay->reader.at.position > LOG_FIRST_POSITION;
    return send_resync(replay,
                       position > end ? "cursor_out_of_window" : "cursor_replay_unavailable", err);
}

static int send_entry(struct replay *replay, struct log_entry entry, struct error *err)
{
    if (entry.kind == LOG_RECONNECTED)
        return send_resync(replay, "process_stream_reconnected", err);
    if (entry.kind == LOG_GAP) {
        replay->truncated = true;
        return send_resync(replay, "cursor_out_of_window", err);
    }

    struct output_event event = {current_id(replay), replay->reader.at.seq,
                                 entry.kind == LOG_STDERR ? OUTPUT_STDERR : OUTPUT_STDOUT,
                                 entry.payload};
    replay->frame.len = 0;
    output_event_encode(&event, &replay->frame);
    return channel_send(replay->fd, FRAME_DATA, buffer_bytes(&replay->frame), FOREVER, err);
}

int replay_step(struct replay *replay, uint64_t end, struct error *err)
{
    struct log_entry entry;
    int found = log_reader_next(&replay->reader, end, &entry, err);

    if (found <= 0)
        return found;
    return send_entry(replay, entry, err) < 0 ? error_pass(err) : 1;
}

int replay_finish(struct replay *replay, const struct process_exit *exit, struct error *err)
{
    struct process_event event = {PROCESS_EVENT_EXIT, .exit = exit,
                                  .output_truncated = some_flag(replay->truncated)};

    if (exit && channel_send_message(replay->fd, process_event_message(&event), FOREVER, err) < 0)
        return error_pass(err);
    return channel_send(replay->fd, FRAME_END, bytes_of("", 0), FOREVER, err);
}
