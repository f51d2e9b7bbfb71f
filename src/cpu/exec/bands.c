#include "cpu/exec/bands.h"

void pk_sum_bands(pk_worker *worker, pk_placed_tile *placed, pk_scaled_array terms, double *sums,
                  pk_scaled_array totals) {
  const int64_t sources = pk_cell_count(placed->source.size),
                targets = pk_cell_count(placed->target.size);
  const pk_array selected =
      pk_scratch_array(worker, placed->job->staged_marks, POOLKIT_FLOAT64, placed->source.size);
  double band = INFINITY;
  for (int64_t i = 0; i < sources; i++) band = fmin(band, terms.bands[i]);
  while (band < INFINITY) {
    double next = INFINITY;
    for (int64_t i = 0; i < sources; i++) {
      ((double *)selected.view.data)[i] = terms.bands[i] == band ? terms.values[i] : 0;
      next = terms.bands[i] > band && terms.bands[i] < next ? terms.bands[i] : next;
    }
    pk_run_step(PK_MAIN_STEP, placed, selected,
                pk_dense_array(sums, POOLKIT_FLOAT64, placed->target.size));
    for (int64_t i = 0; i < targets; i++) {
      const pk_scaled total =
          pk_scaled_sum((pk_scaled){totals.values[i], totals.bands[i]}, (pk_scaled){sums[i], band});
      totals.values[i] = total.value;
      totals.bands[i] = total.value == 0 ? 0 : total.band;
    }
    band = next;
  }
}
