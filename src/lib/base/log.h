/* One line for each event, on stderr. Control characters are replaced, so text from a guest or a
 * client cannot forge a line or drive a terminal. */
#pragma once

#define REQUEST_ID_LIMIT 128

void log_set_name(const char *program);
/* Marks what this thread logs from now on with the id of a request. "" removes the mark. */
void log_set_request(const char *id);
const char *log_request(void);

__attribute__((format(printf, 2, 3))) void log_line(const char *level, const char *format, ...);

#define log_info(...) log_line("info", __VA_ARGS__)
#define log_warning(...) log_line("warning", __VA_ARGS__)
#define log_error(...) log_line("error", __VA_ARGS__)

struct log_message {
    const char *time, *program, *level, *request, *message;
};

/* Replaces the plain format. The function returns the line without its newline, and the caller
 * frees it. */
void log_set_format(char *(*format)(const struct log_message *entry));
/* The JSON format. It is defined in protocol/codec, since the guest's agent has no JSON library. */
char *log_as_json(const struct log_message *entry);
