#include "reference.h"

#include <stdlib.h>
#include <tgmath.h>

__extension__ typedef __int128 wide;

bool is_float_type(poolkit_dtype dtype) { return dtype <= POOLKIT_BFLOAT16; }

static bool is_unsigned(poolkit_dtype dtype) {
  return dtype == POOLKIT_UINT8 || dtype == POOLKIT_UINT16 || dtype == POOLKIT_UINT32 ||
         dtype == POOLKIT_UINT64 || dtype == POOLKIT_BOOL;
}

real highest_of(poolkit_dtype dtype) {
  if (is_float_type(dtype)) return INFINITY;
  if (dtype == POOLKIT_BOOL) return 1;
  return ldexpl(1, 8 * (int)poolkit_dtype_size(dtype) - !is_unsigned(dtype)) - 1;
}

real lowest_of(poolkit_dtype dtype) { return is_unsigned(dtype) ? 0 : -highest_of(dtype) - 1; }

real nodata_of(const poolkit_pooling *p) { return (real)p->nodata + (real)p->nodata_int64; }

typedef struct {
  int64_t input, output, window, stride, dilation, before, after;
  bool bins;
} axis;

static axis settle(const poolkit_axis *given, int64_t n) {
  if (given->sizing >= POOLKIT_SIZE_ADAPTIVE) {
    return (axis){n,   given->sizing == POOLKIT_SIZE_ADAPTIVE ? given->output : 1, 0, 0, 1, 0, 0,
                  true};
  }
  axis a = {n,
            0,
            given->window,
            given->stride ? given->stride : given->window,
            given->dilation ? given->dilation : 1,
            given->pad_before,
            given->pad_after,
            false};
  const int64_t extent = (a.window - 1) * a.dilation + 1;
  const double moves = (double)(n + a.before + a.after - extent) / (double)a.stride;
  switch (given->sizing) {
    case POOLKIT_SIZE_FLOOR: a.output = (int64_t)floor(moves) + 1; break;
    case POOLKIT_SIZE_ROUND: a.output = (int64_t)floor(moves + 0.5) + 1; break;
    case POOLKIT_SIZE_STATED: a.output = given->output; return a;
    case POOLKIT_SIZE_CEIL:
    case POOLKIT_SIZE_CEIL_INSIDE:
      a.output = (int64_t)ceil(moves) + 1;
      if (given->sizing == POOLKIT_SIZE_CEIL_INSIDE && (a.output - 1) * a.stride >= n + a.before)
        a.output--;
      break;
    default: {
      a.output = (n + a.stride - 1) / a.stride;
      int64_t total = (a.output - 1) * a.stride + extent - n;
      if (total < 0) total = 0;
      a.before = given->sizing == POOLKIT_SIZE_SAME ? total / 2 : (total + 1) / 2;
      a.after = total - a.before;
      return a;
    }
  }
  if (a.output < 1) a.output = -1;
  return a;
}

static int64_t start_of(const axis *a, int64_t o) {
  return a->bins ? o * a->input / a->output : o * a->stride - a->before;
}

static int64_t taps_of(const axis *a, int64_t o) {
  if (!a->bins) return a->window;
  return a->input == 0 ? 1 : ((o + 1) * a->input + a->output - 1) / a->output - start_of(a, o);
}

static bool is_padded(const axis *a, int64_t cell) { return cell < a->input + a->after; }
static bool is_real(const axis *a, int64_t cell) {
  return cell >= 0 && cell < a->input && is_padded(a, cell);
}

int place_of(const poolkit_pooling *p, int rank, int number) {
  for (int a = p->axis_count - 1, at = rank - 1 - p->trailing_axes; a >= 0; a--) {
    if (at == number) return a;
    if (a > 0) at -= 1 + p->skipped_axes[a - 1];
  }
  return -1;
}

typedef struct {
  axis axes[3];  // those that the pooling lacks have one cell
  int rank, places[POOLKIT_MAX_RANK];
  // What a step along each axis of the input adds to a cell's place, and to its index.
  int64_t pitch[POOLKIT_MAX_RANK], index_pitch[POOLKIT_MAX_RANK];
} layout;

