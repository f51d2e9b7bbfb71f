// The slides kernel's state, and how it takes lines in scratch across the width into the target.
#pragma once

#include "cpu/kernels/lines.h"
#include "cpu/kernels/slide_across.h"
#include "cpu/kernels/slide_layout.h"

typedef struct {
  const pk_tile *tile;
  fold_op op;
  slide_layout at;
  lane *scratch;
  lane *lines;  // at the first real cell
  slide_descent height, width;
  slide_stages stages;
  int64_t vector_taps;  // if not 0, the last stage shares its taps, which are windows of this many

  bool by_pixel;  // the last stage goes from pixel to pixel, and not along whole lines
  const lane *row_divisors;
} slider;

static void slide_fill(lane *to, int64_t count, vec value) {
  for (int64_t at = 0; at < count; at += LANES) store_lanes(to + at, value);
}

static void slide_pad_ends(const slider *s) {
  const pk_tile_axis *width = &s->tile->axes[2];
  const int64_t end =
      width->start + (width->target - 1) * width->stride + (width->window - 1) * width->step + 1;
  for (int64_t i = 0; i < s->at.lines; i++) {
    slide_fill(s->lines + i * s->at.pitch + width->source * s->tile->channels,
               (end - width->source) * s->tile->channels, fold_identity(s->op).value);
  }
}

static void slide_prepare_across(slider *s) {
  const pk_tile *tile = s->tile;
  const pk_tile_axis *width = &tile->axes[2];
  s->by_pixel = tile->channels >= LANES && (width->stride > 1 || !tile->flat);
  const int64_t tap_pitch = width->step * tile->channels, taps = LANES / tap_pitch;
  // Doubling starts a few vectors before each line, which only a long one makes up for.
  const bool may_double = IS_RICH && IS_SINGLE && width->source * tile->channels >= 7 * LANES;
  const bool shares = !(may_double && width->window * tap_pitch <= 8 * LANES) &&
                      width->stride == 1 && !s->by_pixel && taps * tap_pitch == LANES && taps > 1 &&
                      taps <= SLIDE_MOST_ADJACENT &&
                      width->target * tile->channels >= GROUP * LANES &&
                      width->window >= 5 * taps && width->window < SLIDE_MOST_TAPS * taps;
  s->vector_taps = shares ? taps : 0;
  s->stages = slide_factorise(shares ? 1 : width->window, s->op == FOLD_SUM, tap_pitch,
                              2 * tile->channels >= LANES ? width->stride : 1, may_double);
  const int64_t lead =
      pk_round_up(-width->start * tile->channels, LANES) + (s->stages.doubles ? LANES : 0);
  s->lines += lead;
  for (int64_t i = 0; i < s->at.lines; i++)
    slide_fill(s->scratch + i * s->at.pitch, lead, fold_identity(s->op).value);
  slide_pad_ends(s);
  const lane *divisors = divisors_of(width);
  const bool are_equal = s->op != FOLD_SUM || memcmp(divisors, divisors + 1,
                                                     (size_t)(width->target - 1) * LANE_BYTES) == 0;
  s->row_divisors =
      are_equal || s->by_pixel ? NULL : row_divisors(tile, s->scratch + s->at.divisors);
}

// Some lines of the target, which lie evenly apart.
typedef struct {
  element *first;
  int64_t count, pitch;
  const lane *divisors;
} slide_targets;

static bool slide_down_width(slider *s, slide_targets targets) {
  slide_block *b = &s->width.block;
  b->runs = targets.count;
  b->target_run_pitch = targets.pitch;
  b->run_divisors = targets.divisors;
  bool silent = slide_prime(&s->width);
  for (int64_t n = 0; silent && n * SLIDE_BLOCK < s->tile->axes[2].target; n++)
    silent = slide_descend(&s->width, n, targets.first + n * SLIDE_BLOCK * b->line_pitch);
  return silent;
}

