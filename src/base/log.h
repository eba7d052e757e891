/* One line for each event, on stderr. Control characters are replaced, so text from a guest or a
 * client cannot forge a line or drive a terminal. */
#pragma once

void log_set_name(const char *program);
__attribute__((format(printf, 2, 3))) void log_line(const char *level, const char *format, ...);

#define log_info(...) log_line("info", __VA_ARGS__)
#define log_warning(...) log_line("warning", __VA_ARGS__)
#define log_error(...) log_line("error", __VA_ARGS__)
