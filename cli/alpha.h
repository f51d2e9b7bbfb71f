// Averages of an image with alpha. The alpha is averaged as any channel is, but each colour is
// sum(colour * alpha) / sum(alpha) over the window, so that what cannot be seen does not count.
#pragma once

#include "job.h"

// Each of these corrects what the job's plan gave, and leaves any other job's result as it is.
bool weight_by_alpha(const job *, int threads, array *y);
bool weight_gradient_by_alpha(const job *, int threads, const array *dy, array *dx);
