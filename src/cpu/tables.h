// The spans and divisors of a tile, which each thread works out as it goes and keeps for reuse.
#pragma once

#include "cpu/route.h"

typedef struct {
  int64_t begin, size;            // the targets that the table was made for
  int64_t source_begin, sources;  // the source cells that they draw on
  pk_span interior;               // those of the targets that no border touches
} pk_table_key;

typedef struct {
  int made[PK_AXES], last_slot[PK_AXES];
  pk_table_key keys[PK_AXES][PK_TABLE_SLOTS];
  pk_box last_box;
} pk_table_cache;

// One thread's state in a run.
typedef struct {
  const pk_cpu_plan *plan;
  char *scratch;
  pk_table_cache caches[PK_ROUTE_COUNT];
  bool overflowed;
} pk_worker;

// A tile with its tables in place, and no data yet.
typedef struct {
  const pk_route *route;
  pk_tile tile;
  pk_box target, source;
  const pk_window_facts *facts[PK_AXES];  // if the route has them
} pk_placed_tile;

void pk_worker_init(pk_worker *worker, const pk_cpu_plan *plan, char *scratch);

void pk_forget_tables(pk_worker *worker, pk_route_id id);

// The parts of a tile's axis that hold for every tile.
pk_tile_axis pk_describe_axis(const pk_problem *problem, int axis, bool transposed);

double pk_table_bytes(const pk_route *route, int axis);

// The tables stay valid until the same route is placed again.
void pk_place_tile(pk_worker *worker, pk_route_id id, const pk_box *target, pk_placed_tile *placed);

// Runs a kernel between two arrays, each seen from its box's corner.
bool pk_run_kernel(const pk_kernel *kernel, pk_placed_tile *placed, pk_array source,
                   pk_array target);

// Lets the tile's kernel read around a buffer in scratch.
pk_array pk_scratch_source(pk_worker *worker, pk_tile *tile, size_t place, poolkit_dtype dtype,
                           const int64_t size[PK_DIMS]);
