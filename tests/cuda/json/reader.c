#include <stdlib.h>
#include <string.h>

#include "cJSON.h"

static void skip(const char **at, const char *characters) { *at += strspn(*at, characters); }

// Escapes other than those of a quote and a backslash stay as they are written.
static char *read_string(const char **at) {
  const char *end = ++*at;
  while (*end && *end != '"') end += end[0] == '\\' && end[1] ? 2 : 1;
  char *text = calloc((size_t)(end - *at) + 1, 1);
  if (!text) abort();
  for (char *to = text; *at < end; *to++ = *(*at)++) {
    if (**at == '\\' && ((*at)[1] == '"' || (*at)[1] == '\\')) ++*at;
  }
  *at += **at == '"';
  return text;
}

static cJSON *read_value(const char **at) {
  cJSON *item = calloc(1, sizeof *item);
  if (!item) abort();
  item->kind = **at;
  if (item->kind == '"') {
    item->valuestring = read_string(at);
  } else if (item->kind == '[' || item->kind == '{') {
    ++*at;
    for (cJSON **last = &item->child; skip(at, ", "), !strchr("]}", **at); last = &(*last)->next) {
      char *key = item->kind == '{' ? read_string(at) : NULL;
      skip(at, ": ");
      *last = read_value(at);
      (*last)->key = key;
    }
    *at += **at != '\0';
  } else {
    item->valuedouble = strtod(*at, NULL);
    *at += strcspn(*at, ",]}");
  }
  return item;
}

cJSON *cJSON_Parse(const char *text) { return *text == '{' ? read_value(&text) : NULL; }

void cJSON_Delete(cJSON *item) {
  for (cJSON *next; item; item = next) {
    next = item->next;
    cJSON_Delete(item->child);
    free(item->key);
    free(item->valuestring);
    free(item);
  }
}

cJSON *cJSON_GetObjectItem(const cJSON *object, const char *key) {
  cJSON *item;
  cJSON_ArrayForEach(item, object) {
    if (item->key && strcmp(item->key, key) == 0) break;
  }
  return item;
}

int cJSON_GetArraySize(const cJSON *array) {
  int count = 0;
  const cJSON *item;
  cJSON_ArrayForEach(item, array) count++;
  return count;
}
