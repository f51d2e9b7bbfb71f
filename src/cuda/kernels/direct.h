// What the kernels that read global memory themselves know of a target.
#pragma once

#include "cuda/kernels/fold.h"

namespace pk {

PK_DEVICE Views global_views(const Job &job) {
  return {{job.data[SOURCE], job.data[SOURCE_TAGS], job.data[KEYS], job.data[TARGET],
           job.data[TARGET_TAGS]}};
}

struct Spot {
  int64_t outer, position[PK_DIMS];
  pk_origin origin;

  // An index known only at run time would move `position` out of the registers.
  PK_DEVICE int64_t along(int axis) const {
    return axis == 0 ? position[PK_DEPTH] : axis == 1 ? position[PK_HEIGHT] : position[PK_WIDTH];
  }

  PK_DEVICE int64_t place(const Job &job, Slot slot) const {
    return place_in(job.step.arrays[slot], outer, origin, position);
  }

  template <class Fold>
  PK_DEVICE Target<int64_t, typename Fold::Mark> target(const Fold &fold) const {
    typename Fold::Mark mark = Fold::neutral();
    PK_ROLLED  // the geometry of all axes at once would take more registers than any loop does
        for (int a = 0; a < PK_AXES; a++) mark = Fold::joined(mark, fold.target_mark(a, along(a)));
    const Job &job = fold.job;
    return {place(job, TARGET),
            place(job, TARGET_TAGS),
            place(job, KEYS),
            mark,
            index_base(job.problem, origin, position),
            position};
  }
};

}  // namespace pk
