// large_overlap's state, and how it takes lines in scratch across the width into the target.
#pragma once

#include "cpu/kernels/common/lines.h"
#include "cpu/kernels/large/overlap_horizontal.h"
#include "cpu/kernels/large/overlap_layout.h"

// What the plan holds. The row's divisors follow it.
typedef struct {
  _Alignas(PK_WIDEST_VECTOR) overlap_factors factors;
  bool has_one_divisor;
} overlap_width_plan;

typedef struct {
  const pk_tile *tile;
  fold_op op;
  overlap_layout at;
  lane *scratch;
  lane *lines;  // at the first real cell
  overlap_vertical height, width;
  const overlap_width_plan *plan;
  bool by_pixel;  // the last pass goes from pixel to pixel, and not along whole lines
  const lane *row_divisors;
} overlap_state;

static void overlap_fill(lane *to, int64_t count, vec value) {
  for (int64_t at = 0; at < count; at += LANES) store_lanes(to + at, value);
}

static void overlap_pad_ends(const overlap_state *s) {
  const pk_tile_axis *width = &s->tile->axes[2];
  const int64_t end =
      width->start + (width->target - 1) * width->stride + (width->window - 1) * width->step + 1;
  for (int64_t i = 0; i < s->at.lines; i++) {
    overlap_fill(s->lines + i * s->at.pitch + width->source * s->tile->channels,
                 (end - width->source) * s->tile->channels, fold_identity(s->op).value);
  }
}

static void overlap_plan_width(const pk_tile *tile, overlap_width_plan *plan) {
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t tap_pitch = width->step * tile->channels;
  const bool may_double = IS_RICH && IS_SINGLE && tile->channels < LANES &&
                          width->source * tile->channels >= OVERLAP_LEAST_DOUBLED_VECTORS * LANES;
  plan->factors = overlap_factorise(width->window, tile->op == PK_SUM, tap_pitch,
                                    2 * tile->channels >= LANES ? width->stride : 1, may_double);
  const lane *divisors = divisors_of(width);
  plan->has_one_divisor =
      tile->op != PK_SUM ||
      memcmp(divisors, divisors + 1, (size_t)(width->target - 1) * LANE_BYTES) == 0;
  prepare_row_divisors(tile, (char *)(plan + 1));
}

static void overlap_start_horizontal(overlap_state *s) {
  const pk_tile *tile = s->tile;
  s->plan = (const overlap_width_plan *)tile->prepared;
  s->by_pixel = tile->channels >= LANES &&
                (tile->axes[2].stride > 1 || !tile->flat || !s->plan->has_one_divisor);
  s->row_divisors = s->plan->has_one_divisor || s->by_pixel
                        ? NULL
                        : row_divisors(tile, (const char *)(s->plan + 1));
  const int64_t lead = pk_round_up(-tile->axes[2].start * tile->channels, LANES) +
                       (s->plan->factors.doubles ? LANES : 0);
  s->lines += lead;
  for (int64_t i = 0; i < s->at.lines; i++)
    overlap_fill(s->scratch + i * s->at.pitch, lead, fold_identity(s->op).value);
  overlap_pad_ends(s);
}

// Some lines of the target, which lie evenly apart.
typedef struct {
  element *first;
  int64_t count, pitch;
  const lane *divisors;
} overlap_targets;

static bool overlap_down_width(overlap_state *s, overlap_targets targets) {
  overlap_block *b = &s->width.block;
  b->runs = targets.count;
  b->target_run_pitch = targets.pitch;
  b->run_divisors = targets.divisors;
  bool clean = overlap_prime(&s->width);
  for (int64_t n = 0; clean && n * OVERLAP_BLOCK < s->tile->axes[2].target; n++)
    clean = overlap_vertical_block(&s->width, n, targets.first + n * OVERLAP_BLOCK * b->line_pitch);
  return clean;
}

// Makes a pass of lines into one of the pixels of its first line.
static overlap_pass overlap_by_pixel(const overlap_state *s, overlap_pass pass,
                                     int64_t target_pitch) {
  pass.runs = s->tile->axes[2].target;
  pass.run = s->tile->channels;
  pass.source_pitch = s->tile->axes[2].stride * s->tile->channels;
  pass.target_pitch = target_pitch;
  pass.ahead_pitch = pass.source_pitch * ELEMENT_BYTES;
  return pass;
}

static void overlap_next_line(const overlap_state *s, overlap_pass *pass) {
  for (int64_t t = 0; t < pass->count; t++) pass->taps[t] += s->at.pitch;
}

// With few channels and a stride, the last pass leaves its outputs side by side in scratch.
static void overlap_compact(overlap_state *s, overlap_pass *pass) {
  const pk_tile_axis *width = &s->tile->axes[2];
  const int64_t channels = s->tile->channels, pitch = s->at.pitch;
  lane *shorter = s->scratch + s->at.shorter, *picked = s->scratch + s->at.picked;
  if (2 * channels >= LANES) {
    overlap_pass pixels = overlap_by_pixel(s, *pass, channels);
    for (int64_t i = 0; i < pass->runs; i++, overlap_next_line(s, &pixels)) {
      pixels.to = picked + i * pitch;
      overlap_across(s->op, false, &pixels);
    }
  } else {
    overlap_across(s->op, false, pass);
    for (int64_t i = 0; i < pass->runs; i++)
      overlap_pick(shorter + i * pitch, picked + i * pitch, width->target, channels, width->stride);
  }
  pass->count = 1;
  pass->is_adjacent = false;
  pass->doubled_pitch = 0;
  pass->taps[0] = picked;
}

