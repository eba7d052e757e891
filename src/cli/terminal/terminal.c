#include "cli/terminal/terminal.h"

#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "lib/base/io.h"

/* DEC private modes that would spoil the user's shell: the alternate screens, cursor keys, the
 * cursor, the mouse, focus reports and bracketed paste. */
static struct {
    const int number;
    const bool usually_set;
    bool changed;
} modes[] = {{1049}, {1047}, {47}, {1}, {25, true}, {1000}, {1002}, {1003}, {1004}, {1006}, {2004}};

/* The parser's state within ESC [ ? NUMBER ; NUMBER h, since a sequence may come in pieces. */
static struct {
    size_t matched;
    int numbers[8];
    size_t last;
} sequence;

static struct termios original;
static volatile sig_atomic_t is_raw;

struct terminal_size terminal_size(void)
{
    struct winsize size;

    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col && size.ws_row)
            return (struct terminal_size){size.ws_col, size.ws_row};
    }
    return (struct terminal_size){80, 24};
}

const char *terminal_type(void)
{
    static const char *const common[] = {"dumb",   "linux",           "vt100", "vt220",
                                         "screen", "screen-256color", "xterm", "tmux-256color"};

    for (size_t i = 0; i < COUNT_OF(common); i++) {
        if (text_equal(getenv("TERM"), common[i]))
            return common[i];
    }
    return "xterm-256color";
}

static void leave_raw_mode(void)
{
    if (is_raw)
        (void)tcsetattr(STDIN_FILENO, TCSANOW, &original);
    is_raw = false;
}

static void on_crash(int number)
{
    leave_raw_mode();
    (void)raise(number);
}

void terminal_make_raw(void)
{
    static const int crashes[] = {SIGABRT, SIGSEGV, SIGBUS, SIGXCPU, SIGXFSZ};
    struct sigaction action = {.sa_handler = on_crash, .sa_flags = SA_RESETHAND};
    struct sigaction old;

    if (!is_raw && tcgetattr(STDIN_FILENO, &original) < 0)
        return;
    for (size_t i = 0; i < COUNT_OF(crashes); i++) {
        if (sigaction(crashes[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            (void)sigaction(crashes[i], &action, NULL);
    }
    struct termios raw = original;
    cfmakeraw(&raw);
    is_raw = true;
    (void)tcsetattr(STDIN_FILENO, TCSANOW, &raw);
}

void terminal_allow_interrupt(void)
{
    struct termios current;

    if (!is_raw || tcgetattr(STDIN_FILENO, &current) < 0)
        return;
    current.c_lflag |= ISIG;
    current.c_cc[VSUSP] = _POSIX_VDISABLE;
    (void)tcsetattr(STDIN_FILENO, TCSANOW, &current);
}

static void note_modes(bool set)
{
    for (size_t i = 0; i <= sequence.last; i++) {
        for (size_t mode = 0; mode < COUNT_OF(modes); mode++) {
            if (modes[mode].number == sequence.numbers[i])
                modes[mode].changed = set != modes[mode].usually_set;
        }
    }
}

void terminal_observe(struct bytes output)
{
    static const uint8_t opening[] = "\033[?";

    for (size_t i = 0; i < output.len; i++) {
        uint8_t byte = output.ptr[i];
        bool open = sequence.matched == sizeof(opening) - 1;
        int *number = &sequence.numbers[sequence.last];

        if (!open && byte == opening[sequence.matched]) {
            sequence.matched++;
        } else if (open && byte >= '0' && byte <= '9' && *number < 10000) {
            *number = *number * 10 + byte - '0';
        } else if (open && byte == ';' && sequence.last + 1 < COUNT_OF(sequence.numbers)) {
            sequence.last++;
        } else if (sequence.matched) {
            if (open && (byte == 'h' || byte == 'l'))
                note_modes(byte == 'h');
            memset(&sequence, 0, sizeof(sequence));
            sequence.matched = byte == opening[0];
        }
    }
}

void terminal_restore(void)
{
    auto_buffer struct buffer undo = {0};

    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        if (modes[i].changed)
            buffer_printf(&undo, "\033[?%d%c", modes[i].number, modes[i].usually_set ? 'h' : 'l');
        modes[i].changed = false;
    }
    /* A program that was cut off may have left colours and the keypad's mode too. */
    if (undo.len && isatty(STDOUT_FILENO))
        (void)dprintf(STDOUT_FILENO, "%s\033[0m\033>", buffer_text(&undo));
    leave_raw_mode();
}