// Makes a sweep of lines into one of the pixels of its first line.
static slide_sweep slide_by_pixel(const slider *s, slide_sweep sweep, int64_t target_pitch) {
  sweep.runs = s->tile->axes[2].target;
  sweep.run = s->tile->channels;
  sweep.source_pitch = s->tile->axes[2].stride * s->tile->channels;
  sweep.target_pitch = target_pitch;
  sweep.ahead_pitch = sweep.source_pitch * ELEMENT_BYTES;
  return sweep;
}

static void slide_next_line(const slider *s, slide_sweep *sweep) {
  for (int64_t t = 0; t < sweep->count; t++) sweep->taps[t] += s->at.pitch;
}

// With few channels and a stride, the last stage leaves its outputs side by side in scratch.
static void slide_close_up(slider *s, slide_sweep *sweep) {
  const pk_tile_axis *width = &s->tile->axes[2];
  const int64_t channels = s->tile->channels, pitch = s->at.pitch;
  lane *partial = s->scratch + s->at.partial, *picked = s->scratch + s->at.picked;
  if (2 * channels >= LANES) {
    slide_sweep pixels = slide_by_pixel(s, *sweep, channels);
    for (int64_t i = 0; i < sweep->runs; i++, slide_next_line(s, &pixels)) {
      pixels.to = picked + i * pitch;
      slide_across(s->op, false, &pixels);
    }
  } else {
    slide_across(s->op, false, sweep);
    for (int64_t i = 0; i < sweep->runs; i++)
      slide_pick(partial + i * pitch, picked + i * pitch, width->target, channels, width->stride);
  }
  sweep->count = 1;
  sweep->is_adjacent = false;
  sweep->doubled_pitch = 0;
  sweep->taps[0] = picked;
}

// The last stage, which writes the target.
static void slide_finish(slider *s, slide_sweep *sweep, slide_targets targets) {
  const pk_tile *tile = s->tile;
  sweep->cell_divisors = s->row_divisors;
  if (s->by_pixel) {
    slide_sweep pixels = slide_by_pixel(s, *sweep, tile->target.pitch[PK_WIDTH]);
    pixels.run_divisors = divisors_of(&tile->axes[2]);
    for (int64_t i = 0; i < targets.count; i++, slide_next_line(s, &pixels)) {
      pixels.divisor = targets.divisors[i];
      pixels.to = targets.first + i * targets.pitch;
      slide_across(s->op, true, &pixels);
    }
    return;
  }
  const int64_t run = tile->axes[2].target * tile->channels;
  element spare[SLIDE_MOST_LINES][LANES];
  sweep->to = run < LANES ? spare[0] : targets.first;
  sweep->target_pitch = run < LANES ? LANES : targets.pitch;
  sweep->run = pk_max(run, LANES);
  sweep->run_divisors = targets.divisors;
  sweep->divisor = s->row_divisors ? 1 : divisors_of(&tile->axes[2])[0];
  slide_across(s->op, true, sweep);
  for (int64_t i = 0; run < LANES && i < targets.count; i++)
    memcpy(targets.first + i * targets.pitch, spare[i], (size_t)run * ELEMENT_BYTES);
}

// Reduces a window that starts at `lines` in all stages but the last, whose taps it leaves listed.
// The window is needed at each target's place, and `beyond` taps further.
static void slide_reduce_stages(slider *s, slide_sweep *sweep, const slide_stages *stages,
                                const lane *lines, int64_t beyond) {
  const pk_tile_axis *width = &s->tile->axes[2];
  const int64_t channels = s->tile->channels, tap_pitch = width->step * channels;
  for (int stage = 0; stage < stages->count; stage++) {
    if (stage > 0) slide_across(s->op, false, sweep);
    slide_list_taps(sweep, stages, stage, s->op == FOLD_SUM, lines, sweep->to, tap_pitch);
    sweep->run = ((width->target - 1) * width->stride + 1) * channels +
                 (stages->windows[stages->count - 1] - stages->windows[stage] + beyond) * tap_pitch;
  }
}

