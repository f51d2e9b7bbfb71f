#include <errno.h>
#include <string.h>

#include "command.h"
#include "message.h"
#include "signals.h"
#include "system/system.h"

static const command *const COMMANDS[] = {
    &run_command,  &grad_command,  &explain_command, &translate_command, &diff_command,
    &scan_command, &bench_command, &layers_command,  &info_command,      NULL,
};

static void print_overview(FILE *to) {
  fputs("Exact, fast pooling, as each framework does it.\n\nUsage:\n", to);
  for (int i = 0; COMMANDS[i]; i++) {
    fputs("  ", to);
    print_usage(COMMANDS[i], to);
    fprintf(to, "      %s\n", COMMANDS[i]->summary);
  }
  fputs(
      "  poolkit COMMAND --help\n  poolkit --version\n\n"
      "LAYER is a framework's own call, in quotes and without its input.\n\nExamples:\n",
      to);
  for (int i = 0; COMMANDS[i]; i++) {
    if (COMMANDS[i]->examples[0]) fprintf(to, "  %s\n", COMMANDS[i]->examples[0]);
  }
}

static const command *find_command(const char *name) {
  for (int i = 0; COMMANDS[i]; i++) {
    if (strcmp(COMMANDS[i]->name, name) == 0) return COMMANDS[i];
  }
  say("there is no command '%s'; see 'poolkit --help'", name);
  return NULL;
}

// A result that did not reach stdout is a failure, whatever the command returned.
static int flush_results(int status, int failure_status) {
  if (fflush(stdout) == 0 && !ferror(stdout)) return status;
  say("cannot write to standard output: %s", strerror(errno));
  return failure_status ? failure_status : STATUS_FAILED;
}

int main(int argc, char **argv) {
  system_prepare_streams();
  setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
  signals_install();
  if (argc < 2) {
    print_overview(stderr);
    return STATUS_USAGE;
  }
  if (strcmp(argv[1], "--version") == 0) {
    printf("poolkit %s\n", poolkit_version());
    return flush_results(STATUS_OK, STATUS_FAILED);
  }
  const bool help = asks_for_help(argv[1]) || strcmp(argv[1], "help") == 0;
  if (help && argc == 2) {
    print_overview(stdout);
    return flush_results(STATUS_OK, STATUS_FAILED);
  }
  const command *chosen = find_command(argv[help ? 2 : 1]);
  if (!chosen) return STATUS_USAGE;
  arguments parsed;
  if (!help && !parse_arguments(chosen, argc - 2, argv + 2, &parsed)) return STATUS_USAGE;
  if (help || parsed.wants_help) {
    print_help(chosen);
    return flush_results(STATUS_OK, chosen->failure_status);
  }
  return flush_results(chosen->run(&parsed), chosen->failure_status);
}
