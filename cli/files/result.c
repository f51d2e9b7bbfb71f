#include "files/result.h"

#include <string.h>
#include <strings.h>

#include "files/npy_header.h"
#include "message.h"

enum { MOST_RESULTS = 2 };

bool choose_format(const char *path, file_format fallback, file_format *format) {
  static const char *const OTHERS[] = {
      ".jpg", ".jpeg", ".jpe", ".jfif", ".gif", ".bmp", ".tif", ".tiff", ".webp", ".avif", ".heic",
      ".jxl", ".ppm",  ".pgm", ".exr",  ".svg", ".pdf", ".npz", ".zip",  ".gz",   ".csv",  ".tsv",
      ".txt", ".json", ".h5",  ".hdf5", ".nc",  ".mat", ".pt",  ".pkl",  NULL};
  const char *extension = strrchr(path, '.');
  *format = fallback;
  if (!extension) return true;
  if (strcasecmp(extension, ".npy") == 0) *format = FORMAT_NPY;
  if (strcasecmp(extension, ".png") == 0) *format = FORMAT_PNG;
  for (int i = 0; OTHERS[i]; i++) {
    if (strcasecmp(extension, OTHERS[i]) != 0) continue;
    return FAIL("cannot write '%s': poolkit writes .npy and .png, not %s", path, extension);
  }
  return true;
}

static bool is_mapped_file(const result *output) {
  return output->format == FORMAT_NPY && output->file.staged &&
         tensor_bytes(&output->array.tensor) > STORAGE_SMALL;
}

bool result_open_npy(result *output, const char *path, const poolkit_tensor *tensor) {
  if (!choose_format(path, FORMAT_NPY, &output->format)) return false;
  if (output->format != FORMAT_NPY) {
    return FAIL("cannot write '%s': an image cannot hold these values; name a .npy file", path);
  }
  if (!output_open(&output->file, path)) return false;
  array *values = &output->array;
  values->tensor = *tensor;
  if (!is_mapped_file(output)) return array_allocate(values, tensor, false, output->file.label);
  unsigned char header[NPY_MOST_WRITTEN];
  const size_t length = npy_format_header(tensor, header);
  if (!storage_map_new(&values->storage, output->file.descriptor, length + tensor_bytes(tensor),
                       output->file.label)) {
    return false;
  }
  storage_write(&values->storage, values->storage.data, header, length);
  values->data = values->storage.data + length;
  return true;
}

bool result_open_png(result *output, const char *path, bool from_image, const png_format *png) {
  output->format = FORMAT_PNG;
  output->png = *png;
  const poolkit_tensor *picture = &png->view;
  const char *label = output->file.label;
  return output_open(&output->file, path) && png_is_available(label) &&
         image_check_size(picture->shape[0], picture->shape[1], label) &&
         array_allocate(&output->array, picture, from_image, label);
}

static bool write_result(result *output) {
  const array *values = &output->array;
  if (output->format == FORMAT_PNG) {
    return encode_png(values, &output->png, &output->file);
  }
  if (is_mapped_file(output)) return true;
  unsigned char piece[1 << 16];
  bool ok = output_write(&output->file, piece, npy_format_header(&values->tensor, piece));
  const size_t total = tensor_bytes(&values->tensor);
  for (size_t at = 0; ok && at < total; at += sizeof piece) {
    const size_t size = total - at < sizeof piece ? total - at : sizeof piece;
    storage_read(&values->storage, piece, (const unsigned char *)values->data + at, size);
    ok = output_write(&output->file, piece, size);
  }
  return ok;
}

bool results_save(result results[], int count) {
  output_file *files[MOST_RESULTS];
  for (int i = 0; i < count; i++) {
    if (!write_result(&results[i])) return false;
    files[i] = &results[i].file;
  }
  return output_commit(files, count);
}

void result_close(result *output) {
  array_free(&output->array);
  output_close(&output->file);
}
