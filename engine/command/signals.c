#include "command/signals.h"

#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "command/session.h"

// A handler can reach nothing but globals.
static struct {
    atomic_int deferrals, pending;
    LastWords truncation;
} state;

static void end_by(int number) {
    signal(number, SIG_DFL);
    raise(number);
}

static void on_interrupt(int number) {
    state.pending = number;
    if (state.deferrals == 0)
        end_by(number);
}

static void defer(void) {
    state.deferrals++;
}

static void allow(void) {
    if (--state.deferrals == 0 && state.pending)
        end_by(state.pending);
}

static bool is_pending(void) {
    return state.pending != 0;
}

static bool say(int descriptor, const char *words) {
    return write(descriptor, words, strlen(words)) >= 0;
}

static void on_bus_error(int number, siginfo_t *info, void *context) {
    (void)context;
    if (info->si_code == BUS_ADRERR && say(STDERR_FILENO, state.truncation.message) &&
        say(STDOUT_FILENO, state.truncation.report))
        _exit(EXIT_BAD_INPUT);
    end_by(number);
}

const Interrupts *signals_handle(LastWords truncation) {
    static const Interrupts interrupts = {defer, allow, is_pending};
    static const int stopping[] = {SIGINT, SIGTERM, SIGHUP};
    for (int i = 0; i < COUNT_OF(stopping); i++) {
        struct sigaction old; // What nohup ignores stays ignored.
        if (sigaction(stopping[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(stopping[i], &(struct sigaction){.sa_handler = on_interrupt}, NULL);
    }
    state.truncation = truncation;
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO},
              NULL);
    return &interrupts;
}
