#include "files/load.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "files/image.h"
#include "files/npy_header.h"
#include "message.h"
#include "system/system.h"

// A decoder may take the file's bytes over, and leave the storage zeroed.
typedef bool (*decoder)(storage *file, const char *label, array *result, colour_space *);

static bool decode_npy(storage *file, const char *label, array *result, colour_space *colours) {
  (void)colours;
  npy_header header;
  poolkit_error error;
  if (!npy_parse_header(file->data, file->size, &header, &error)) {
    return FAIL("%s %s", label, error.message);
  }
  *result =
      (array){.tensor = header.tensor, .data = file->data + header.data_offset, .storage = *file};
  *file = (storage){0};
  set_row_major(&result->tensor);
  const bool aligned = header.data_offset % poolkit_dtype_size(header.tensor.dtype) == 0;
  if (aligned && !header.swapped && !header.fortran_order) return true;
  // One layout for every file: results are then the same to the bit, and rows are runs of a file.
  poolkit_tensor view = result->tensor;
  if (header.fortran_order) set_column_major(&view);
  return array_rearrange(result, &view, 0, header.swapped, label);
}

enum { SIGNATURE_BYTES = 32 };

static const struct {
  size_t offset;
  const char *signature;
  decoder decode;
  const char *description;  // of a format that is not read
} FORMATS[] = {
    {0, NPY_MAGIC, decode_npy, NULL},
    {0, "\x89PNG", decode_png, NULL},
    {0, "\xff\xd8\xff", decode_jpeg, NULL},
    {0, "PK\x03\x04", NULL, "a .npz or other zip archive (unzip it for the .npy files inside)"},
    {0, "PK\x05\x06", NULL, "an empty .npz or other zip archive"},
    {0, "\x1f\x8b", NULL, "compressed with gzip"},
    {0, "GIF8", NULL, "a GIF image"},
    {0, "II*", NULL, "a TIFF image"},
    {8, "WEBP", NULL, "a WebP image"},
    {4, "ftyp", NULL, "a HEIC or AVIF image, or a video"},
    {0, "\x89HDF", NULL, "an HDF5 file"},
    {0, "version https://git-lfs", NULL, "a Git LFS pointer (try 'git lfs pull')"},
};

static decoder choose_decoder(const unsigned char *start, size_t size, const char *label) {
  const char *description = size == 0 ? "empty" : "in an unknown format";
  for (size_t i = 0; i < sizeof FORMATS / sizeof *FORMATS; i++) {
    const size_t offset = FORMATS[i].offset, length = strlen(FORMATS[i].signature);
    if (size < offset + length || memcmp(start + offset, FORMATS[i].signature, length) != 0) {
      continue;
    }
    if (FORMATS[i].decode) return FORMATS[i].decode;
    description = FORMATS[i].description;
  }
  say("%s is %s; poolkit reads .npy, PNG and JPEG", label, description);
  return NULL;
}

static bool cannot_read(const char *label) {
  return FAIL("cannot read %s: %s", label, strerror(errno));
}

// Reads until the buffer holds `wanted` bytes or the file ends.
static bool fill(int file, storage *buffer, size_t wanted, const char *label) {
  while (buffer->size < wanted) {
    const ssize_t got = read(file, buffer->data + buffer->size, wanted - buffer->size);
    if (got == 0) break;
    if (got < 0 && errno != EINTR) return cannot_read(label);
    if (got > 0) buffer->size += (size_t)got;
  }
  return true;
}

// Moves the full buffer and the rest of the stream to a temporary file, and maps that.
static bool spool(int file, storage *bytes, const char *label) {
  const int copy = open_temporary_file(label);
  if (copy < 0) return false;
  size_t total = 0;
  bool ok = true;
  while (ok && bytes->size > 0) {
    ok = write_all(copy, bytes->data, bytes->size) ||
         FAIL("cannot copy %s to a temporary file (see TMPDIR): %s", label, strerror(errno));
    total += bytes->size;
    bytes->size = 0;
    ok = ok && fill(file, bytes, STORAGE_SMALL, label);
  }
  storage_free(bytes);
  ok = ok && storage_map(bytes, copy, total, label);
  close(copy);
  return ok;
}

static bool read_rest(int file, storage *bytes, const char *label) {
  struct stat status;
  if (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_size >= STORAGE_SMALL &&
      lseek(file, 0, SEEK_CUR) == (off_t)bytes->size) {
    storage_free(bytes);
    return storage_map(bytes, file, (size_t)status.st_size, label);
  }
  return fill(file, bytes, STORAGE_SMALL, label) &&
         (bytes->size < STORAGE_SMALL || spool(file, bytes, label));
}

static bool read_and_decode(int file, storage *bytes, const char *label, array *result,
                            colour_space *colours) {
  if (system_is_terminal(file)) return FAIL("%s is a terminal; name a file, or pipe one in", label);
  if (!storage_in_memory(bytes, STORAGE_SMALL, label)) return false;
  bytes->size = 0;
  // The signature comes first, so that an endless stream of something else is refused at once.
  if (!fill(file, bytes, SIGNATURE_BYTES, label)) return false;
  const decoder decode = choose_decoder(bytes->data, bytes->size, label);
  return decode && read_rest(file, bytes, label) && decode(bytes, label, result, colours);
}

bool load_array(const char *path, bool keeps_indices, array *result, colour_space *colours) {
  *result = (array){0};
  *colours = (colour_space){0};
  const bool is_stdin = strcmp(path, "-") == 0;
  char label[MOST_PATH] = "standard input";
  if (!is_stdin) snprintf(label, sizeof label, "'%s'", path);
  const int file = is_stdin ? STDIN_FILENO : open(path, O_RDONLY);
  if (file < 0) return cannot_read(label);
  storage bytes = {0};
  const bool ok = read_and_decode(file, &bytes, label, result, colours);
  storage_free(&bytes);
  if (!is_stdin) close(file);
  return ok && (keeps_indices || image_apply_palette(result, &colours->palette, label));
}

void colour_space_free(colour_space *colours) {
  storage_free(&colours->chunks);
  storage_free(&colours->profile);
}
