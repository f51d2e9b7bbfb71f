#include "grid.h"

#include "porting/pair.h"
#include "porting/words.h"

enum { POSITIONS_AT_EACH_END = 12, OUTPUTS_AT_EACH_END = 5, MOST_SHOWN = 32 };

typedef struct {
  int64_t items[MOST_SHOWN];
  int count;
} shown;

// The numbers from `begin` to `end`, less the middle of a long run, and less those from `limit` on.
static shown ends_of(int64_t begin, int64_t end, int64_t at_each_end, int64_t limit) {
  shown ends = {0};
  for (int64_t i = begin; i < end; i++) {
    if (i == begin + at_each_end && end - i > at_each_end + 2) i = end - at_each_end;
    if (i < limit) ends.items[ends.count++] = i;
  }
  return ends;
}

static int64_t end_of(const pk_axis *axis) {
  return pk_max(axis->input + pk_max(0, axis->pad_after), axis->output ? pk_reach(axis) : 0);
}

static void write_symbols(pk_writer *out, const char *key, const pk_axis *axis, int64_t output,
                          const shown *positions) {
  char symbols[MOST_SHOWN + 1] = "";
  for (int i = 0; i < positions->count; i++) {
    const bool before = output < 0 && positions->items[i] < pk_min(0, -axis->pad_before);
    symbols[i] = (char)(before ? ' ' : pk_symbol_at(axis, output, positions->items[i]));
  }
  pk_json_string(out, key, symbols);
}

// Both layers get the same positions, so that their grids line up.
static shown write_axis(pk_writer *out, const pk_axis *axis, const pk_axis *other) {
  const int64_t begin = pk_min(0, -pk_max(axis->pad_before, other->pad_before));
  const shown positions =
      ends_of(begin, pk_max(end_of(axis), end_of(other)), POSITIONS_AT_EACH_END, INT64_MAX);
  const shown outputs =
      ends_of(0, pk_max(axis->output, other->output), OUTPUTS_AT_EACH_END, axis->output);
  pk_json(out, NULL, "{");
  pk_json_list(out, "positions", positions.items, positions.count);
  write_symbols(out, "cells", axis, -1, &positions);
  pk_json_list(out, "outputs", outputs.items, outputs.count);
  pk_json(out, "taps", "[");
  for (int i = 0; i < outputs.count; i++)
    write_symbols(out, NULL, axis, outputs.items[i], &positions);
  pk_json_close(out, ']');
  pk_json_close(out, '}');
  return outputs;
}

static void write_layer(pk_writer *out, const pk_resolved *own, const pk_resolved *other) {
  const int axes = own->rules.axis_count;
  shown outputs[POOLKIT_MAX_AXES] = {0};
  bool more = true;
  pk_json(out, NULL, "{");
  pk_json(out, "axes", "[");
  for (int a = 0; a < axes; a++) {
    outputs[a] = write_axis(out, &own->axes[a], &other->axes[a]);
    more &= outputs[a].count > 0;
  }
  pk_json_close(out, ']');
  pk_json(out, "outputs", "[");
  for (int at[POOLKIT_MAX_AXES] = {0}; more;) {
    int64_t output[POOLKIT_MAX_AXES] = {0};
    bool shared = true;
    for (int a = 0; a < axes; a++) {
      output[a] = outputs[a].items[at[a]];
      shared &= output[a] < other->axes[a].output;
    }
    pk_json(out, NULL, "{");
    if (pk_divides(&own->rules)) pk_json_number(out, "divisor", pk_divisor_at(own, output));
    pk_json_flag(out, "differs",
                 own != other && (!shared || pk_compare_output(own, other, output) != PK_EQUAL));
    pk_json_close(out, '}');
    int a = axes - 1;
    while (a >= 0 && ++at[a] == outputs[a].count) at[a--] = 0;
    more = a >= 0;
  }
  pk_json_close(out, ']');
  pk_json_close(out, '}');
}

poolkit_status write_grid(const poolkit_layer *first, const poolkit_layer *second,
                          const poolkit_tensor *input, poolkit_report **report,
                          poolkit_error *error) {
  pk_pair pair;
  PK_TRY(second ? pk_open_pair(first, second, input, &pair, error)
                : pk_open_view(first, input, &pair.views[0], error));
  const pk_resolved *one = second ? &pair.aligned[0] : &pair.views[0].settled;
  pk_writer out = {0};
  pk_say(&out, "%s", "");
  pk_json(&out, NULL, "{");
  pk_json(&out, "layers", "[");
  write_layer(&out, one, second ? &pair.aligned[1] : one);
  if (second) write_layer(&out, &pair.aligned[1], one);
  pk_json_close(&out, ']');
  pk_json_close(&out, '}');
  return pk_finish_report(&out, POOLKIT_OK, false, report, error);
}
