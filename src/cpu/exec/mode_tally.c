#include "cpu/exec/mode_tally.h"

#include <string.h>

#include "cpu/tuning.h"

enum { RUN = 8 };  // so many equal cells in a row are counted at once

void pk_tally_clear(pk_tally *tally) {
  memset(tally->slots, 0, (size_t)tally->room * PK_SLOTS_FOR_EACH_VALUE * sizeof *tally->slots);
  tally->entries[0] = (pk_frequency){0, 0};
  tally->used = 0;
  tally->has_tree = false;
}

static uint32_t winner_at(const pk_tally *tally, int64_t node) {
  return node < tally->room ? tally->tree[node] : (uint32_t)(node - tally->room);
}

static uint32_t play(const pk_tally *tally, int64_t node) {
  const uint32_t left = winner_at(tally, 2 * node), right = winner_at(tally, 2 * node + 1);
  return pk_is_commoner(tally, tally->entries[right], tally->entries[left]) ? right : left;
}

static void replay(const pk_tally *tally, uint32_t number) {
  for (int64_t node = (tally->room + number) / 2; node > 0; node /= 2) {
    const uint32_t winner = play(tally, node);
    if (winner == tally->tree[node] && winner != number) return;
    tally->tree[node] = winner;
  }
}

static inline __attribute__((always_inline)) bool add(pk_tally *tally, int64_t value,
                                                      int64_t weight) {
  const uint64_t slots = (uint64_t)tally->room * PK_SLOTS_FOR_EACH_VALUE;
  uint64_t slot = (uint64_t)value * 0x9e3779b97f4a7c15U >> (64 - __builtin_ctzll(slots));
  while (tally->slots[slot] && tally->entries[tally->slots[slot]].value != value)
    slot = (slot + (pk_scrambled(value) >> 32 | 1)) & (slots - 1);
  uint32_t number = tally->slots[slot];
  if (number) {
    tally->entries[number].count += weight;
  } else {
    if (tally->used + 1 == tally->room) return false;
    number = tally->slots[slot] = (uint32_t)++tally->used;
    tally->entries[number] = (pk_frequency){value, weight};
  }
  if (tally->has_tree) replay(tally, number);
  return true;
}

bool pk_tally_value(pk_tally *tally, int64_t value, int64_t weight) {
  return add(tally, value, weight);
}

static bool is_run(const int64_t *cell, int64_t pitch) {
  int64_t difference = 0;
#pragma GCC unroll 8
  for (int i = 1; i < RUN; i++) difference |= cell[0] ^ cell[i * pitch];
  return difference == 0;
}

static bool add_line(pk_tally *tally, const int64_t *line, int64_t count, int64_t pitch,
                     int64_t weight) {
  for (int64_t at = 0; at < count; at += RUN) {
    const bool is_one_value = at + RUN <= count && is_run(line + at * pitch, pitch);
    const int64_t end = is_one_value ? at + 1 : pk_min(at + RUN, count);
    for (int64_t i = at; i < end; i++) {
      if (!add(tally, line[i * pitch], is_one_value ? RUN * weight : weight)) return false;
    }
  }
  return true;
}

bool pk_tally_cells(pk_tally *tally, const pk_cells *cells, int64_t weight) {
  const int64_t *count = cells->count, *pitch = cells->pitch;
  int inner = PK_AXES - 1;
  for (int a = inner - 1; a >= 0; a--) {
    if (count[inner] < RUN && count[a] > count[inner]) inner = a;
  }
  const int outer = inner == 0 ? 1 : 0, middle = inner == 2 ? 1 : 2;
  for (int64_t i = 0; i < count[outer]; i++) {
    for (int64_t j = 0; j < count[middle]; j++) {
      const int64_t *line = cells->first + i * pitch[outer] + j * pitch[middle];
      if (!add_line(tally, line, count[inner], pitch[inner], weight)) return false;
    }
  }
  return true;
}

pk_frequency pk_commonest(pk_tally *tally, int64_t changes) {
  if (!tally->has_tree && changes < tally->used / MODE_TREE_COST) {
    memset(tally->entries + tally->used + 1, 0,
           (size_t)(tally->room - tally->used - 1) * sizeof *tally->entries);
    for (int64_t node = tally->room - 1; node > 0; node--) tally->tree[node] = play(tally, node);
    tally->has_tree = true;
  }
  if (tally->has_tree) return tally->entries[tally->tree[1]];
  pk_frequency best = {0, 0};
  for (int64_t i = 1; i <= tally->used; i++) {
    // By masks, because a branch would often be mispredicted.
    const int64_t wins = -(int64_t)pk_is_commoner(tally, tally->entries[i], best);
    best.value ^= (best.value ^ tally->entries[i].value) & wins;
    best.count = pk_max(best.count, tally->entries[i].count);
  }
  return best;
}
