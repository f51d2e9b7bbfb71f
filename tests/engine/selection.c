// Checks that the benchmark's layers get the kernels that selection.tsv pins, at each width of
// vector that this machine can plan for. With --print, writes the table as it now is instead.
// Usage: engine_selection TABLE [--print]
#define _DEFAULT_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "poolkit.h"

enum { LAYER, SHAPE, CHANNELS, VECTOR_BYTES, KERNELS, LINE_BYTES = 512 };

static bool has_isa(const char *name) {
  for (size_t i = 0; poolkit_available_isa(i); i++) {
    if (strcmp(poolkit_available_isa(i), name) == 0) return true;
  }
  return false;
}

// portable512 plans as AVX-512 does, if it too has AVX2 beside it.
static const char *isa_of_width(const char *bytes) {
  if (strcmp(bytes, "16") == 0) return has_isa("sse2") ? "sse2" : has_isa("neon") ? "neon" : NULL;
  if (!has_isa("avx2")) return NULL;
  if (strcmp(bytes, "32") == 0) return "avx2";
  return has_isa("avx512") ? "avx512" : has_isa("portable512") ? "portable512" : NULL;
}

static poolkit_plan *plan_row(char *const *fields) {
  poolkit_tensor input = {0};
  for (char *size = fields[SHAPE]; *size; size += *size == 'x')
    input.shape[input.rank++] = strtol(size, &size, 10);
  for (int64_t i = input.rank, stride = 1; strcmp(fields[CHANNELS], "last") == 0 && i > 0; i--) {
    const int64_t axis = i == input.rank ? 1 : i == 1 ? 0 : i;
    input.strides[axis] = stride;
    stride *= input.shape[axis];
  }
  poolkit_layer *layer;
  poolkit_pooling pooling;
  poolkit_plan *plan;
  poolkit_error error;
  if (poolkit_layer_parse(fields[LAYER], &layer, &error) ||
      poolkit_layer_pooling(layer, &input, &pooling, &error) ||
      poolkit_plan_create(&pooling, &input, NULL, &plan, &error)) {
    fprintf(stderr, "%s\n", error.message);
    exit(1);
  }
  poolkit_layer_free(layer);
  return plan;
}

// Without the instruction set's name, unless a narrower one took the job.
static void describe_row(char *const *fields, const char *isa, char kernels[LINE_BYTES]) {
  setenv("POOLKIT_ISA", isa, 1);
  poolkit_plan *plan = plan_row(fields);
  const poolkit_plan_info *info = poolkit_plan_describe(plan);
  const char *names[] = {info->kernel, info->argmax_kernel ? info->argmax_kernel : "-",
                         info->backward_kernel};
  for (int i = 0; i < 3; i++) {
    const size_t skipped = strncmp(names[i], isa, strlen(isa)) == 0 ? strlen(isa) + 1 : 0;
    kernels += snprintf(kernels, LINE_BYTES / 3, "%s%c", names[i] + skipped, i < 2 ? '\t' : '\n');
  }
  poolkit_plan_free(plan);
}

int main(int argc, char **argv) {
  FILE *table = argc > 1 ? fopen(argv[1], "r") : NULL;
  char line[LINE_BYTES];
  if (!table || !fgets(line, sizeof line, table)) return 1;
  if (argc > 2) fputs(line, stdout);
  int passed = 0, failed = 0, skipped = 0;
  while (fgets(line, sizeof line, table)) {
    char *fields[KERNELS], *pinned = line, kernels[LINE_BYTES];
    for (int i = 0; i < KERNELS; i++) fields[i] = strsep(&pinned, "\t");
    if (!pinned) return 1;
    const char *isa = isa_of_width(fields[VECTOR_BYTES]);
    if (isa) describe_row(fields, isa, kernels);
    const bool differs = isa && strcmp(kernels, pinned) != 0;
    ++*(!isa ? &skipped : differs ? &failed : &passed);
    if (argc > 2 || differs)
      printf("%s\t%s\t%s\t%s\t%s", fields[0], fields[1], fields[2], fields[3],
             isa ? kernels : pinned);
  }
  fclose(table);
  fprintf(stderr, "%d passed, %d failed, %d skipped\n", passed, failed, skipped);
  return argc == 2 && (failed > 0 || passed == 0);
}
