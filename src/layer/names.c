// Compares names, and measures how near a misspelled one is.
#include <string.h>

#include "layer/syntax.h"

enum { LONGEST_NAME = 48 };

pk_slice pk_slice_of(const char *text) { return (pk_slice){text, strlen(text)}; }

// Copies what counts of a name. Returns its length, or -1 if it is longer than any real one.
static int fold(pk_slice name, pk_match match, char folded[LONGEST_NAME]) {
  int length = 0;
  for (size_t i = 0; i < name.length; i++) {
    if (match == PK_LOOSELY && name.start[i] == '_') continue;
    if (length == LONGEST_NAME) return -1;
    folded[length++] = pk_lower(name.start[i]);
  }
  return length;
}

bool pk_matches(pk_slice given, const char *name, pk_match match) {
  if (!name) return false;
  if (match == PK_EXACTLY) {
    return strlen(name) == given.length &&
           (given.length == 0 || memcmp(given.start, name, given.length) == 0);
  }
  char a[LONGEST_NAME], b[LONGEST_NAME];
  const int length = fold(given, match, a);
  return length >= 0 && fold(pk_slice_of(name), match, b) == length &&
         memcmp(a, b, (size_t)length) == 0;
}

int pk_find_word(pk_slice given, const char *const *words, pk_match match) {
  for (int i = 0; words && words[i]; i++) {
    if (pk_matches(given, words[i], match)) return i;
  }
  return -1;
}

// Insertions, deletions, replacements and swaps of neighbours.
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
  uint8_t cost[LONGEST_NAME + 1][LONGEST_NAME + 1] = {{0}};
  for (int i = 0; i <= a_length; i++) {
    for (int j = 0; j <= b_length; j++) {
      int64_t best = i + j;
      if (i > 0 && j > 0) {
        best = pk_min(pk_min(cost[i - 1][j], cost[i][j - 1]) + 1,
                      cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
      }
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        best = pk_min(best, cost[i - 2][j - 2] + 1);
      }
      cost[i][j] = (uint8_t)best;
    }
  }
  return cost[a_length][b_length];
}

int pk_name_distance(pk_slice given, const char *name) {
  if (!name) return PK_UNLIKE;
  char a[LONGEST_NAME] = {0}, b[LONGEST_NAME] = {0};
  const int a_length = fold(given, PK_LOOSELY, a),
            b_length = fold(pk_slice_of(name), PK_LOOSELY, b);
  if (a_length < 0 || b_length < 0) return PK_UNLIKE;
  const int distance = edit_distance(a, a_length, b, b_length);
  const size_t shared = (size_t)pk_min(a_length, b_length);
  const bool abbreviates = shared >= 3 && memcmp(a, b, shared) == 0;
  return abbreviates || 2 * distance < pk_max(a_length, b_length) ? distance : PK_UNLIKE;
}
