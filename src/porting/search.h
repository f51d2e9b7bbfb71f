// Finds a framework's layer that equals a pooling.
#pragma once

#include "porting/framework.h"

typedef struct {
  bool found;
  bool any_size;               // it is equal at every size that holds a whole window
  char call[PK_LONGEST_CALL];  // without the dialect's name
  pk_layer layer;
  poolkit_pooling pooling;
  pk_resolved settled;
  pk_defects defects;    // none of them spoils the forward pass
  const char *obstacle;  // if none is found: the defect that ruled out an equal layer, or NULL
} pk_equivalent;

// `input` is the goal's input in the framework's axis order. The match holds at every size that the
// goal leaves unknown. Only a goal with a layer can have `any_size`. Fails only for lack of memory.
poolkit_status pk_find_layer(const pk_view *goal, const pk_framework *framework,
                             const poolkit_tensor *input, pk_equivalent *match,
                             poolkit_error *error);
