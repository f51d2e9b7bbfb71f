// Reads a PNG's pixels, orientation and colour space, and judges what libpng finds wrong.
#include <png.h>
#include <stdio.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

#include "files/image.h"
#include "message.h"

// A chunk is a length, a name, a body and a checksum.
enum { NAME_AT = 4, NAME_BYTES = 4, BODY_AT = 8, FRAME_BYTES = 12 };

// The chunks that are used as stored. Those before COLOUR_CHUNKS go into a PNG result.
enum { ICCP, SRGB, GAMA, CHRM, CICP, MDCV, COLOUR_CHUNKS };
enum { EXIF = COLOUR_CHUNKS, ANIMATION, LATER_FRAME, PIXELS, KINDS };
static const struct {
  char name[NAME_BYTES + 1];
  png_uint_32 flag;  // for png_get_valid, if libpng is to check the chunk's content
} CHUNKS[KINDS] = {
    [ICCP] = {"iCCP", PNG_INFO_iCCP},
    [SRGB] = {"sRGB", PNG_INFO_sRGB},
    [GAMA] = {"gAMA", PNG_INFO_gAMA},
    [CHRM] = {"cHRM", PNG_INFO_cHRM},
    [CICP] = {"cICP", 0},
    [MDCV] = {"mDCV", 0},
    [EXIF] = {"eXIf", 0},
    [ANIMATION] = {"acTL", 0},
    [LATER_FRAME] = {"fdAT", 0},
    [PIXELS] = {"IDAT", 0},
};

typedef struct {
  const char *label;
  const unsigned char *at;
  size_t left;
  int kind;                           // of the chunk being read, or KINDS
  const unsigned char *first[KINDS];  // chunk of each kind
  const unsigned char *last_pixels;   // the latest IDAT chunk
  bool drew_warning[KINDS];
  char warning[256];  // the first
} decoder;

static void on_error(png_structp png, const char *message) {
  const decoder *state = png_get_error_ptr(png);
  say("%s is a damaged PNG image: %s", state->label, message);
  png_longjmp(png, 1);
}

// libpng has no codes for its warnings, only texts.
static bool means_wrong_pixels(int kind, const char *message) {
  if (strstr(message, "tRNS")) return !strstr(message, "with alpha channel");  // then it is unused
  const bool is_surplus = strstr(message, "Too much") || strstr(message, "Too many") ||
                          strstr(message, "Extra compressed");
  return kind == EXIF || (kind == PIXELS && !is_surplus);
}

static void on_warning(png_structp png, const char *message) {
  decoder *state = png_get_error_ptr(png);
  if (means_wrong_pixels(state->kind, message)) png_error(png, message);
  if (state->kind < KINDS) state->drew_warning[state->kind] = true;
  if (!state->warning[0]) snprintf(state->warning, sizeof state->warning, "%s", message);
}

static void note_chunk(decoder *state) {
  int kind = 0;
  while (kind < KINDS && memcmp(state->at + NAME_AT, CHUNKS[kind].name, NAME_BYTES) != 0) kind++;
  state->kind = kind;
  if (kind == PIXELS) state->last_pixels = state->at;
  const bool is_too_late = state->first[PIXELS] && (kind < COLOUR_CHUNKS || kind == ANIMATION);
  if (kind < KINDS && !state->first[kind] && !is_too_late) state->first[kind] = state->at;
}

static void read_bytes(png_structp png, unsigned char *to, size_t size) {
  decoder *state = png_get_io_ptr(png);
  if (size > state->left) png_error(png, "it is truncated");
  if (png_get_io_state(png) & PNG_IO_CHUNK_HDR) note_chunk(state);
  memcpy(to, state->at, size);
  state->at += size;
  state->left -= size;
}

static void configure(png_structp png, size_t file_size) {
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // ours has the better message
  png_set_chunk_malloc_max(png, png_get_chunk_malloc_max(png) + file_size);  // XMP can be huge
  png_set_option(png, PNG_SKIP_sRGB_CHECK_PROFILE, PNG_OPTION_ON);  // it faults a common profile
  png_set_check_for_invalid_index(png, 0);  // it misses some, so read_palette checks them
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);  // unpacks no text
  for (int kind = 0; kind < COLOUR_CHUNKS; kind++) {
    if (!CHUNKS[kind].flag) continue;
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT,
                                (png_const_bytep)CHUNKS[kind].name, 1);
  }
}

static bool is_pixels(const unsigned char *chunk) {
  return memcmp(chunk + NAME_AT, CHUNKS[PIXELS].name, NAME_BYTES) == 0;
}