static void slide_reduce_short(slider *s, slide_sweep *sweep, int64_t window, const lane *lines,
                               int64_t beyond, lane *to) {
  const slide_stages stages = {
      .count = 1, .windows = {(uint8_t)window}, .copies = {(uint8_t)window}};
  sweep->to = to;
  slide_reduce_stages(s, sweep, &stages, lines, beyond);
  slide_across(s->op, false, sweep);
}

// Makes windows that are a vector long, and one of what is left over.
static void slide_prepare_sharing(slider *s, slide_sweep *sweep, const lane *lines) {
  const pk_tile_axis *width = &s->tile->axes[2];
  const int64_t taps = s->vector_taps, tap_pitch = LANES / taps, rest = width->window % taps;
  lane *partial = s->scratch + s->at.partial, *picked = s->scratch + s->at.picked;
  slide_reduce_short(s, sweep, taps, lines, width->window - taps, partial);
  const lane *last = s->op == FOLD_SUM ? lines + (width->window - rest) * tap_pitch
                                       : partial + (width->window - taps) * tap_pitch;
  if (s->op == FOLD_SUM && rest > 1) {
    slide_reduce_short(s, sweep, rest, last, 0, picked);
    last = picked;
  }
  sweep->shared_taps = width->window / taps;
  sweep->count = rest ? 2 : 1;
  sweep->taps[0] = partial;
  sweep->taps[1] = last;
}

// `ahead` is the first of as many rows as there are lines, which will be read next.
static void slide_across_width(slider *s, const lane *lines, slide_targets targets,
                               const char *ahead, int64_t ahead_pitch) {
  const pk_tile_axis *width = &s->tile->axes[2];
  slide_sweep sweep;
  sweep.flip = s->height.state.flip;
  sweep.to = s->scratch + s->at.partial;
  sweep.runs = targets.count;
  sweep.source_pitch = sweep.target_pitch = s->at.pitch;
  sweep.ahead = ahead;
  sweep.ahead_pitch = ahead_pitch;
  lines += width->start * s->tile->channels;
  if (s->vector_taps) {
    slide_prepare_sharing(s, &sweep, lines);
  } else {
    slide_reduce_stages(s, &sweep, &s->stages, lines, 0);
  }
  if (width->stride > 1 && !s->by_pixel) slide_close_up(s, &sweep);
  if (s->stages.count > 1 || s->vector_taps) {
    sweep.ahead = (const char *)(targets.first + targets.count * targets.pitch);
    sweep.ahead_pitch = targets.pitch * ELEMENT_BYTES;
  }
  slide_finish(s, &sweep, targets);
}

// Reduces the width of the lines in scratch, into the target's from `line` on.
static void slide_reduce_lines(slider *s, line_place line, int64_t count, const element *ahead,
                               int64_t ahead_pitch) {
  const pk_tile *tile = s->tile;
  lane divisors[SLIDE_MOST_LINES] = {0};
  slide_targets targets = {
      line_in(&tile->target, ELEMENT_BYTES, line), count,
      tile->target_dense ? tile->axes[2].target * tile->channels : tile->target.pitch[PK_HEIGHT],
      divisors};
  for (int64_t i = 0; s->op == FOLD_SUM && i < count; i++, line_advance(tile, &line))
    divisors[i] = line_divisor(tile, line);
  if (s->at.width_descends) {
    slide_down_width(s, targets);
    return;
  }
  if (s->height.block.run < LANES) slide_pad_ends(s);
  for (int64_t done = 0; done < count; done += targets.count) {
    targets.count = pk_min(s->at.group_lines, count - done);
    slide_across_width(s, s->lines + done * s->at.pitch, targets,
                       (const char *)(ahead + done * ahead_pitch), ahead_pitch * ELEMENT_BYTES);
    targets.first += targets.count * targets.pitch;
    targets.divisors += targets.count;
  }
}
