#include "shape.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "message.h"

// Besides ASCII: the no-break, thin and narrow spaces and the marks that copied text carries.
static const char *const BLANKS[] = {" ",      "\t",     "\r",     "\n",     "\u00a0",
                                     "\u2009", "\u202f", "\u200b", "\ufeff", NULL};
static const char *const TIMES[] = {"x", "*", "\u00d7", NULL};
static const char *const COMMAS[] = {",", "\uff0c", NULL};
static const char *const LABELS[] = {"shape", "torch.Size", "tf.TensorShape", "TensorShape", "=",
                                     ":",     NULL};
static const char *const UNKNOWN_SIZES[] = {"None",  "null", "?", "-1", "batch_size",
                                            "batch", "N",    "B", NULL};
static const char *const SIZE_NAMES[] = {"height", "width", "depth", "length", "channels", "H",
                                         "W",      "D",     "L",     "T",      "C",        NULL};

typedef struct {
  const char *text, *at;
  bool keeps_unknown;
} reader;

typedef enum { BY_NOTHING, BY_TIMES, BY_COMMA, BY_BLANK } separator;

static bool take(reader *from, const char *const *words) {
  for (; *words; words++) {
    if (strncasecmp(from->at, *words, strlen(*words)) != 0) continue;
    from->at += strlen(*words);
    return true;
  }
  return false;
}

static bool skip_blanks(reader *from) {
  const char *start = from->at;
  while (take(from, BLANKS)) {
  }
  return from->at != start;
}

static bool refuse(const reader *from, const char *problem) {
  const bool ended = *from->at == '\0';
  return FAIL("the shape '%.200s' %s %s%.20s%s; write it like 1x3x224x224", from->text, problem,
              ended ? "at its end" : "at '", from->at, ended ? "" : "'");
}

static bool read_size(reader *from, poolkit_tensor *tensor) {
  if (tensor->rank == POOLKIT_MAX_RANK) {
    return FAIL("the shape '%.200s' has more than %d axes", from->text, POOLKIT_MAX_RANK);
  }
  int64_t *size = &tensor->shape[tensor->rank++];
  const reader start = *from;
  if ((take(from, UNKNOWN_SIZES) || (from->keeps_unknown && take(from, SIZE_NAMES))) &&
      !isdigit((unsigned char)*from->at)) {
    *size = from->keeps_unknown ? POOLKIT_UNKNOWN_SIZE : 1;
    return from->keeps_unknown || tensor->rank == 1 ||
           refuse(&start, "may leave only its first size unknown, and needs a number");
  }
  *from = start;
  if (!isdigit((unsigned char)from->at[0])) return refuse(from, "needs a size");
  // 1,024 could be one size or two.
  if (from->at[0] == '0' && isdigit((unsigned char)from->at[1])) {
    return refuse(from, "has a thousands separator or a leading zero");
  }
  char *end;
  errno = 0;
  *size = strtoll(from->at, &end, 10);
  if (errno) return refuse(from, "has too large a size");
  from->at = end + (*end == 'L');  // Python 2 and Scala print long integers so
  return true;
}

static bool read_sizes(reader *from, poolkit_tensor *tensor) {
  separator first = BY_NOTHING;
  while (read_size(from, tensor)) {
    const reader after_size = *from;
    separator found = skip_blanks(from) ? BY_BLANK : BY_NOTHING;
    if (take(from, TIMES)) {
      found = BY_TIMES;
    } else if (take(from, COMMAS)) {
      found = BY_COMMA;
    }
    skip_blanks(from);
    if (found != BY_TIMES && strchr(")]", *from->at)) return true;  // also at the end
    if (found == BY_NOTHING) return refuse(from, "needs whole sizes, but has more");
    if (first == BY_NOTHING) first = found;
    if (found != first) return refuse(&after_size, "changes its separator");
  }
  return false;
}

bool parse_shape(const char *text, bool keeps_unknown, poolkit_tensor *tensor) {
  *tensor = (poolkit_tensor){.dtype = POOLKIT_FLOAT32};
  reader from = {text, text, keeps_unknown};
  while (skip_blanks(&from) || take(&from, LABELS)) {
  }
  char closers[2];
  int depth = 0;
  while (depth < (int)sizeof closers && (*from.at == '(' || *from.at == '[')) {
    closers[depth++] = *from.at++ == '(' ? ')' : ']';
    skip_blanks(&from);
  }
  if (!read_sizes(&from, tensor)) return false;
  while (depth > 0) {
    if (*from.at != closers[--depth]) return refuse(&from, "needs its closing bracket");
    from.at++;
    skip_blanks(&from);
  }
  if (*from.at) return refuse(&from, "should have ended");
  poolkit_tensor least = *tensor;
  for (int i = 0; i < least.rank; i++) {
    if (least.shape[i] == POOLKIT_UNKNOWN_SIZE) least.shape[i] = 1;
  }
  return poolkit_tensor_count(&least) >= 0 ||
         FAIL("the shape '%.200s' has too many elements", text);
}

shape_text format_shape(const poolkit_tensor *tensor) {
  shape_text result = {"scalar"};
  int used = 0;
  for (int i = 0; i < tensor->rank; i++) {
    used += snprintf(result.text + used, sizeof result.text - (size_t)used, "%s%" PRId64,
                     i ? "x" : "", tensor->shape[i]);
  }
  return result;
}
