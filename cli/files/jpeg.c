#include <setjmp.h>
#include <stdio.h>
#include <string.h>

// After stdio.h, which it needs.
#include <jerror.h>
#include <jpeglib.h>

#include "files/image.h"
#include "message.h"

#ifdef LIBJPEG_TURBO_VERSION
const char *const JPEG_LIBRARY = "libjpeg-turbo";
#else
const char *const JPEG_LIBRARY = "libjpeg";
#endif

// Encoders write about ten scans. Each costs a pass over the image, however short it is.
enum { MOST_SCANS = 500, EXIF_MARKER = JPEG_APP0 + 1 };

typedef struct {
  struct jpeg_decompress_struct jpeg;
  struct jpeg_error_mgr errors;
  struct jpeg_progress_mgr progress;
  jmp_buf escape;
  const char *label;
} decoder;

static void give_up(j_common_ptr jpeg, const char *reason) {
  decoder *state = jpeg->client_data;
  say("%s is a damaged or unsupported JPEG image: %s", state->label, reason);
  longjmp(state->escape, 1);
}

static void on_error(j_common_ptr jpeg) {
  char reason[JMSG_LENGTH_MAX];
  jpeg->err->format_message(jpeg, reason);
  give_up(jpeg, jpeg->err->msg_code == JWRN_JPEG_EOF ? "it is truncated" : reason);
}

// libjpeg only warns of lost data, and paints grey instead. Other warnings are harmless.
static void on_message(j_common_ptr jpeg, int level) {
  const int code = jpeg->err->msg_code;
  if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER ||
                    code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC)) {
    on_error(jpeg);
  }
}

static void on_progress(j_common_ptr jpeg) {
  const decoder *state = jpeg->client_data;
  if (state->jpeg.input_scan_number > MOST_SCANS) give_up(jpeg, "it has more than 500 scans");
}

// Adobe's programs, and nearly all others after them, store each ink inverted.
static void cmyk_to_rgb(const unsigned char *from, unsigned char *to, size_t width, bool inverted) {
  const int flip = inverted ? 0 : 0xff;
  for (size_t i = 0; i < width; i++, from += 4, to += 3) {
    for (int c = 0; c < 3; c++) {
      to[c] = (unsigned char)(((from[c] ^ flip) * (from[3] ^ flip) + 127) / 255);
    }
  }
}

static void read_rows(j_decompress_ptr jpeg, array *image) {
  const bool cmyk = jpeg->out_color_space == JCS_CMYK;
  JSAMPARRAY inks =
      jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, jpeg->output_width * 4, 1);
  while (jpeg->output_scanline < jpeg->output_height) {
    JSAMPROW row = (JSAMPROW)image->data + jpeg->output_scanline * image->tensor.strides[0];
    jpeg_read_scanlines(jpeg, cmyk ? inks : &row, 1);
    if (cmyk) cmyk_to_rgb(inks[0], row, jpeg->output_width, jpeg->saw_Adobe_marker);
  }
}

static bool orient(const decoder *state, array *image) {
  static const char NAME[] = "Exif\0";
  for (jpeg_saved_marker_ptr marker = state->jpeg.marker_list; marker; marker = marker->next) {
    if (marker->data_length < sizeof NAME || memcmp(marker->data, NAME, sizeof NAME) != 0) continue;
    return image_orient(image, marker->data + sizeof NAME, marker->data_length - sizeof NAME,
                        state->label);
  }
  return true;
}

static bool read_image(decoder *state, const storage *file, array *image) {
  if (setjmp(state->escape)) return false;
  j_decompress_ptr jpeg = &state->jpeg;
  jpeg_create_decompress(jpeg);
  jpeg->progress = &state->progress;
  jpeg_mem_src(jpeg, file->data, file->size);
  jpeg_save_markers(jpeg, EXIF_MARKER, 0xffff);
  jpeg_read_header(jpeg, TRUE);
  if (jpeg->out_color_space == JCS_UNKNOWN) give_up((j_common_ptr)jpeg, "unknown colour space");
  if (!image_allocate(image, POOLKIT_UINT8, jpeg->image_height, jpeg->image_width,
                      jpeg->out_color_space == JCS_GRAYSCALE ? 1 : 3, state->label)) {
    return false;
  }
  jpeg_start_decompress(jpeg);
  read_rows(jpeg, image);
  return orient(state, image);
}

bool decode_jpeg(storage *file, const char *label, array *image) {
  decoder state = {.label = label, .progress = {.progress_monitor = on_progress}};
  state.jpeg.err = jpeg_std_error(&state.errors);
  state.jpeg.client_data = &state;
  state.errors.error_exit = on_error;
  state.errors.emit_message = on_message;
  const bool ok = read_image(&state, file, image);
  jpeg_destroy_decompress(&state.jpeg);
  return ok;
}
