// The kernels of one family, which the build names in PK_FAMILY.
#include <tuple>

#include "cuda/kernels/cellwise.h"
#include "cuda/kernels/extremes.h"
#include "cuda/kernels/general.h"
#include "cuda/kernels/reduce.h"
#include "cuda/kernels/sums.h"
#include "cuda/kernels/tiled.h"

namespace pk {
namespace {

template <class Kernel>
cudaError_t start(const Job &job, cudaStream_t stream, size_t shared_bytes) {
  return launch<Kernel>(job, job.step.blocks, shared_bytes, stream);
}

template <class Fold, int N, int RUN>
cudaError_t start_reduce(const Job &job, cudaStream_t stream) {
  return start<Reduce<Fold, N, RUN>>(job, stream, DIRECT_THREADS * sizeof(States<Fold, N>));
}

template <class Fold>
cudaError_t start_tiled(const Job &job, cudaStream_t stream) {
  constexpr int LANES = tile_lanes(sizeof(typename Fold::Cell));
  return job.step.tiling.lanes == 1 ? start<Tiled<Fold, 1>>(job, stream, job.step.shared_bytes)
                                    : start<Tiled<Fold, LANES>>(job, stream, job.step.shared_bytes);
}

template <class Fold>
cudaError_t start_forward(const Job &job, cudaStream_t stream) {
  constexpr int LANES = reduce_lanes(sizeof(typename Fold::Cell));
  if (job.step.walk != Walk::REDUCE) return start_tiled<Fold>(job, stream);
  if (job.step.teams.along_memory) return start_reduce<Fold, 1, LANES>(job, stream);
  return job.step.teams.lanes == 1 ? start_reduce<Fold, 1, 1>(job, stream)
                                   : start_reduce<Fold, LANES, 1>(job, stream);
}

template <class Cell>
cudaError_t start_family(const Job &job, cudaStream_t stream) {
  const Fold fold = job.step.fold;
  if constexpr (std::is_void_v<Cell>) {
    if (job.step.walk == Walk::REDUCE) return start_reduce<General, 1, 1>(job, stream);
    return fold == Fold::GENERAL ? start<Cellwise<General>>(job, stream, 0)
                                 : start<Cellwise<GeneralGradient>>(job, stream, 0);
  } else {
    if constexpr (!std::is_integral_v<Cell>) {
      if (fold == Fold::SPREAD) return start_tiled<Spread<Cell>>(job, stream);
      if (fold == Fold::ROUTE) return start_tiled<Route<Cell>>(job, stream);
      if (fold == Fold::MATCH) return start_tiled<Match<Cell>>(job, stream);
    }
    if (fold == Fold::SUM) return start_forward<Sum<Cell>>(job, stream);
    return fold == Fold::WINNER ? start_forward<Extreme<Cell, true>>(job, stream)
                                : start_forward<Extreme<Cell, false>>(job, stream);
  }
}

using CellTypes = std::tuple<float, double, Half, BFloat, uint8_t, void>;  // in Family's order

}  // namespace

template <>
cudaError_t launch_step<Family::PK_FAMILY>(const Job &job, cudaStream_t stream) {
  return start_family<std::tuple_element_t<static_cast<int>(Family::PK_FAMILY), CellTypes>>(job,
                                                                                            stream);
}

}  // namespace pk
