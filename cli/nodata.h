// The library's rules for nodata, for the values that the command itself divides or rounds.
#pragma once

#include "poolkit.h"

// Whether a value from an array of this type is nodata.
bool is_nodata(const poolkit_pooling *, poolkit_dtype, double value);

// A real result never equals nodata: it moves to the nearest other value of its type, which is
// uint8, uint16, float32 or float64, within the clamp and upward on a tie.
double avoid_nodata(const poolkit_pooling *, poolkit_dtype, double result);

// The value limited to the clamp, if there is one, and to what the type can hold.
double limit_result(const poolkit_pooling *, poolkit_dtype, double result);
