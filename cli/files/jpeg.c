#include <setjmp.h>
#include <stdio.h>

// After stdio.h, which it needs.
#include <jpeglib.h>

// After jpeglib.h, whose configuration decides which codes there are.
#include <jerror.h>

#include "files/image.h"
#include "message.h"

const char *const JPEG_LIBRARY = "libjpeg-turbo";

enum { EXIF_MARKER = JPEG_APP0 + 1, ICC_MARKER = JPEG_APP0 + 2 };
// Encoders write about ten scans. Each costs a pass over the image, however short it is.
enum { MOST_SCANS = 500 };
// With 512 bytes or more in its buffer, libjpeg takes a faster path that ignores bad Huffman codes.
enum { BUFFER_BYTES = 511 };

typedef struct {
  struct jpeg_decompress_struct jpeg;
  struct jpeg_error_mgr errors;
  struct jpeg_progress_mgr progress;
  jmp_buf escape;
  const char *label;
  const storage *file;
  size_t bytes_read;
  boolean (*end_of_file)(j_decompress_ptr);  // libjpeg's own, which warns and supplies a marker
  bool is_past_end;
  bool reports_missing_data;      // so a file that lacks only its end marker can be told apart
  char warning[JMSG_LENGTH_MAX];  // the first
} decoder;

static void give_up(j_common_ptr jpeg, const char *reason) {
  decoder *state = jpeg->client_data;
  say("%s is a damaged or unsupported JPEG image: %s", state->label, reason);
  longjmp(state->escape, 1);
}

static void on_error(j_common_ptr jpeg) {
  const decoder *state = jpeg->client_data;
  char reason[JMSG_LENGTH_MAX];
  jpeg->err->format_message(jpeg, reason);
  give_up(jpeg, state->is_past_end ? "it is truncated" : reason);
}

static bool means_wrong_pixels(const decoder *state, int code) {
  switch (code) {
    case JWRN_JPEG_EOF: return !state->reports_missing_data;
#ifdef D_ARITH_CODING_SUPPORTED
    case JWRN_ARITH_BAD_CODE:
#endif
    case JWRN_BOGUS_PROGRESSION:
    case JWRN_HIT_MARKER:
    case JWRN_HUFF_BAD_CODE:
    case JWRN_MUST_RESYNC: return true;
    default: return false;  // stray bytes, for one, may be either damage or a camera's padding
  }
}

// libjpeg only warns of lost data, and paints grey instead.
static void on_message(j_common_ptr jpeg, int level) {
  decoder *state = jpeg->client_data;
  if (level >= 0) return;  // a trace
  if (means_wrong_pixels(state, jpeg->err->msg_code)) on_error(jpeg);
  if (!state->warning[0]) jpeg->err->format_message(jpeg, state->warning);
}

static boolean fill_buffer(j_decompress_ptr jpeg) {
  decoder *state = jpeg->client_data;
  const size_t left = state->file->size - state->bytes_read;
  state->is_past_end = left == 0;
  if (state->is_past_end) return state->end_of_file(jpeg);
  jpeg->src->next_input_byte = state->file->data + state->bytes_read;
  jpeg->src->bytes_in_buffer = left < BUFFER_BYTES ? left : BUFFER_BYTES;
  state->bytes_read += jpeg->src->bytes_in_buffer;
  return TRUE;
}

static void set_source(decoder *state) {
  j_decompress_ptr jpeg = &state->jpeg;
  jpeg_mem_src(jpeg, state->file->data, state->file->size);
  state->end_of_file = jpeg->src->fill_input_buffer;
  jpeg->src->fill_input_buffer = fill_buffer;
  jpeg->src->bytes_in_buffer = 0;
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
  for (jpeg_saved_marker_ptr marker = state->jpeg.marker_list; marker; marker = marker->next) {
    if (marker->marker != EXIF_MARKER || !exif_has_name(marker->data, marker->data_length))
      continue;
    return image_orient(image, marker->data, marker->data_length, state->label);
  }
  return true;
}

static void read_profile(j_decompress_ptr jpeg, storage *profile) {
  if (jpeg->out_color_space == JCS_CMYK) return;  // it describes inks, and the result is RGB
  unsigned size;
  JOCTET *data;
  if (jpeg_read_icc_profile(jpeg, &data, &size))
    *profile = (storage){.data = data, .size = size, .block = data};
}

static bool read_image(decoder *state, array *image, colour_space *colours) {
  if (setjmp(state->escape)) return false;
  j_decompress_ptr jpeg = &state->jpeg;
  jpeg_create_decompress(jpeg);
  jpeg->progress = &state->progress;
  set_source(state);
  jpeg_save_markers(jpeg, EXIF_MARKER, 0xffff);
  jpeg_save_markers(jpeg, ICC_MARKER, 0xffff);
  jpeg_read_header(jpeg, TRUE);
  state->reports_missing_data = !jpeg->arith_code && !jpeg_has_multiple_scans(jpeg);
  if (jpeg->out_color_space == JCS_UNKNOWN) give_up((j_common_ptr)jpeg, "unknown colour space");
  if (!image_allocate(image, POOLKIT_UINT8, jpeg->image_height, jpeg->image_width,
                      jpeg->out_color_space == JCS_GRAYSCALE ? 1 : 3, state->label)) {
    return false;
  }
  jpeg_start_decompress(jpeg);
  read_rows(jpeg, image);
  read_profile(jpeg, &colours->profile);
  if (!orient(state, image)) return false;
  // This frees the markers, so it comes last. It finds the data that a damaged scan left unread.
  jpeg_finish_decompress(jpeg);
  return true;
}

bool decode_jpeg(storage *file, const char *label, array *image, colour_space *colours) {
  decoder state = {.label = label, .file = file, .progress = {.progress_monitor = on_progress}};
  state.jpeg.err = jpeg_std_error(&state.errors);
  state.jpeg.client_data = &state;
  state.errors.error_exit = on_error;
  state.errors.emit_message = on_message;
  const bool ok = read_image(&state, image, colours);
  if (ok && state.warning[0]) {
    say("warning: %s may be damaged; libjpeg says: %s", label, state.warning);
  }
  jpeg_destroy_decompress(&state.jpeg);
  return ok;
}
