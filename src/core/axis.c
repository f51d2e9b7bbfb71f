// The sizing rules of one axis.
#include <inttypes.h>

#include "core/pooling.h"

// Positions stay this far inside int64, so that sums of a few of them cannot overflow.
static const pk_int128 FURTHEST = INT64_C(1) << 61;

static pk_int128 wide_floor_div(pk_int128 a, pk_int128 b) { return a / b - (a % b < 0); }

// Extended Euclid: the gcd of stride and dilation, and the stride's inverse beside it.
static void find_reader_step(pk_axis *axis) {
  int64_t remainder = axis->stride, next_remainder = axis->dilation, factor = 1, next_factor = 0;
  while (next_remainder != 0) {
    const int64_t quotient = remainder / next_remainder;
    const int64_t new_remainder = remainder - quotient * next_remainder;
    const int64_t new_factor = factor - quotient * next_factor;
    remainder = next_remainder;
    next_remainder = new_remainder;
    factor = next_factor;
    next_factor = new_factor;
  }
  axis->reader_step = pk_max(1, axis->dilation / pk_max(1, remainder));
  axis->inverse = (factor % axis->reader_step + axis->reader_step) % axis->reader_step;
}

static pk_axis bins(int64_t input, int64_t count) {
  pk_axis axis = {.input = input, .output = count, .window = 1, .stride = 1, .dilation = 1};
  axis.reader_step = 1;
  if (input == 0 || count == 0) return axis;
  axis.adaptive = input % count != 0;
  axis.window = axis.adaptive ? pk_min(input, input / count + 2) : input / count;
  axis.stride = pk_max(1, input / count);
  return axis;
}

static poolkit_status check_fields(const poolkit_axis *given, int number, poolkit_error *error) {
  const poolkit_sizing sizing = given->sizing;
  if ((unsigned)sizing > POOLKIT_SIZE_WHOLE_DROPPED) {
    return PK_REFUSE(error, "axis %d: sizing is %d, which is no poolkit_sizing", number,
                     (int)sizing);
  }
  if (!pk_all_zero(given->reserved, PK_COUNT(given->reserved))) {
    return PK_REFUSE(error, "axis %d: the reserved fields must be zero", number);
  }
  const bool takes_output = sizing == POOLKIT_SIZE_STATED || sizing == POOLKIT_SIZE_ADAPTIVE;
  if (takes_output ? given->output < 0 || given->output > FURTHEST : given->output != 0) {
    return PK_REFUSE(
        error, "axis %d: the output size is %" PRId64 "; %s", number, given->output,
        takes_output ? "it must be from 0 to 2^61" : "only stated and adaptive sizing take one");
  }
  const bool padded = given->pad_before != 0 || given->pad_after != 0;
  if (sizing >= POOLKIT_SIZE_ADAPTIVE) {
    if (given->window == 0 && given->stride == 0 && (uint64_t)given->dilation <= 1 && !padded) {
      return POOLKIT_OK;
    }
    return PK_REFUSE(
        error, "axis %d: adaptive and global pooling take no window, stride, dilation or padding",
        number);
  }
  if (given->window < 1 || given->stride < 0 || given->dilation < 0) {
    return PK_REFUSE(error,
                     "axis %d: window %" PRId64 ", stride %" PRId64 " and dilation %" PRId64
                     " must be positive",
                     number, given->window, given->stride, given->dilation);
  }
  if (padded && (sizing == POOLKIT_SIZE_SAME || sizing == POOLKIT_SIZE_SAME_LOWER)) {
    return PK_REFUSE(error, "axis %d: 'same' sizing chooses the padding, so none may be given",
                     number);
  }
  return POOLKIT_OK;
}

// `slack` is how far the first window can move before it leaves the padded input.
static pk_int128 count_windows(const poolkit_axis *given, int64_t input, pk_int128 slack,
                               pk_int128 stride) {
  const pk_int128 ceiling = wide_floor_div(slack + stride - 1, stride) + 1;
  switch (given->sizing) {
    case POOLKIT_SIZE_FLOOR: return wide_floor_div(slack, stride) + 1;
    case POOLKIT_SIZE_CEIL: return ceiling;
    case POOLKIT_SIZE_CEIL_INSIDE:
      return ceiling - ((ceiling - 1) * stride >= (pk_int128)input + given->pad_before);
    case POOLKIT_SIZE_ROUND: return wide_floor_div(2 * slack + stride, 2 * stride) + 1;
    case POOLKIT_SIZE_STATED: return given->output;
    default: return wide_floor_div(input + stride - 1, stride);
  }
}

static bool is_too_far(pk_int128 position) { return position > FURTHEST || position < -FURTHEST; }

poolkit_status pk_resolve_axis(const poolkit_axis *given, int64_t input, int number, pk_axis *axis,
                               poolkit_error *error) {
  PK_TRY(check_fields(given, number, error));
  if (given->sizing >= POOLKIT_SIZE_ADAPTIVE) {
    *axis = bins(input, given->sizing == POOLKIT_SIZE_ADAPTIVE ? given->output : 1);
    return POOLKIT_OK;
  }
  const int64_t window = given->window, stride = given->stride ? given->stride : window;
  const int64_t dilation = given->dilation && window > 1 ? given->dilation : 1;
  const pk_int128 extent = (pk_int128)(window - 1) * dilation + 1;
  pk_int128 before = given->pad_before, after = given->pad_after;
  if (is_too_far(extent) || is_too_far(before) || is_too_far(after)) {
    return PK_REFUSE(error, "axis %d: a window or its padding spans more than 2^61 cells", number);
  }
  const pk_int128 output = count_windows(given, input, input + before + after - extent, stride);
  if (given->sizing == POOLKIT_SIZE_SAME || given->sizing == POOLKIT_SIZE_SAME_LOWER) {
    const pk_int128 needed = (output - 1) * stride + extent - input;
    const pk_int128 total = output > 0 && needed > 0 ? needed : 0;
    before = given->sizing == POOLKIT_SIZE_SAME ? total / 2 : total - total / 2;
    after = total - before;
  } else if (output < 1 && given->sizing != POOLKIT_SIZE_STATED) {
    return PK_REFUSE(error,
                     "axis %d: the window spans %" PRId64 " cells, but the input has only %" PRId64
                     " with its padding",
                     number, (int64_t)extent, (int64_t)(input + before + after));
  }
  if (output > 1 && is_too_far((output - 1) * stride)) {
    return PK_REFUSE(error, "axis %d: the last window starts more than 2^61 cells in", number);
  }
  *axis = (pk_axis){.input = input,
                    .output = (int64_t)output,
                    .window = window,
                    // A lone window never takes its stride, which may be of any size.
                    .stride = output > 1 ? stride : (int64_t)extent,
                    .dilation = dilation,
                    .pad_before = (int64_t)before,
                    .pad_after = (int64_t)after};
  find_reader_step(axis);
  return POOLKIT_OK;
}

int64_t pk_find_empty_window(const pk_axis *axis) {
  if (axis->adaptive || axis->output == 0) return -1;
  // An inner window is empty only if its taps straddle the whole input. The taps' phase repeats
  // every reader_step windows, and at most `input` phases can hit a cell.
  const bool can_straddle = axis->dilation > pk_axis_end(axis);
  const int64_t phases = can_straddle ? pk_min(axis->reader_step, axis->input + 1) : 1;
  for (int64_t output = 0; output < pk_min(phases, axis->output); output++) {
    if (pk_window_span(axis, output).count == 0) return output;
  }
  return pk_window_span(axis, axis->output - 1).count == 0 ? axis->output - 1 : -1;
}
