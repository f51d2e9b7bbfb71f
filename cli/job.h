// A layer applied to an array from a file: what `run` and `grad` share.
#pragma once

#include "array.h"
#include "files/colour_space.h"
#include "stream.h"

typedef struct {
  poolkit_layer *layer;
  array x;
  colour_space colours;
  poolkit_dtype stored_dtype;     // before an image became floats
  poolkit_tensor x_view, y_view;  // as the layer sees them
  poolkit_pooling pooling;
  poolkit_integer_average integer;  // poolkit.avg's argument; its default for other layers
  poolkit_tensor y;  // as a file holds it: dense, and in an image's axis order if x is one
  poolkit_plan *plan;
  stream stream;
  poolkit_transfer transfer;
} job;

typedef enum { FOR_NPY, FOR_PNG, FOR_GRADIENT } job_purpose;

// Parses the layer and loads x.
bool job_open(job *, const char *layer_text, const char *path);
// Finds the pooling and y. An image becomes floats if the layer or the purpose needs them.
bool job_prepare(job *, job_purpose);
// Apart from job_prepare, so that an output that cannot be stored is refused before any planning.
bool job_plan(job *, bool with_indices);
// Accepts a zeroed job.
void job_close(job *);

// Sees y as height x width x channels, or says why it is no picture.
bool job_picture(const job *, poolkit_tensor *picture);

// Passes on the library's verdict, and says its message if that is a failure.
bool succeeded(poolkit_status, const poolkit_error *);
