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
  PK_CLAMP,
  PK_EXPAND_DIMS,  // these two are shown as reshapes where every size is known
  PK_SQUEEZE,
  PK_PAD_SAME,  // the rest serve only where a size is unknown
  PK_DIVIDE_BY_ONES,
  PK_REDUCE,
  PK_STEP_KINDS
} pk_step_kind;

typedef struct {
  pk_step_kind kind;
  double value;
  int axis;                                                   // among the pooled ones
  int64_t before[POOLKIT_MAX_AXES], after[POOLKIT_MAX_AXES];  // cells padded or cropped
  int64_t window, lead;  // a gather gives `lead` fillers, then `window` cells for each output
  poolkit_tensor shape;
  unsigned axes;          // a bit for each one that is added, dropped or reduced
  bool odd_before;        // where 'same' padding puts its odd cell
  const char *reduction;  // "max", "mean" or "sum"
} pk_step;

enum { PK_MOST_STEPS = 24 };

// PK_DIVIDE_BY_ONES divides by what this many steps before it make of an array of ones.
enum { PK_STEPS_ON_ONES = 2 };

typedef struct {
  pk_step steps[PK_MOST_STEPS];
  int count;  // 0 if there is no recipe
  bool has_unknown_size;
  pk_resolved wanted;   // the windows that a gather lays out, and the divisors to arrive at
  pk_resolved pooled;   // the divisors that the layer uses instead
  pk_equivalent match;  // of the step PK_POOL, if there is one
} pk_recipe;

// The recipe starts from pk_arrange's shape, and ends in that axis order too.
poolkit_status pk_find_recipe(const pk_view *source, const pk_framework *framework,
                              pk_recipe *recipe, poolkit_error *error);

// Whether the windows with too few cells are other than those with none.
bool pk_min_count_matters(const pk_view *view);

// The cells that PK_GATHER takes. -1 stands for its value.
int64_t pk_gathered_count(const pk_recipe *recipe, const pk_step *step);
int64_t pk_gathered_cell(const pk_recipe *recipe, const pk_step *step, int64_t number);

// What PK_MULTIPLY_ALONG multiplies an output by, and the next output where that changes.
double pk_recipe_factor(const pk_recipe *recipe, int a, int64_t output);
int64_t pk_end_of_factor(const pk_recipe *recipe, int a, int64_t output);

pk_phrase pk_step_axes_text(const pk_step *step);  // "2, 3"

// Writes numbered lines, and the items of a JSON list.
void pk_write_recipe(pk_writer *out, const pk_recipe *recipe, const pk_framework *framework);

// The match as layer text, and as the framework's own code.
void pk_write_call(pk_writer *out, const pk_equivalent *match, const pk_framework *framework);
