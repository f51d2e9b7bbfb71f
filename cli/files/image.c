#include "files/image.h"

#include <inttypes.h>
#include <string.h>

#include "message.h"

bool image_check_size(int64_t height, int64_t width, const char *label) {
  if (height >= 1 && height <= IMAGE_MOST_SIDE && width >= 1 && width <= IMAGE_MOST_SIDE &&
      height * width <= IMAGE_MOST_PIXELS) {
    return true;
  }
  return FAIL("%s has %" PRId64 " rows of %" PRId64
              " pixels; an image may have 1 to %d a side and %d in all, so use .npy",
              label, height, width, IMAGE_MOST_SIDE, IMAGE_MOST_PIXELS);
}

bool image_allocate(array *image, poolkit_dtype dtype, int64_t height, int64_t width, int channels,
                    const char *label) {
  const poolkit_tensor tensor = {
      .dtype = dtype, .rank = channels > 1 ? 3 : 2, .shape = {height, width, channels}};
  return image_check_size(height, width, label) && array_allocate(image, &tensor, true, label);
}

int image_greatest_index(const array *image) {
  const unsigned char *indices = image->data;
  const int64_t count = poolkit_tensor_count(&image->tensor);
  unsigned char greatest = 0;
  for (int64_t i = 0; i < count; i++) greatest = indices[i] > greatest ? indices[i] : greatest;
  return greatest;
}

bool image_apply_palette(array *image, palette *table, const char *label) {
  if (table->colour_count == 0) return true;
  const int64_t height = image->tensor.shape[0], width = image->tensor.shape[1];
  array pixels;
  if (!image_allocate(&pixels, POOLKIT_UINT8, height, width, table->alpha_count ? 4 : 3, label))
    return false;
  const unsigned char *indices = image->data;
  unsigned char *to = pixels.data;
  for (int64_t i = 0; i < height * width; i++) {
    const int index = indices[i];
    for (int c = 0; c < 3; c++) *to++ = table->colours[index][c];
    if (table->alpha_count) *to++ = index < table->alpha_count ? table->alphas[index] : UINT8_MAX;
  }
  array_free(image);
  *image = pixels;
  *table = (palette){0};
  return true;
}

static const char EXIF_NAME[] = "Exif\0";

bool exif_has_name(const unsigned char *exif, size_t size) {
  return size >= sizeof EXIF_NAME && memcmp(exif, EXIF_NAME, sizeof EXIF_NAME) == 0;
}

// Exif is a TIFF file: a byte order, the offset of a directory, and there 12 bytes an entry.
// What lies outside the block reads as 0.
static size_t exif_number(const unsigned char *exif, size_t size, size_t at, size_t length) {
  if (at + length > size) return 0;
  size_t value = 0;
  for (size_t i = 0; i < length; i++) {
    value = value << 8 | exif[at + (exif[0] == 'M' ? i : length - 1 - i)];
  }
  return value;
}

static size_t find_orientation(const unsigned char *exif, size_t size) {
  enum { ORIENTATION_TAG = 0x112, TYPE_LONG = 4 };
  const size_t directory = exif_number(exif, size, 4, 4);
  const size_t entries = exif_number(exif, size, directory, 2);
  for (size_t i = 0; i < entries; i++) {
    const size_t entry = directory + 2 + 12 * i;
    if (exif_number(exif, size, entry, 2) != ORIENTATION_TAG) continue;
    const bool is_long = exif_number(exif, size, entry + 2, 2) == TYPE_LONG;
    return exif_number(exif, size, entry + 8, is_long ? 4 : 2);
  }
  return 1;
}

bool image_orient(array *image, const unsigned char *exif, size_t size, const char *label) {
  // Whether each orientation reverses the stored rows and columns. From 5 on they also swap.
  static const bool REVERSED[9][2] = {[2] = {false, true}, [3] = {true, true}, [4] = {true, false},
                                      [6] = {true, false}, [7] = {true, true}, [8] = {false, true}};
  const size_t name = exif_has_name(exif, size) ? sizeof EXIF_NAME : 0;
  const size_t orientation = find_orientation(exif + name, size - name);
  if (orientation < 2 || orientation > 8) return true;
  const poolkit_tensor *stored = &image->tensor;
  poolkit_tensor view = *stored;
  int64_t corner = 0;
  for (int from = 0; from < 2; from++) {
    const int to = orientation >= 5 ? 1 - from : from;
    const bool reversed = REVERSED[orientation][from];
    view.shape[to] = stored->shape[from];
    view.strides[to] = reversed ? -stored->strides[from] : stored->strides[from];
    if (reversed) corner += (stored->shape[from] - 1) * stored->strides[from];
  }
  return array_rearrange(image, &view, corner * (int64_t)poolkit_dtype_size(view.dtype), false,
                         label);
}

#if !defined(POOLKIT_HAVE_PNG) || !defined(POOLKIT_HAVE_JPEG)
static bool lacks_library(const char *label, const char *format, const char *library) {
  return FAIL(
      "%s is %s, but this poolkit was built without %s%s; install %s-dev and build it again", label,
      format, library, PNG_LIBRARY || JPEG_LIBRARY ? "" : " and so handles only .npy", library);
}
#endif

#ifndef POOLKIT_HAVE_PNG
const char *const PNG_LIBRARY = NULL;

bool png_is_available(const char *label) { return lacks_library(label, "a PNG image", "libpng"); }

bool decode_png(storage *file, const char *label, array *image, colour_space *colours) {
  (void)file, (void)image, (void)colours;
  return png_is_available(label);
}

bool encode_png(const array *values, const png_format *format, output_file *file) {
  (void)values, (void)format;
  return png_is_available(file->label);
}
#endif

#ifndef POOLKIT_HAVE_JPEG
const char *const JPEG_LIBRARY = NULL;

bool decode_jpeg(storage *file, const char *label, array *image, colour_space *colours) {
  (void)file, (void)image, (void)colours;
  return lacks_library(label, "a JPEG image", "libjpeg");
}
#endif
