// Where no single layer is equal: plain array steps around a layer that make it so.
#pragma once

#include "porting/search.h"

typedef enum {
  PK_RESHAPE,
  PK_CROP,
  PK_PAD,
  PK_GATHER,
  PK_NEGATE,
  PK_ABS,
  PK_POWER,
  PK_POOL,
  PK_MULTIPLY,
  PK_MULTIPLY_ALONG,
  PK_CLAMP
} pk_step_kind;

typedef struct {
  pk_step_kind kind;
  double value;
  int axis;                                                   // among the pooled ones
  int64_t before[POOLKIT_MAX_AXES], after[POOLKIT_MAX_AXES];  // cells padded or cropped
  int64_t window, lead;  // a gather gives `lead` fillers, then `window` cells for each output
  poolkit_tensor shape;
} pk_step;

enum { PK_MOST_STEPS = 24 };

typedef struct {
  pk_step steps[PK_MOST_STEPS];
  int count;
  pk_resolved wanted;   // the windows that a gather lays out, and the divisors to arrive at
  pk_resolved pooled;   // the divisors that the layer uses instead
  pk_equivalent match;  // `found` says whether there is a recipe
} pk_recipe;

// The recipe starts from pk_arrange's shape, and ends in that axis order too.
poolkit_status pk_find_recipe(const pk_view *source, const pk_framework *framework,
                              bool channels_last, pk_recipe *recipe, poolkit_error *error);

// What PK_MULTIPLY_ALONG multiplies an output by, and the next output where that may change.
double pk_recipe_factor(const pk_recipe *recipe, int a, int64_t output);
int64_t pk_next_factor(const pk_recipe *recipe, int a, int64_t output);

// Writes numbered lines, and the items of a JSON list.
void pk_write_recipe(pk_writer *out, const pk_recipe *recipe, const pk_framework *framework);

// The match as layer text, and as the framework's own code.
void pk_write_call(pk_writer *out, const pk_equivalent *match, const pk_framework *framework);
