// Models are read by their own Python libraries, so the package does this command's work.
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "command.h"
#include "message.h"
#include "system/path.h"

enum { TROUBLE = 2 };  // as for diff, since 1 means that models differ

#ifdef POOLKIT_IN_WHEEL
enum { IS_IN_WHEEL = true };
#else
enum { IS_IN_WHEEL = false };
#endif

// Unlike `python3 -m poolkit`, this imports nothing from the current directory, which may hold
// whatever came with a model.
static const char START[] =
    "import sys\n"
    "sys.path[:] = filter(None, sys.path)\n"
    "import importlib.util, runpy\n"
    "try:\n"
    "    if not importlib.util.find_spec('poolkit.__main__'):\n"
    "        raise ImportError('the one there is too old')\n"
    "except ImportError as error:\n"
    "    sys.stderr.write(\n"
    "        'poolkit: scan needs the poolkit Python package, which %s cannot import (%s); '\n"
    "        'install its wheel, or run \\'pip install .\\' in a checkout\\n'\n"
    "        % (sys.executable, error))\n"
    "    sys.exit(2)\n"
    "runpy.run_module('poolkit', run_name='__main__', alter_sys=True)\n";

// pip puts the command beside its environment's Python, which need not be on PATH.
static const char *find_python(char beside[MOST_PATH]) {
  char own[MOST_PATH];
  const bool found = IS_IN_WHEEL && system_program_path(own) &&
                     path_beside(beside, own, PYTHON_PROGRAM) && access(beside, F_OK) == 0;
  return found ? beside : PYTHON_PROGRAM;
}

static int scan(const arguments *given) {
  char beside[MOST_PATH];
  const char *const first[] = {find_python(beside), "-c", START, "scan"};
  enum { FIRST_COUNT = sizeof first / sizeof *first };
  const char **words = calloc(FIRST_COUNT + (size_t)given->word_count + 1, sizeof *words);
  if (words) {
    memcpy(words, first, sizeof first);
    memcpy(words + FIRST_COUNT, given->words, (size_t)given->word_count * sizeof *words);
    putenv("PYTHONSAFEPATH=1");  // for what Python imports before it runs START
    system_run_instead(words);
  }
  say("scan needs Python with the poolkit package, and %s cannot be run: %s", first[0],
      strerror(errno));
  free(words);
  return TROUBLE;
}

const command scan_command = {
    .name = "scan",
    .summary = "List a model's pools, port them, or find those that differ from another model's",
    .operands = {"MODEL"},
    .options = {{.name = "--input",
                 .value = "SHAPE",
                 .help = "the input's shape, if the model leaves it open"},
                {.name = "--to", .value = "DIALECT", .help = "say how each pool ports to DIALECT"},
                {.name = "--against", .value = "MODEL", .help = "compare with this model's pools"},
                JSON_OPTION},
    .details =
        "It needs the Python package, and the library that reads the model's format. The exit\n"
        "status is 1 if the models differ, and 2 for any error.",
    .examples = {"poolkit scan model.onnx --against model.tflite"},
    .run = scan,
    .failure_status = TROUBLE,
    .passes_words_on = true,
};