static bool is_in_index(const poolkit_pooling *p, const layout *l, int i) {
  return l->places[i] >= 0 || p->index_scope == POOLKIT_INDEX_TENSOR ||
         (p->index_scope == POOLKIT_INDEX_SAMPLE && i > 0);
}

static layout lay_out(const poolkit_pooling *p, const poolkit_tensor *input) {
  layout l = {.rank = input->rank};
  int numbers[3] = {0};
  for (int a = 0; a < 3; a++) l.axes[a] = (axis){1, 1, 1, 1, 1, 0, 0, false};
  for (int i = 0; i < l.rank; i++) {
    const int a = l.places[i] = place_of(p, l.rank, i);
    if (a >= 0) l.axes[a] = settle(&p->axes[a], input->shape[numbers[a] = i]);
  }
  for (int64_t i = l.rank - 1, pitch = 1, index_pitch = 1; i >= 0; pitch *= input->shape[i--]) {
    l.pitch[i] = pitch;
    if (!is_in_index(p, &l, (int)i)) continue;
    const bool swaps = p->index_column_major && l.places[i] >= 0;
    const int64_t counted = swaps ? numbers[p->axis_count - 1 - l.places[i]] : i;
    l.index_pitch[counted] = index_pitch;
    index_pitch *= input->shape[counted];
  }
  return l;
}

static poolkit_dtype output_type(const poolkit_pooling *p, poolkit_dtype input) {
  if (is_float_type(input) || p->reduction <= POOLKIT_MIN || p->reduction == POOLKIT_MODE)
    return input;
  if (p->reduction == POOLKIT_SUM) return input == POOLKIT_UINT64 ? input : POOLKIT_INT64;
  if (p->reduction == POOLKIT_LP || p->integer_average == POOLKIT_INTEGER_TO_FLOAT32)
    return POOLKIT_FLOAT32;
  if (p->integer_average != POOLKIT_INTEGER_TO_FLOAT) return input;
  return highest_of(input) > UINT16_MAX ? POOLKIT_FLOAT64 : POOLKIT_FLOAT32;
}

reference reference_plan(const poolkit_pooling *p, const poolkit_tensor *input) {
  const layout l = lay_out(p, input);
  reference r = {.count = 1, .dtype = output_type(p, input->dtype)};
  r.refused = (p->reduction == POOLKIT_MODE && is_float_type(input->dtype)) ||
              (p->min_count > 0 && !is_float_type(r.dtype) && !p->has_nodata && !p->where);
  for (int i = 0; i < input->rank; i++) {
    r.shape[i] = l.places[i] >= 0 ? l.axes[l.places[i]].output : input->shape[i];
    r.refused |= r.shape[i] < 0;
    r.count *= r.shape[i];
  }
  for (const axis *a = l.axes; a < l.axes + 3 && p->empty == POOLKIT_EMPTY_REFUSE; a++) {
    for (int64_t o = 0; o < a->output; o++) {
      bool found = false;
      for (int64_t t = 0; t < taps_of(a, o); t++) {
        const int64_t cell = start_of(a, o) + t * a->dilation;
        found |= p->zero_padding ? is_padded(a, cell) : is_real(a, cell);
      }
      r.refused |= !found;
    }
  }
  return r;
}

typedef struct {
  real value;
  int64_t place, index;  // both -1 for a zero in the padding
} tap;

typedef struct {
  tap *taps;  // the cells that take part, in row-major order
  int64_t count, real_cells, padded, whole, gaps;
} window;

typedef struct {
  const poolkit_pooling *p;
  layout l;
  const real *x;
  reference *r;
  bool has_floats;
  const bool *masked;
} job;

// Where the window of output number `at` lies.
typedef struct {
  int64_t o[3], pitch[3], index_pitch[3];  // along the pooled axes
  int64_t place, index;                    // what the other axes add
} site;

