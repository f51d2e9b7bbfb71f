// Rounds an array to samples, and writes them as a PNG.
#include <math.h>
#include <png.h>
#include <string.h>

#include "files/image.h"
#include "message.h"
#include "nodata.h"

const char *const PNG_LIBRARY = "libpng " PNG_LIBPNG_VER_STRING;

bool png_is_available(const char *label) {
  (void)label;
  return true;
}

// libpng's error pointer. Only the first cause of a failure is said.
typedef struct {
  const char *label;
  bool said;
} failure;

static void on_error(png_structp png, const char *message) {
  const failure *state = png_get_error_ptr(png);
  if (!state->said) say("%s could not be written: %s", state->label, message);
  png_longjmp(png, 1);
}

static void on_warning(png_structp png, const char *message) {
  const failure *state = png_get_error_ptr(png);
  say("warning: writing %s, libpng says: %s", state->label, message);
}

static void write_bytes(png_structp png, unsigned char *data, size_t size) {
  if (output_write(png_get_io_ptr(png), data, size)) return;
  ((failure *)png_get_error_ptr(png))->said = true;
  png_error(png, "");
}

static void flush_nothing(png_structp png) { (void)png; }

typedef struct {
  const array *source;
  const png_format *format;
  storage values, row;  // one channel of a row as doubles, and the row as PNG samples
  int64_t clipped;
  double brightest;
} encoder;

static int white_of(const png_format *format) {
  return format->samples == POOLKIT_UINT16 ? UINT16_MAX : UINT8_MAX;
}

static void pack_row(encoder *job, int64_t row) {
  const png_format *format = job->format;
  const int64_t width = format->view.shape[1], channels = format->view.shape[2];
  const int64_t *strides = format->view.strides;
  const int bytes = (int)poolkit_dtype_size(format->samples);
  const double white = white_of(format);
  const double scale = job->source->tensor.dtype == POOLKIT_BOOL ? white : 1;
  double *values = (double *)job->values.data;
  for (int64_t channel = 0; channel < channels; channel++) {
    array_read(job->source, row * strides[0] + channel * strides[2], strides[1], width, values);
    for (int64_t column = 0; column < width; column++) {
      const double value = values[column] * scale;
      job->clipped += !(value >= -0.5 && value < white + 0.5);
      if (value > job->brightest) job->brightest = value;
      unsigned sample = (unsigned)(value > white ? white : value > 0 ? value + 0.5 : 0);
      if (sample != value && format->pooling->has_nodata && !isnan(value) &&
          !is_nodata(format->pooling, job->source->tensor.dtype, values[column])) {
        sample = (unsigned)avoid_nodata(format->pooling, format->samples, sample);
      }
      unsigned char *to = job->row.data + (column * channels + channel) * bytes;
      to[0] = (unsigned char)(sample >> 8);
      to[bytes - 1] = (unsigned char)sample;
    }
  }
}

// Older libpng checks this itself. Newer libpng writes the profile regardless, or gives up.
static bool suits_image(const storage *profile, bool is_colour) {
  enum { VERSION_AT = 8, SPACE_AT = 16, SIGNATURE_AT = 36, HEADER_BYTES = 132 };
  const unsigned char *header = profile->data;
  return profile->size >= HEADER_BYTES && png_get_uint_32(header) == profile->size &&
         (header[VERSION_AT] < 4 || profile->size % 4 == 0) &&
         memcmp(header + SIGNATURE_AT, "acsp", 4) == 0 &&
         memcmp(header + SPACE_AT, is_colour ? "RGB " : "GRAY", 4) == 0;
}

static void set_profile(png_structp png, png_infop info, const storage *profile) {
  if (profile->size == 0) return;
  if (!suits_image(profile, png_get_color_type(png, info) & PNG_COLOR_MASK_COLOR)) {
    say("warning: the colour profile is damaged or does not suit the image, and is left out");
    return;
  }
  png_set_benign_errors(png, 1);
  png_set_option(png, PNG_SKIP_sRGB_CHECK_PROFILE, PNG_OPTION_ON);  // it faults a common profile
  png_set_iCCP(png, info, "ICC profile", PNG_COMPRESSION_TYPE_BASE, profile->data,
               (png_uint_32)profile->size);
}

static void set_palette(png_structp png, png_infop info, const palette *table) {
  if (table->colour_count == 0) return;
  png_set_PLTE(png, info, (png_const_colorp)table->colours, table->colour_count);
  if (table->alpha_count) png_set_tRNS(png, info, table->alphas, table->alpha_count, NULL);
}

// Only `nodata` or `clamp` can give an index that the input lacks.
static bool check_indices(const array *values, const palette *table, const char *label) {
  const int greatest = table->colour_count ? image_greatest_index(values) : -1;
  return greatest < table->colour_count ||
         FAIL("%s would hold the index %d, but its palette ends at %d; name a .npy file", label,
              greatest, table->colour_count - 1);
}

static bool write_image(png_structp png, png_infop info, encoder *job) {
  static const int COLOUR_TYPES[IMAGE_MOST_CHANNELS] = {
      PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGB_ALPHA};
  if (setjmp(png_jmpbuf(png))) return false;
  const int64_t *shape = job->format->view.shape;
  const colour_space *colours = job->format->colours;
  const int depth = 8 * (int)poolkit_dtype_size(job->format->samples);
  const int type =
      colours->palette.colour_count ? PNG_COLOR_TYPE_PALETTE : COLOUR_TYPES[shape[2] - 1];
  png_set_IHDR(png, info, (png_uint_32)shape[1], (png_uint_32)shape[0], depth, type,
               PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  // Compression takes most of a run, and the default level is far slower for little gain.
  png_set_compression_level(png, 3);
  set_profile(png, info, &colours->profile);
  set_palette(png, info, &colours->palette);
  png_write_info_before_PLTE(png, info);
  write_bytes(png, colours->chunks.data, colours->chunks.size);
  png_write_info(png, info);
  for (int64_t row = 0; row < shape[0]; row++) {
    pack_row(job, row);
    png_write_row(png, job->row.data);
  }
  png_write_end(png, NULL);
  return true;
}

static void warn_of_losses(const encoder *job, const char *label) {
  const int white = white_of(job->format);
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

bool encode_png(const array *values, const png_format *format, output_file *file) {
  if (!check_indices(values, &format->colours->palette, file->label)) return false;
  encoder job = {.source = values, .format = format};
  failure state = {file->label, false};
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, &state, on_error, on_warning);
  png_infop info = png_create_info_struct(png);
  png_set_write_fn(png, file, write_bytes, flush_nothing);
  const size_t width = (size_t)format->view.shape[1];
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
