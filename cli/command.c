#include "command.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "message.h"
#include "shape.h"

static int find_option(const command *owner, const char *name, size_t length) {
  for (int i = 0; owner->options[i].name; i++) {
    const char *known = owner->options[i].name;
    if (strlen(known) == length && memcmp(known, name, length) == 0) return i;
  }
  return -1;
}

// Takes the option at words[*at], and moves *at on if its value is the next word.
static bool take_option(arguments *parsed, int count, char **words, int *at) {
  const command *owner = parsed->command;
  const char *word = words[*at];
  const size_t length = strcspn(word, "=");
  const int index = find_option(owner, word, length);
  if (index < 0) {
    return FAIL("%s has no option %.*s; see 'poolkit %s --help'", owner->name, (int)length, word,
                owner->name);
  }
  const option *found = &owner->options[index];
  const char *value = word[length] ? word + length + 1 : NULL;
  if (!found->value && value) return FAIL("%s takes no value", found->name);
  if (found->value && !value) {
    if (*at + 1 == count) return FAIL("%s needs a value: %s", found->name, found->help);
    value = words[++*at];
  }
  parsed->values[index] = value ? value : "";
  return true;
}

static bool check_complete(const arguments *parsed, int operand_count) {
  const command *owner = parsed->command;
  const char *missing = owner->operands[operand_count];
  for (int i = 0; !missing && owner->options[i].name; i++) {
    if (owner->options[i].required && !parsed->values[i]) missing = owner->options[i].name;
  }
  return !missing ||
         FAIL("%s needs %s; see 'poolkit %s --help'", owner->name, missing, owner->name);
}

bool asks_for_help(const char *word) {
  return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

bool parse_arguments(const command *owner, int count, char **words, arguments *parsed) {
  *parsed = (arguments){.command = owner, .words = words, .word_count = count};
  if (owner->passes_words_on) {
    for (int at = 0; at < count && strcmp(words[at], "--") != 0; at++)
      parsed->wants_help |= asks_for_help(words[at]);
    return true;
  }
  int operand_count = 0;
  bool options_ended = false;
  for (int at = 0; at < count; at++) {
    const char *word = words[at];
    if (options_ended || word[0] != '-' || word[1] == '\0') {
      if (!owner->operands[operand_count]) {
        return FAIL("'%s' is one argument too many for %s; put text with spaces in quotes", word,
                    owner->name);
      }
      parsed->operands[operand_count++] = word;
    } else if (strcmp(word, "--") == 0) {
      options_ended = true;
    } else if (asks_for_help(word)) {
      parsed->wants_help = true;
      return true;
    } else if (!take_option(parsed, count, words, &at)) {
      return false;
    }
  }
  return check_complete(parsed, operand_count);
}

const char *option_value(const arguments *parsed, const char *name) {
  const int index = find_option(parsed->command, name, strlen(name));
  return index < 0 ? NULL : parsed->values[index];
}

bool read_threads(const arguments *parsed, int *threads) {
  *threads = poolkit_default_threads();
  const char *text = option_value(parsed, "--threads");
  if (!text) return true;
  char *end;
  const long value = strtol(text, &end, 10);
  if (*end || value < 1 || value > MOST_THREADS) {
    return FAIL("--threads is '%s'; it must be a whole number from 1 to %d", text, MOST_THREADS);
  }
  *threads = poolkit_has_openmp() ? (int)value : 1;
  return true;
}

static bool parse_dtype(const char *text, poolkit_dtype *dtype) {
  char known[256] = "";
  for (int i = 0; poolkit_dtype_name((poolkit_dtype)i); i++) {
    *dtype = (poolkit_dtype)i;
    const char *name = poolkit_dtype_name(*dtype);
    if (strcasecmp(text, name) == 0) return true;
    const size_t used = strlen(known);
    snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "", name);
  }
  return FAIL("--dtype is '%s'; it must be one of %s", text, known);
}

bool read_input_tensor(const arguments *parsed, poolkit_tensor *tensor) {
  const char *dtype = option_value(parsed, "--dtype");
  return parse_shape(option_value(parsed, "--input"), parsed->command->takes_unknown_sizes,
                     tensor) &&
         (!dtype || parse_dtype(dtype, &tensor->dtype));
}

static int print_option(const option *shown, FILE *to) {
  return fprintf(to, "%s%s%s", shown->name, shown->value ? " " : "",
                 shown->value ? shown->value : "");
}

void print_usage(const command *shown, FILE *to) {
  fprintf(to, "poolkit %s", shown->name);
  for (int i = 0; shown->operands[i]; i++) fprintf(to, " %s", shown->operands[i]);
  for (const option *each = shown->options; each->name; each++) {
    fputs(each->required ? " " : " [", to);
    print_option(each, to);
    if (!each->required) fputc(']', to);
  }
  fputc('\n', to);
}

void print_help(const command *shown) {
  fputs("Usage: ", stdout);
  print_usage(shown, stdout);
  printf("\n%s.\n", shown->summary);
  if (shown->details) printf("%s\n", shown->details);
  if (shown->options[0].name) puts("\nOptions:");
  for (const option *each = shown->options; each->name; each++) {
    fputs("  ", stdout);
    const int width = print_option(each, stdout);
    printf("%*s %s\n", 17 - width, "", each->help);
  }
  if (shown->examples[0]) puts("\nExamples:");
  for (int i = 0; shown->examples[i]; i++) printf("  %s\n", shown->examples[i]);
}

poolkit_layer *parse_layer(const char *text) {
  poolkit_layer *layer = NULL;
  poolkit_error error;
  if (poolkit_layer_parse(text, &layer, &error) == POOLKIT_OK) return layer;
  say("%s", error.message);
  return NULL;
}