static site locate(const job *j, int64_t at) {
  site s = {0};
  for (int i = j->l.rank - 1; i >= 0; at /= j->r->shape[i--]) {
    const int64_t position = at % j->r->shape[i];
    const int a = j->l.places[i];
    if (a >= 0) {
      s.o[a] = position, s.pitch[a] = j->l.pitch[i], s.index_pitch[a] = j->l.index_pitch[i];
    } else {
      s.place += position * j->l.pitch[i], s.index += position * j->l.index_pitch[i];
    }
  }
  return s;
}

static int64_t dot(const int64_t a[3], const int64_t b[3]) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

// A zero that won a mode would be nodata, and so the padding is.
static bool pads_with_zeros(const poolkit_pooling *p) {
  return p->zero_padding && !(p->reduction == POOLKIT_MODE && p->has_nodata && nodata_of(p) == 0);
}

static void collect(const job *j, int64_t at, window *w) {
  const site s = locate(j, at);
  const int64_t *o = s.o;
  const axis *a = j->l.axes;
  const int64_t taps[3] = {taps_of(&a[0], o[0]), taps_of(&a[1], o[1]), taps_of(&a[2], o[2])};
  const int64_t start[3] = {start_of(&a[0], o[0]), start_of(&a[1], o[1]), start_of(&a[2], o[2])};
  *w = (window){.taps = w->taps, .whole = taps[0] * taps[1] * taps[2]};
  for (int64_t t0 = 0; t0 < taps[0]; t0++) {
    for (int64_t t1 = 0; t1 < taps[1]; t1++) {
      for (int64_t t2 = 0; t2 < taps[2]; t2++) {
        const int64_t cell[3] = {start[0] + t0 * a[0].dilation, start[1] + t1 * a[1].dilation,
                                 start[2] + t2 * a[2].dilation};
        if (!is_padded(&a[0], cell[0]) || !is_padded(&a[1], cell[1]) || !is_padded(&a[2], cell[2]))
          continue;
        w->padded++;
        if (!is_real(&a[0], cell[0]) || !is_real(&a[1], cell[1]) || !is_real(&a[2], cell[2])) {
          if (pads_with_zeros(j->p)) w->taps[w->count++] = (tap){0, -1, -1};
          continue;
        }
        w->real_cells++;
        const int64_t place = s.place + dot(cell, s.pitch);
        const real value = j->x[place];
        if ((j->masked && j->masked[place]) ||
            (isnan(value) ? j->p->nan == POOLKIT_NAN_GAP
                          : j->p->has_nodata && value == nodata_of(j->p))) {
          w->gaps++;
        } else {
          w->taps[w->count++] = (tap){value, place, s.index + dot(cell, s.index_pitch)};
        }
      }
    }
  }
}

static void add_gradient(const job *j, const tap *t, real gradient) {
  if (t->place < 0) return;
  j->r->dx[t->place] += gradient;
  j->r->dx_scale[t->place] += fabs(gradient);
}

static bool is_clamped(const poolkit_pooling *p, real y) {
  return p->clamp && (y < p->clamp_min || y > p->clamp_max);
}

static real sign_of(real value) { return (value > 0) - (value < 0); }

static real extreme(const job *j, const window *w, int64_t at, real dy) {
  const poolkit_pooling *p = j->p;
  const bool norm = p->reduction == POOLKIT_LP;
  const real direction = (norm ? p->lp_order < 0 : p->reduction == POOLKIT_MIN) ? -1 : 1;
  const poolkit_ties ties = norm ? POOLKIT_TIES_FIRST : p->ties;
  const tap *winner = NULL;
  real best = 0;
  for (const tap *t = w->taps; t < w->taps + w->count; t++) {
    const real value = direction * (norm ? fabs(t->value) : t->value);
    if (isnan(value) ? p->nan != POOLKIT_NAN_PROPAGATE
                     : p->infinity_never_wins && value == -INFINITY)
      continue;
    if (!winner || isnan(value) || value > best || (value == best && ties == POOLKIT_TIES_LAST)) {
      winner = t;
      best = value;
    }
  }
  j->r->indices[at] = winner ? winner->index : -1;
  if (!winner && w->real_cells == 0 && p->empty == POOLKIT_EMPTY_ZERO) return 0;
  if (!winner) return direction > 0 ? lowest_of(j->r->dtype) : highest_of(j->r->dtype);
  const real y = direction * best;
  if (is_clamped(p, y)) return y;
  if (ties <= POOLKIT_TIES_LAST) {
    add_gradient(j, winner, norm ? dy * sign_of(winner->value) : dy);
    return y;
  }
  real tied = 0;
  for (int64_t i = 0; i < w->count; i++) tied += w->taps[i].value == y;
  for (int64_t i = 0; i < w->count; i++) {
    if (w->taps[i].value == y)
      add_gradient(j, &w->taps[i], ties == POOLKIT_TIES_ALL ? dy : dy / tied);
  }
  return y;
}

