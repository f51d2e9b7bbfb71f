#include <png.h>
#include <string.h>

#include "files/image.h"
#include "message.h"

const char *const PNG_LIBRARY = "libpng " PNG_LIBPNG_VER_STRING;

bool png_is_available(const char *label) {
  (void)label;
  return true;
}

// libpng's error pointer. Only the first cause of a failure is said.
typedef struct {
  const char *label, *verdict;
  bool said;
} failure;

static void on_error(png_structp png, const char *message) {
  const failure *state = png_get_error_ptr(png);
  if (!state->said) say("%s %s: %s", state->label, state->verdict, message);
  png_longjmp(png, 1);
}

// Warnings are about metadata, such as a colour profile, and never about pixels.
static void on_warning(png_structp png, const char *message) { (void)png, (void)message; }

typedef struct {
  const unsigned char *at;
  size_t left;
} source;

static void read_bytes(png_structp png, unsigned char *to, size_t size) {
  source *from = png_get_io_ptr(png);
  if (size > from->left) png_error(png, "it is truncated");
  memcpy(to, from->at, size);
  from->at += size;
  from->left -= size;
}

static bool read_image(png_structp png, png_infop info, const char *label, array *image) {
  if (setjmp(png_jmpbuf(png))) return false;
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // ours has the better message
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);  // unpacks no metadata
  png_read_info(png, info);
  const int64_t height = png_get_image_height(png, info), width = png_get_image_width(png, info);
  if (!image_check_size(height, width, label)) return false;
  png_set_expand(png);  // a palette to colours, a transparent colour to alpha, few bits to 8
  if (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__) png_set_swap(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  const poolkit_dtype dtype = png_get_bit_depth(png, info) == 16 ? POOLKIT_UINT16 : POOLKIT_UINT8;
  if (!image_allocate(image, dtype, height, width, png_get_channels(png, info), label))
    return false;
  const int64_t row_bytes = (int64_t)png_get_rowbytes(png, info);
  for (int pass = 0; pass < passes; pass++) {
    for (int64_t row = 0; row < height; row++) {
      png_read_row(png, (unsigned char *)image->data + row * row_bytes, NULL);
    }
  }
  png_read_end(png, NULL);
  return true;
}

bool decode_png(storage *file, const char *label, array *image) {
  failure state = {label, "is a damaged PNG image", false};
  source from = {file->data, file->size};
  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &state, on_error, on_warning);
  png_infop info = png_create_info_struct(png);
  png_set_read_fn(png, &from, read_bytes);
  const bool ok = info ? read_image(png, info, label, image) : FAIL("cannot start libpng");
  png_destroy_read_struct(&png, &info, NULL);
  return ok;
}

static void write_bytes(png_structp png, unsigned char *data, size_t size) {
  if (output_write(png_get_io_ptr(png), data, size)) return;
  ((failure *)png_get_error_ptr(png))->said = true;
  png_error(png, "");
}

static void flush_nothing(png_structp png) { (void)png; }

typedef struct {
  const array *source;
  const poolkit_tensor *view;
  int depth;
  storage values, row;  // one channel of a row as doubles, and the row as PNG samples
  int64_t clipped;
  double brightest;
} encoder;

static void pack_row(encoder *job, int64_t row) {
  const int64_t width = job->view->shape[1], channels = job->view->shape[2];
  const int64_t *strides = job->view->strides;
  const int bytes = job->depth / 8;
  const double white = (1 << job->depth) - 1;
  const double scale = job->source->tensor.dtype == POOLKIT_BOOL ? white : 1;
  double *values = (double *)job->values.data;
  for (int64_t channel = 0; channel < channels; channel++) {
    array_read(job->source, row * strides[0] + channel * strides[2], strides[1], width, values);
    for (int64_t column = 0; column < width; column++) {
      const double value = values[column] * scale;
      job->clipped += !(value >= -0.5 && value < white + 0.5);
      if (value > job->brightest) job->brightest = value;
      const unsigned sample = (unsigned)(value > white ? white : value > 0 ? value + 0.5 : 0);
      unsigned char *to = job->row.data + (column * channels + channel) * bytes;
      to[0] = (unsigned char)(sample >> 8);
      to[bytes - 1] = (unsigned char)sample;
    }
  }
}

static bool write_image(png_structp png, png_infop info, encoder *job) {
  static const int COLOUR_TYPES[IMAGE_MOST_CHANNELS] = {
      PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGB_ALPHA};
  if (setjmp(png_jmpbuf(png))) return false;
  const int64_t *shape = job->view->shape;
  png_set_IHDR(png, info, (png_uint_32)shape[1], (png_uint_32)shape[0], job->depth,
               COLOUR_TYPES[shape[2] - 1], PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
               PNG_FILTER_TYPE_DEFAULT);
  // Compression takes most of a run, and the default level is far slower for little gain.
  png_set_compression_level(png, 3);
  png_write_info(png, info);
  for (int64_t row = 0; row < shape[0]; row++) {
    pack_row(job, row);
    png_write_row(png, job->row.data);
  }
  png_write_end(png, NULL);
  return true;
}

static void warn_of_losses(const encoder *job, const char *label) {
  const int white = (1 << job->depth) - 1;
  const poolkit_dtype dtype = job->source->tensor.dtype;
  const bool is_float =
      dtype == POOLKIT_FLOAT32 || dtype == POOLKIT_FLOAT64 || dtype == POOLKIT_FLOAT16;
  if (job->clipped > 0) {
    say("warning: %lld values were not from 0 to %d, and %s clips them; a .npy keeps them",
        (long long)job->clipped, white, label);
  } else if (is_float && !job->source->is_image && job->brightest > 0 && job->brightest <= 1) {
    say("warning: %s is nearly black: no value is above 1, and white is %d", label, white);
  }
}

bool encode_png(const array *values, const poolkit_tensor *view, int depth, output_file *file) {
  encoder job = {.source = values, .view = view, .depth = depth};
  failure state = {file->label, "could not be written", false};
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, &state, on_error, on_warning);
  png_infop info = png_create_info_struct(png);
  png_set_write_fn(png, file, write_bytes, flush_nothing);
  const size_t width = (size_t)view->shape[1];
  const bool ok = (info || FAIL("cannot start libpng")) &&
                  storage_in_memory(&job.values, width * sizeof(double), file->label) &&
                  storage_in_memory(&job.row, width * IMAGE_MOST_CHANNELS * 2, file->label) &&
                  write_image(png, info, &job);
  if (ok) warn_of_losses(&job, file->label);
  storage_free(&job.values);
  storage_free(&job.row);
  png_destroy_write_struct(&png, &info);
  return ok;
}
