// The ways to lay windows over one axis so that each holds the same cells as a goal's window.
// Clipping hides much: at one size, many windows, strides and paddings can be equal.
#pragma once

#include "porting/framework.h"

enum { PK_MOST_PLACEMENTS = 2048 };

typedef struct {
  poolkit_axis axis;
  double ratio;  // of the goal's divisor to this one's, which is the same for every window
  int changes;   // how many sizes differ from the goal's
} pk_placement;

typedef struct {
  pk_placement items[PK_MOST_PLACEMENTS];
  int count;
} pk_placements;

// The trailing pad under which a floor counts an axis's windows at every size.
int64_t pk_pad_for_rounding(const poolkit_axis *given, const pk_axis *own);

// Windows, strides, dilations and leading pads. The goal's own come first.
void pk_find_placements(const pk_view *goal, int a, bool dilated, pk_placements *found);

// Those that a family can spell under one sizing, each with its trailing pad.
void pk_complete_placements(const pk_view *goal, int a, const pk_placements *partial,
                            const pk_framework *framework, const pk_family *family,
                            const poolkit_pooling *settled_rules, poolkit_sizing sizing,
                            pk_placements *found);
