// PNG and JPEG. A build without libpng or libjpeg has these functions too, and they say so.
#pragma once

#include "array.h"
#include "files/colour_space.h"
#include "files/output_file.h"

enum { IMAGE_MOST_SIDE = 1000000, IMAGE_MOST_PIXELS = 1 << 30, IMAGE_MOST_CHANNELS = 4 };

// The library that this build uses, or NULL.
extern const char *const PNG_LIBRARY, *const JPEG_LIBRARY;

// `label` names the image in messages.
bool image_check_size(int64_t height, int64_t width, const char *label);
bool image_allocate(array *, poolkit_dtype, int64_t height, int64_t width, int channels,
                    const char *label);

// Whether an Exif block starts with its name, as it must in a JPEG and does in some PNGs.
bool exif_has_name(const unsigned char *exif, size_t size);
// Turns an image the right way up, given an Exif block. A damaged block turns nothing.
bool image_orient(array *, const unsigned char *exif, size_t size, const char *label);

// The greatest sample of a uint8 image.
int image_greatest_index(const array *);
// Replaces any indices by their colours, and empties the palette.
bool image_apply_palette(array *, palette *, const char *label);

// Both give uint8, or uint16 for a 16-bit PNG, and a palette image gives its indices. The caller
// frees the results, also on failure.
bool decode_png(storage *file, const char *label, array *, colour_space *);
bool decode_jpeg(storage *file, const char *label, array *, colour_space *);

// How an array becomes a PNG.
typedef struct {
  poolkit_tensor view;             // the array seen as height x width x channels
  poolkit_dtype samples;           // what values are rounded to: uint8 or uint16
  const poolkit_pooling *pooling;  // no value is rounded to its nodata
  const colour_space *colours;
} png_format;

// Says why not, in a build that cannot.
bool png_is_available(const char *label);
bool encode_png(const array *, const png_format *, output_file *);
