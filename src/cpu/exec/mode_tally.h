// How often each value occurs, as a hash table that can name its commonest value.
#pragma once

#include "cpu/plan/job.h"

typedef struct {
  pk_frequency *entries;  // from 1 to `used`, in the order of arrival
  uint32_t *slots;        // the number of an entry, or 0
  uint32_t *tree;         // a tournament of the entries, in the layout of a heap
  int64_t used, room;     // `room` is a power of two
  int64_t sign_flip;      // makes the values sort as signed integers
  bool has_tree;
} pk_tally;

// Cells in memory, along three axes.
typedef struct {
  const int64_t *first;
  int64_t count[PK_AXES], pitch[PK_AXES];
} pk_cells;

// Mixes the bits of a value, one to one.
static inline uint64_t pk_scrambled(int64_t value) {
  const uint64_t bits = (uint64_t)value * 0xbf58476d1ce4e5b9U;
  return (bits ^ bits >> 31) * 0x94d049bb133111ebU;
}

// Of equally common values, the smaller wins.
static inline bool pk_is_commoner(const pk_tally *tally, pk_frequency a, pk_frequency b) {
  const bool is_smaller = (a.value ^ tally->sign_flip) < (b.value ^ tally->sign_flip);
  return a.count + is_smaller > b.count;
}

void pk_tally_clear(pk_tally *tally);

// These add `weight` to the count of each value. False if the tally ran out of room, after which it
// must be cleared.
bool pk_tally_value(pk_tally *tally, int64_t value, int64_t weight);
bool pk_tally_cells(pk_tally *tally, const pk_cells *cells, int64_t weight);

// The count is 0 if no count is positive. `changes` says how many cells are likely to be added
// before the next call: if they are few beside the values, the tally keeps track of its commonest.
pk_frequency pk_commonest(pk_tally *tally, int64_t changes);
