// Sizes that a caller leaves open, and whether two poolings are equal at sizes other than their
// own.
#pragma once

#include "porting/framework.h"

// pk_open_view for an input in which any size may be POOLKIT_UNKNOWN_SIZE.
poolkit_status pk_open_view_of_any_size(const poolkit_layer *layer, const poolkit_tensor *input,
                                        pk_view *view, poolkit_error *error);

// A bit for each pooled axis whose size is unknown.
unsigned pk_unknown_axes(const pk_view *view);

// What the sizes that were tried have shown.
typedef struct {
  bool has_empty_windows;
  pk_defects defects;  // the match's
} pk_findings;

// At every size that holds a whole window.
bool pk_holds_for_any_size(const pk_view *goal, const pk_view *match);

// At every size of the goal's unknown axes for which it gives an output. Either view may lack a
// layer, and then stands for its pooling.
bool pk_holds_at_unknown_sizes(const pk_view *goal, const pk_view *match, pk_findings *findings);

// Whether the layer chooses its windows from the sizes, so that no one pooling describes it.
bool pk_follows_the_size(const pk_view *view);
