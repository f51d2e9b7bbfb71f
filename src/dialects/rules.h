// Rules that several frameworks share.
#pragma once

#include "dialects/dialect.h"

typedef enum { PK_BATCH_REQUIRED, PK_BATCH_OPTIONAL } pk_batch;

// Checks for a batch axis, a channel axis and the pooled axes.
poolkit_status pk_check_rank(const poolkit_pooling *pooling, const poolkit_tensor *input,
                             pk_batch batch, poolkit_error *error);

// Refuses an input with a size of 0 on axis `first` or a later one.
poolkit_status pk_check_not_empty(const poolkit_tensor *input, int first, poolkit_error *error);

// The tensor's number for a pooled axis, and its size there.
int pk_axis_number(const poolkit_pooling *pooling, const poolkit_tensor *input, int a);
int64_t pk_axis_size(const poolkit_pooling *pooling, const poolkit_tensor *input, int a);

// How far the first window can move before it leaves the padded input.
pk_int128 pk_slack(const poolkit_axis *axis, int64_t input);

// pk_resolve_axis for pooled axis `a`, with the layer's own arguments in the message.
poolkit_status pk_settle_axis(const pk_layer *layer, const poolkit_pooling *pooling,
                              const poolkit_tensor *input, int a, pk_axis *axis,
                              poolkit_error *error);

// The axis's number of windows under other sizes, or -1 if it has none.
int64_t pk_count_windows(poolkit_axis given, poolkit_sizing sizing, int64_t input);

void pk_state_size(poolkit_axis *axis, int64_t output);

// Where the axis's rounding rule counts exactly no windows, asks for an empty output.
void pk_allow_empty_output(poolkit_axis *axis, int64_t input);

// The same for a floor that is computed with C's division, which takes (-1, 0) to 0 as well.
void pk_allow_truncated_output(poolkit_axis *axis, int64_t input);

// For kernels that use negative padding only to count windows: an overhanging last window
// reads the cells that were cropped.
void pk_read_past_crop(poolkit_axis *axis, const pk_axis *settled);

// Whether the window fits the input with one side's padding, and the refusal of one that does not.
bool pk_fits_with_one_pad(const poolkit_axis *axis, int64_t input);
poolkit_status pk_check_one_sided_fit(const pk_layer *layer, const char *window,
                                      const poolkit_axis *axis, int64_t input,
                                      poolkit_error *error);

// Refuses padding above half the window.
poolkit_status pk_check_half_window(const pk_layer *layer, const char *padding, const char *window,
                                    int a, poolkit_error *error);

// Fills in a list that is None, and checks that it has `count` items, as `model` implies.
poolkit_status pk_settle_list(pk_layer *layer, const char *name, int64_t fallback, int count,
                              const char *model, poolkit_error *error);

// Where the layer does not say how many axes it pools, takes all but the batch and the channels.
// Then checks the rank.
poolkit_status pk_take_axes_from_rank(poolkit_pooling *pooling, const poolkit_tensor *input,
                                      poolkit_error *error);

// PyTorch's bins, as many as `output_size` says.
void pk_describe_bins(const pk_layer *layer, const poolkit_tensor *input, poolkit_pooling *pooling);

// Whether the text is what a module prints: its first `count` arguments, by name.
bool pk_is_printed(const pk_layer *layer, const pk_spelling *spelling, int count);

// Refuses a printed line that leaves out the arguments `hidden`, and shows `layer` in full.
poolkit_status pk_refuse_printed(const pk_layer *layer, const char *hidden, poolkit_error *error);

// The same for a layer whose ceil_mode is 'unknown', on an input where that matters.
poolkit_status pk_refuse_unknown_rounding(const pk_layer *layer, poolkit_error *error);

// A scan that starts from the lowest value and takes only strictly greater cells.
void pk_scan_strictly(poolkit_pooling *pooling);
