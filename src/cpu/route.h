// How a plan runs on the CPU: for each job, a kernel, the shape of its tiles, and its scratch.
#pragma once

#include "cpu/array.h"

typedef enum {
  PK_VALUES,           // x to y
  PK_WIDE_VALUES,      // the same in float64, for tiles whose sums overflowed
  PK_WINNERS,          // x to y and offsets
  PK_GENERAL_WINNERS,  // the same, for tiles that the faster kernel gives up on
  PK_BACKWARD,         // dy to dx
  PK_READERS,          // the windows that reach into one backward tile
  PK_ROUTE_COUNT
} pk_route_id;

// The tests also run with far smaller tiles, so that small tensors have many seams.
#ifndef PK_TILE_SHRINK
#define PK_TILE_SHRINK 1
#endif

// Tables of this many different stretches of an axis are kept: its two ends and its middle.
enum { PK_TABLE_SLOTS = 4 };

// Buffers are named by their place in a thread's scratch.
typedef struct {
  const pk_kernel *kernel;  // NULL if the route is unused, or only has tables
  const pk_isa *isa;        // the kernel's
  poolkit_dtype type;       // of the kernel's source and target
  pk_tile shape;            // the fields of a tile that never change, and its greatest sizes
  bool transposed;
  bool is_fallback;  // so it is seldom used, and saves scratch before time

  bool divides;  // whether the kernel's divisors are the windows' own, or all 1
  int64_t tile[PK_DIMS], reach[PK_DIMS];  // the greatest target and source
  int64_t least_planes, least_channels;   // in any tile, if the tensor has that many
  // A window too large to stage is reduced in pieces of this many taps. 0 if it never is.
  int64_t piece_taps[PK_AXES];

  // Threads share each window, in this many parts along one axis, if that is more than 1.
  int64_t parts;
  int parted_axis;

  bool stages;    // the source is copied to `staged` first
  bool finishes;  // the target goes through `results`, and pk_finish
  bool scales;    // terms may need a wider exponent; see core/scaled.h
  bool has_facts;
  const pk_kernel *counter;  // sums the cells that are not gaps

  int64_t table_entries[PK_AXES];
  int table_slots[PK_AXES];
  size_t tables[PK_AXES], kernel_scratch;
  size_t staged, staged_marks, target, results, counts, slopes, offsets, keys, partials;
  size_t source_bands, target_bands;
} pk_route;

typedef struct {
  const pk_problem *problem;
  const pk_isa *isa;
  pk_route routes[PK_ROUTE_COUNT];
  bool in_limbs;       // integer sums too long for a double
  bool divides_first;  // backward: the windows' divisors differ, so dy is divided beforehand
  bool backward_reads_x;
  double shared_kernel_bytes;
  size_t forward_scratch, scratch;  // for each thread; SIZE_MAX if absurdly large
} pk_cpu_plan;

// Whether the route's kernel looks at no span of an axis, and at one divisor.
static inline bool pk_is_spanless(const pk_route *route, int axis) {
  return route->kernel && (route->kernel->style == PK_SPANLESS ||
                           (route->kernel->style == PK_SPANLESS_ROWS && axis == PK_AXES - 1));
}

void pk_cpu_plan_init(pk_cpu_plan *plan, const pk_problem *problem, const pk_isa *isa);

// A view with the layout of x or y.

pk_array pk_side_array(const pk_problem *problem, bool of_x, const void *data, poolkit_dtype dtype);

static inline int64_t pk_route_lanes(const pk_route *route) {
  return route->isa->sets[route->type]->lanes;
}

// Whether the route's kernel can work on the array in place.
bool pk_kernel_accepts(const pk_route *route, const pk_array *array, const int64_t size[PK_DIMS]);

// Sets the route's tile and reach, and the sizes in its shape. `recomputes` says that each tile
// redoes the forward pass of the windows that reach it.
void pk_shape_tiles(const pk_cpu_plan *plan, pk_route *route, bool recomputes);

// Gives the route tiles of exactly this size.
void pk_set_tile(const pk_problem *problem, pk_route *route, const int64_t tile[PK_DIMS]);

// A box cut into a route's tiles.
typedef struct {
  const pk_route *route;
  pk_box box;
  int64_t counts[PK_DIMS], count;
} pk_tiling;

pk_tiling pk_tile_box(const pk_route *route, const pk_box *box);
pk_box pk_tiling_at(const pk_tiling *tiling, int64_t number);
