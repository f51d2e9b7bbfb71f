#include "cpu/exec/mask.h"

#include <string.h>

typedef uint64_t __attribute__((may_alias)) cell_bits;

void pk_attach_mask(pk_worker *worker, const char *mask, pk_origin origin) {
  if (!mask) return;
  worker->where = (pk_array){.view.data = (char *)mask + origin.where, .dtype = POOLKIT_BOOL};
  if (worker->plan->mask_bytes) worker->where.view.end = mask + worker->plan->mask_bytes;
  for (int d = 0; d < PK_DIMS; d++)
    worker->where.view.pitch[d] = worker->plan->problem->dims[d].where_pitch;
}

static void fill_bits(const pk_worker *worker, pk_array cells, const pk_box *box, int64_t step,
                      uint64_t bits) {
  pk_view mask = pk_array_from(worker->where, box->begin).view;
  mask.pitch[PK_WIDTH] *= step;
  const bool gap = worker->plan->problem->rules.where == POOLKIT_WHERE_GAP;
  const int64_t *size = box->size;
  const int inner = size[PK_CHANNEL] > size[PK_WIDTH] ? PK_CHANNEL : PK_WIDTH,
            outer = PK_CHANNEL + PK_WIDTH - inner;
  const int64_t count = size[inner], to_pitch = cells.view.pitch[inner],
                from_pitch = mask.pitch[inner];
  for (int64_t line = 0; line < size[PK_PLANE] * size[PK_DEPTH] * size[PK_HEIGHT]; line++) {
    const int64_t row = line % size[PK_HEIGHT], slice = line / size[PK_HEIGHT],
                  depth = slice % size[PK_DEPTH], plane = slice / size[PK_DEPTH];
    cell_bits *to = pk_view_at(&cells.view, sizeof *to, plane, depth, row);
    const char *from = pk_view_at(&mask, 1, plane, depth, row);
    for (int64_t run = 0; run < size[outer]; run++) {
      for (int64_t i = 0; i < count; i++) {
        // A branch would often be mispredicted.
        const uint64_t masked =
            -(uint64_t)((from[run * mask.pitch[outer] + i * from_pitch] != 0) == gap);
        cell_bits *cell = to + run * cells.view.pitch[outer] + i * to_pitch;
        *cell ^= (*cell ^ bits) & masked;
      }
    }
  }
}

void pk_fill_masked(const pk_worker *worker, pk_array cells, const pk_box *box, double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  if (worker->where.view.data) fill_bits(worker, cells, box, 1, bits);
}

void pk_clear_masked(const pk_worker *worker, pk_array cells, const pk_box *box, int64_t step) {
  fill_bits(worker, cells, box, step, 0);
}

// Bits that no cell has, and that make an ordinary double. The first try all but always succeeds.
static uint64_t unused_bits(const cell_bits *cells, int64_t count) {
  for (uint64_t state = 1;;) {
    state *= 0x9e3779b97f4a7c15U;
    const uint64_t bits = state >> 3 | UINT64_C(1) << 61;
    int64_t at = 0;
    while (at < count && cells[at] != bits) at++;
    if (at == count) return bits;
  }
}

void pk_mask_as_nodata(const pk_worker *worker, pk_array cells, const pk_box *box,
                       poolkit_pooling *rules) {
  const bool is_int64 = pk_is_long(cells.dtype);
  if (!rules->has_nodata) {
    const uint64_t bits = unused_bits((cell_bits *)cells.view.data, pk_cell_count(box->size));
    memcpy(is_int64 ? (void *)&rules->nodata_int64 : (void *)&rules->nodata, &bits, sizeof bits);
    rules->has_nodata = true;
  }
  if (is_int64) {
    fill_bits(worker, cells, box, 1, (uint64_t)pk_nodata_bits(rules, cells.dtype));
  } else {
    pk_fill_masked(worker, cells, box, rules->nodata);
  }
}
