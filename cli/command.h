// What a command is, and the parsing of its arguments. To add one, write commands/NAME.c, declare
// it below and list it in main.c.
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "poolkit.h"

enum { STATUS_OK, STATUS_FAILED, STATUS_USAGE };
enum { MOST_OPERANDS = 4, MOST_OPTIONS = 8, MOST_EXAMPLES = 4, MOST_THREADS = 1024 };

typedef struct {
  const char *name;   // "--threads"
  const char *value;  // "N", or NULL for a switch
  const char *help;
  bool required;
} option;

typedef struct arguments arguments;

// Each list ends at its first zeroed entry.
typedef struct {
  const char *name, *summary;
  const char *operands[MOST_OPERANDS + 1];
  option options[MOST_OPTIONS + 1];
  const char *details;  // further lines of help; may be NULL
  const char *examples[MOST_EXAMPLES + 1];
  int (*run)(const arguments *);  // returns the exit status
  int failure_status;             // if stdout cannot be written; default: STATUS_FAILED
  bool takes_unknown_sizes;       // in --input
  bool passes_words_on;           // another program reads them, so the lists above are only help
} command;

extern const command run_command, grad_command, explain_command, translate_command, diff_command,
    scan_command, bench_command, layers_command, info_command;

struct arguments {
  const command *command;
  const char *operands[MOST_OPERANDS];
  const char *values[MOST_OPTIONS];
  bool wants_help;
  char **words;  // all of them, as given
  int word_count;
};

#define THREADS_OPTION \
  { .name = "--threads", .value = "N", .help = "use at most N threads (default: every core)" }
#define INPUT_OPTION                                                                       \
  {                                                                                        \
    .name = "--input", .value = "SHAPE", .help = "the input's shape, such as 1x3x224x224", \
    .required = true                                                                       \
  }
#define DTYPE_OPTION \
  { .name = "--dtype", .value = "TYPE", .help = "the input's type (default: float32)" }
#define JSON_OPTION \
  { .name = "--json", .help = "print JSON" }

bool asks_for_help(const char *word);

// `words` follow the command's name. A false from this or the readers below is a usage error.
bool parse_arguments(const command *, int count, char **words, arguments *);

// NULL if the option was not given; "" for a switch that was.
const char *option_value(const arguments *, const char *name);

bool read_threads(const arguments *, int *threads);
// From --input, and from --dtype if the command has it.
bool read_input_tensor(const arguments *, poolkit_tensor *);

void print_usage(const command *, FILE *);
void print_help(const command *);

// Says why and returns NULL if the text is no layer.
poolkit_layer *parse_layer(const char *text);