static real divisor_of(const poolkit_pooling *p, const window *w) {
  if (p->reduction == POOLKIT_SUM || (p->reduction == POOLKIT_LP && !p->lp_mean)) return 1;
  real divisor = p->fixed_divisor;
  if (p->divisor != POOLKIT_DIVISOR_FIXED) {
    const bool padded = p->divisor == POOLKIT_DIVISOR_PADDED || p->zero_padding;
    divisor = (real)((p->divisor == POOLKIT_DIVISOR_WINDOW ? w->whole
                      : padded                             ? w->padded
                                                           : w->real_cells) -
                     w->gaps);
  }
  if (divisor == 0 && p->empty != POOLKIT_EMPTY_NATURAL) divisor = 1;
  return p->times_window ? divisor / (real)w->whole : divisor;
}

static real integer_quotient(const poolkit_pooling *p, const window *w) {
  wide sum = 0, divisor = (wide)divisor_of(p, w);
  for (int64_t i = 0; i < w->count; i++) sum += (wide)w->taps[i].value;
  if (divisor == 0) return 0;
  if (divisor < 0) {
    sum = -sum;
    divisor = -divisor;
  }
  const wide truncated = sum / divisor,
             twice_left = 2 * (sum < 0 ? -(sum % divisor) : sum % divisor);
  const bool away = p->integer_average == POOLKIT_INTEGER_HALF_AWAY ? twice_left >= divisor
                    : p->integer_average == POOLKIT_INTEGER_HALF_EVEN
                        ? twice_left > divisor || (twice_left == divisor && truncated % 2 != 0)
                        : false;
  return (real)(truncated + (away ? (sum < 0 ? -1 : 1) : 0));
}

// In doubles where they will do, because long doubles are slow.
static real power(real base, real order) {
  const bool is_ordinary = base == 0 || (fabs(base) > 1e-50 && fabs(base) < 1e50);
  return is_ordinary ? pow((double)base, (double)order) : pow(base, order);
}

static real total(const job *j, const window *w, int64_t at, real dy) {
  const poolkit_pooling *p = j->p;
  if (!is_float_type(j->r->dtype)) return integer_quotient(p, w);
  const bool norm = p->reduction == POOLKIT_LP;
  const double order = p->lp_order;
  const real divisor = divisor_of(p, w);
  real sum = 0, magnitude = 0;
  for (const tap *t = w->taps; t < w->taps + w->count; t++) {
    const real term = norm ? power(p->lp_signed ? t->value : fabs(t->value), order) : t->value;
    sum += term;
    magnitude += fabs(term);
  }
  const real y = norm ? power(sum / divisor, 1 / (real)order) : sum / divisor;
  j->r->y_scale[at] = norm && order != 1 ? fabs(y) : magnitude / fabs(divisor);
  if (is_clamped(p, y) || (norm && sum == 0)) return y;
  for (const tap *t = w->taps; t < w->taps + w->count; t++) {
    const real base = p->lp_signed ? t->value : fabs(t->value);
    const real slope =
        !norm ? 1 / divisor
              : y / sum * power(base, order - 1) * (p->lp_signed ? 1 : sign_of(t->value));
    add_gradient(j, t, dy * slope);
  }
  return y;
}