// Whether the data in the chunks from this one on inflates to its end, with the right checksum.
static bool is_whole_stream(const unsigned char *chunk) {
  z_stream stream = {0};
  int status = inflateInit(&stream);
  for (; status == Z_OK && is_pixels(chunk); chunk += png_get_uint_32(chunk) + FRAME_BYTES) {
    stream.next_in = chunk + BODY_AT;
    stream.avail_in = png_get_uint_32(chunk);
    while (status == Z_OK && stream.avail_in > 0) {
      unsigned char unwanted[1 << 14];
      stream.next_out = unwanted;
      stream.avail_out = sizeof unwanted;
      status = inflate(&stream, Z_NO_FLUSH);
    }
  }
  inflateEnd(&stream);
  return status == Z_STREAM_END;
}

static bool read_rows(png_structp png, png_infop info, const decoder *state, array *image) {
  const char *label = state->label;
  const int64_t height = png_get_image_height(png, info), width = png_get_image_width(png, info);
  if (!image_check_size(height, width, label)) return false;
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
  // After the last row, libpng looks for the checksum in one more chunk at most.
  const unsigned char *last_read = state->last_pixels;
  png_read_end(png, info);
  if (state->last_pixels != last_read && !is_whole_stream(state->first[PIXELS]))
    png_error(png, "IDAT: incorrect data check");
  return true;
}

// libpng's own expansion paints an index past the palette black, and says nothing.
static void read_palette(png_structp png, png_infop info, const array *indices, palette *table) {
  png_colorp colours = NULL;
  png_bytep alphas = NULL;
  png_get_PLTE(png, info, &colours, &table->colour_count);
  png_get_tRNS(png, info, &alphas, &table->alpha_count, NULL);
  if (image_greatest_index(indices) >= table->colour_count)
    png_error(png, "a pixel's index is past the end of the palette");
  memcpy(table->colours, colours, (size_t)table->colour_count * sizeof *colours);
  if (alphas) memcpy(table->alphas, alphas, (size_t)table->alpha_count);
}

static bool read_pixels(png_structp png, png_infop info, decoder *state, array *image,
                        palette *table) {
  if (setjmp(png_jmpbuf(png))) return false;
  configure(png, state->left);
  png_read_info(png, info);
  if (png_get_color_type(png, info) != PNG_COLOR_TYPE_PALETTE) {
    png_set_expand(png);  // a transparent colour to alpha, and few bits to 8
    return read_rows(png, info, state, image);
  }
  png_set_packing(png);
  if (!read_rows(png, info, state, image)) return false;
  read_palette(png, info, image, table);
  return true;
}

static bool check_still(const decoder *state) {
  const unsigned char *control = state->first[ANIMATION];
  const bool is_animated =
      control && (state->first[LATER_FRAME] || png_get_uint_32(control + BODY_AT) > 1);
  return !is_animated ||
         FAIL(
             "%s is an animated PNG, and poolkit pools one picture; save its frames as PNG files, "
             "or as one .npy",
             state->label);
}

static bool orient(const decoder *state, array *image) {
  const unsigned char *exif = state->first[EXIF];
  return !exif || image_orient(image, exif + BODY_AT, png_get_uint_32(exif), state->label);
}

// The chunks are copied as stored, so that a viewer shows the result as it shows the input.
static bool copy_colour_chunks(png_structp png, png_infop info, const decoder *state,
                               storage *copy) {
  size_t sizes[COLOUR_CHUNKS] = {0}, total = 0;
  for (int kind = 0; kind < COLOUR_CHUNKS; kind++) {
    const bool rejected = state->drew_warning[kind] && !png_get_valid(png, info, CHUNKS[kind].flag);
    if (!state->first[kind] || rejected) continue;
    sizes[kind] = png_get_uint_32(state->first[kind]) + (size_t)FRAME_BYTES;
    total += sizes[kind];
  }
  if (!storage_in_memory(copy, total, state->label)) return false;
  unsigned char *to = copy->data;
  for (int kind = 0; kind < COLOUR_CHUNKS; to += sizes[kind++]) {
    if (sizes[kind] > 0) memcpy(to, state->first[kind], sizes[kind]);
  }
  return true;
}

bool decode_png(storage *file, const char *label, array *image, colour_space *colours) {
  decoder state = {.label = label, .at = file->data, .left = file->size, .kind = KINDS};
  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &state, on_error, on_warning);
  png_infop info = png_create_info_struct(png);
  png_set_read_fn(png, &state, read_bytes);
  const bool ok = (info || FAIL("cannot start libpng")) &&
                  read_pixels(png, info, &state, image, &colours->palette) && check_still(&state) &&
                  orient(&state, image) && copy_colour_chunks(png, info, &state, &colours->chunks);
  if (ok && state.warning[0]) {
    say("warning: %s may be damaged; libpng says: %s", label, state.warning);
  }
  png_destroy_read_struct(&png, &info, NULL);
  return ok;
}
