// What the command leaves behind when a signal ends it: no unfinished file, no progress bar.
#pragma once

void signals_install(void);

// `path` must stay valid until it is kept.
void signals_remove_on_exit(const char *path);
void signals_keep(const char *path);

// Ends the command, from any thread, because a file in use could not be read or written.
_Noreturn void signals_exit_for_file(void);

// Between these two, signals that would end the command wait.
void signals_hold(void);
void signals_release(void);