static int compare_taps(const void *a, const void *b) {
  return (int)sign_of(((const tap *)a)->value - ((const tap *)b)->value);
}

static real mode(const window *w) {
  qsort(w->taps, (size_t)w->count, sizeof *w->taps, compare_taps);
  real best = 0;
  for (int64_t i = 0, run = 0, longest = 0; i < w->count; i++) {
    run = i > 0 && w->taps[i].value == w->taps[i - 1].value ? run + 1 : 1;
    if (run > longest) longest = run, best = w->taps[i].value;
  }
  return best;
}

static bool is_short(const poolkit_pooling *p, const window *w, bool is_extreme) {
  const bool skips_nan = is_extreme && p->nan == POOLKIT_NAN_SKIP;
  int64_t count = 0;
  for (int64_t i = 0; p->min_count && i < w->count; i++)
    count += !(skips_nan && isnan(w->taps[i].value));
  return count < p->min_count;
}

static real pool_window(const job *j, const window *w, int64_t at, real dy) {
  const poolkit_pooling *p = j->p;
  const bool has_gaps = p->has_nodata || p->where || (p->nan == POOLKIT_NAN_GAP && j->has_floats);
  const bool is_extreme =
      p->reduction <= POOLKIT_MIN || (p->reduction == POOLKIT_LP && isinf(p->lp_order));
  const bool has_too_few = is_short(p, w, is_extreme);
  j->r->is_gap[at] = w->count == 0 || has_too_few;
  if (has_too_few ||
      (has_gaps && w->count == 0 && (w->gaps > 0 || p->empty != POOLKIT_EMPTY_ZERO))) {
    j->r->indices[at] = -1;
    return p->has_nodata ? nodata_of(p) : is_float_type(j->r->dtype) ? NAN : 0;
  }
  real y = is_extreme                     ? extreme(j, w, at, dy)
           : p->reduction == POOLKIT_MODE ? mode(w)
                                          : total(j, w, at, dy);
  const bool whole = !is_float_type(j->r->dtype);
  real low = lowest_of(j->r->dtype), high = highest_of(j->r->dtype);
  if (p->clamp) {
    low = fmax((whole ? ceil(p->clamp_min) : p->clamp_min) + (real)p->clamp_min_int64, low);
    high = fmin((whole ? floor(p->clamp_max) : p->clamp_max) + (real)p->clamp_max_int64, high);
    y = y < low ? low : y > high ? high : y;
  }
  j->r->overflows |= y < low || y > high;
  // A float moves by less than the tolerance, so the checker only sees to it that it moved.
  if (whole && w->count > 0 && p->has_nodata && y == nodata_of(p)) y += y < high ? 1 : -1;
  return y;
}

void reference_run(reference *r, const poolkit_pooling *p, const poolkit_tensor *input,
                   const real *x, const real *dy, const bool *masked) {
  const job j = {p, lay_out(p, input), x, r, is_float_type(input->dtype), masked};
  const axis *a = j.l.axes;
  const size_t inputs = (size_t)poolkit_tensor_count(input) + 1, outputs = (size_t)r->count + 1;
  r->y = calloc(outputs, sizeof(real));
  r->y_scale = calloc(outputs, sizeof(real));
  r->indices = calloc(outputs, sizeof(int64_t));
  r->is_gap = calloc(outputs, sizeof(bool));
  r->dx = calloc(inputs, sizeof(real));
  r->dx_scale = calloc(inputs, sizeof(real));
  size_t most_taps = 1;
  for (int i = 0; i < 3; i++) most_taps *= (size_t)(a[i].bins ? a[i].input + 1 : a[i].window);
  window w = {.taps = malloc(most_taps * sizeof(tap))};
  for (int64_t at = 0; at < r->count; at++) {
    collect(&j, at, &w);
    r->y[at] = pool_window(&j, &w, at, dy[at]);
  }
  free(w.taps);
}

void reference_free(reference *r) {
  free(r->y);
  free(r->y_scale);
  free(r->indices);
  free(r->is_gap);
  free(r->dx);
  free(r->dx_scale);
}