static void overlap_finish_by_pixel(const overlap_state *s, const overlap_pass *pass,
                                    overlap_targets targets) {
  overlap_pass pixels = overlap_by_pixel(s, *pass, s->tile->target.pitch[PK_WIDTH]);
  pixels.run_divisors = divisors_of(&s->tile->axes[2]);
  for (int64_t i = 0; i < targets.count; i++, overlap_next_line(s, &pixels)) {
    pixels.divisor = targets.divisors[i];
    pixels.to = targets.first + i * targets.pitch;
    overlap_across(s->op, true, &pixels);
  }
}

// With many channels and uneven divisors, each column at a border is a run of its own, and the
// interior is one.
static void overlap_finish_by_divisor(const overlap_state *s, overlap_pass *pass,
                                      overlap_targets targets) {
  const pk_tile_axis *width = &s->tile->axes[2];
  const int64_t channels = s->tile->channels;
  pass->target_pitch = targets.pitch;
  pass->run_divisors = targets.divisors;
  for (int64_t w = 0, count; w < width->target; w += count) {
    count = w == width->interior.first ? pk_max(1, width->interior.count) : 1;
    pass->to = targets.first + w * channels;
    pass->run = count * channels;
    pass->divisor = divisors_of(width)[w];
    overlap_across(s->op, true, pass);
    for (int64_t t = 0; t < pass->count; t++) pass->taps[t] += pass->run;
    pass->ahead += pass->run * ELEMENT_BYTES;
  }
}

// The last pass, which writes the target.
static void overlap_finish(overlap_state *s, overlap_pass *pass, overlap_targets targets) {
  const pk_tile *tile = s->tile;
  pass->cell_divisors = s->row_divisors;
  if (s->by_pixel) {
    (tile->flat && tile->axes[2].stride == 1) ? overlap_finish_by_divisor(s, pass, targets)
                                              : overlap_finish_by_pixel(s, pass, targets);
    return;
  }
  const int64_t run = tile->axes[2].target * tile->channels;
  element spare[OVERLAP_MOST_LINES][LANES];
  pass->to = run < LANES ? spare[0] : targets.first;
  pass->target_pitch = run < LANES ? LANES : targets.pitch;
  pass->run = pk_max(run, LANES);
  pass->run_divisors = targets.divisors;
  pass->divisor = s->row_divisors ? 1 : divisors_of(&tile->axes[2])[0];
  overlap_across(s->op, true, pass);
  for (int64_t i = 0; run < LANES && i < targets.count; i++)
    memcpy(targets.first + i * targets.pitch, spare[i], (size_t)run * ELEMENT_BYTES);
}

// Reduces the windows that start at `lines` in all passes but the last, whose taps it leaves
// listed.
static void overlap_reduce_factors(overlap_state *s, overlap_pass *pass, const lane *lines) {
  const overlap_factors *factors = &s->plan->factors;
  const pk_tile_axis *width = &s->tile->axes[2];
  const int64_t channels = s->tile->channels, tap_pitch = width->step * channels;
  for (int factor = 0; factor < factors->count; factor++) {
    if (factor > 0) overlap_across(s->op, false, pass);
    overlap_list_taps(pass, factors, factor, s->op == FOLD_SUM, lines, pass->to, tap_pitch);
    pass->run = ((width->target - 1) * width->stride + 1) * channels +
                (factors->windows[factors->count - 1] - factors->windows[factor]) * tap_pitch;
  }
}

// `ahead` is the first of as many rows as there are lines, which will be read next.
static void overlap_across_width(overlap_state *s, const lane *lines, overlap_targets targets,
                                 const char *ahead, int64_t ahead_pitch) {
  const pk_tile_axis *width = &s->tile->axes[2];
  overlap_pass pass;
  pass.flip = s->height.state.flip;
  pass.to = s->scratch + s->at.shorter;
  pass.runs = targets.count;
  pass.source_pitch = pass.target_pitch = s->at.pitch;
  pass.ahead = ahead;
  pass.ahead_pitch = ahead_pitch;
  lines += width->start * s->tile->channels;
  overlap_reduce_factors(s, &pass, lines);
  if (width->stride > 1 && !s->by_pixel) overlap_compact(s, &pass);
  if (s->plan->factors.count > 1) {
    pass.ahead = (const char *)(targets.first + targets.count * targets.pitch);
    pass.ahead_pitch = targets.pitch * ELEMENT_BYTES;
  }
  overlap_finish(s, &pass, targets);
}

// Reduces the width of the lines in scratch, into the target's from `line` on.
static void overlap_reduce_lines(overlap_state *s, line_place line, int64_t count,
                                 const element *ahead, int64_t ahead_pitch) {
  const pk_tile *tile = s->tile;
  lane divisors[OVERLAP_MOST_LINES] = {0};
  overlap_targets targets = {
      line_in(&tile->target, ELEMENT_BYTES, line), count,
      tile->target_dense ? tile->axes[2].target * tile->channels : tile->target.pitch[PK_HEIGHT],
      divisors};
  for (int64_t i = 0; s->op == FOLD_SUM && i < count; i++, line_advance(tile, &line))
    divisors[i] = line_divisor(tile, line);
  if (s->at.width_is_vertical) {
    overlap_down_width(s, targets);
    return;
  }
  if (s->height.block.run < LANES) overlap_pad_ends(s);
  for (int64_t done = 0; done < count; done += targets.count) {
    targets.count = pk_min(s->at.group_lines, count - done);
    overlap_across_width(s, s->lines + done * s->at.pitch, targets,
                         (const char *)(ahead + done * ahead_pitch), ahead_pitch * ELEMENT_BYTES);
    targets.first += targets.count * targets.pitch;
    targets.divisors += targets.count;
  }
}
