// What porting knows about a real framework: the poolings it can spell, and where it fails.
// Every spelling is parsed and compared before use, so a wrong one is only a wasted attempt.
#pragma once

#include "dialects/rules.h"
#include "porting/view.h"
#include "porting/writer.h"

enum { PK_MOST_DEFECTS = 12, PK_LONGEST_CALL = 1024 };

typedef enum {
  PK_REFUSAL,         // the framework refuses what the dialect accepts
  PK_WRONG_OUTPUT,    // for finite input
  PK_BACKEND_OUTPUT,  // wrong only on a backend other than the one that the dialect follows
  PK_WRONG_GRADIENT,
  PK_BACKEND_RULE,  // such a backend's own rule for NaN or ties, which no spelling avoids
  PK_NOTE
} pk_defect_kind;

typedef struct {
  struct {
    pk_defect_kind kind;
    const char *text;
  } items[PK_MOST_DEFECTS];
  int count;
} pk_defects;

enum {
  PK_EVEN_PADS = 1 << 0,    // the same on both sides
  PK_UNEVEN_PADS = 1 << 1,  // with neither of these two, there is no stated padding
  PK_CROPS = 1 << 2,
  PK_DILATES = 1 << 3,
  PK_ONE_PAD = 1 << 4,  // for all axes
  PK_SQUARE = 1 << 5,   // one window and stride for all axes
  PK_UNIT_STRIDE = 1 << 6,
  PK_CLAMPS = 1 << 7,
  PK_PADS_ZEROS = 1 << 8,
  PK_TIMES_WINDOW = 1 << 9,
  PK_SIGNED_POWERS = 1 << 10,
  PK_MEAN_POWERS = 1 << 11,
};

#define PK_SIZING(name) (1U << POOLKIT_SIZE_##name)

// A family of layers that differ only in their sizes and sizing rule.
typedef struct {
  const char *name;
  const char *choice;  // the arguments that select this family, if any
  poolkit_reduction reduction;
  poolkit_divisor divisor;
  unsigned sizings, traits;
  int only_axes;  // 0 if it takes as many as its framework
} pk_family;

typedef struct pk_language pk_language;

typedef struct pk_framework {
  const pk_dialect *dialect;
  const char *const *aliases;   // other names that people give it
  const char *prefix;           // before a layer's name in the framework's own code
  const char *min_prefix;       // if the min is kept elsewhere
  bool takes_array;             // there, a layer is a function whose first argument is the array
  const pk_language *language;  // how its functions are written; optional
  const struct pk_framework *converted_from;  // whose function serves instead; optional
  int fewest_axes, most_axes;
  bool channels_last;
  bool keeps_infinity;  // a window of only -inf gives -inf
  const pk_family *families;
  int family_count;

  // Optional: whether one axis alone is acceptable. It only saves attempts.
  bool (*fits)(const poolkit_axis *given, const pk_axis *settled);

  // Writes the call, without the dialect's name. All axes have the same sizing.
  void (*spell)(pk_text *call, const pk_family *family, const poolkit_pooling *pooling);

  void (*find_defects)(const pk_view *view, pk_defects *defects);  // optional
} pk_framework;

#define PK_DECLARE_FRAMEWORK(name) extern const pk_framework pk_##name##_framework;
PK_EACH_DIALECT(PK_DECLARE_FRAMEWORK)

// One for each dialect, in the same order, then NULL. The neutral one alone has no families.
extern const pk_framework *const pk_frameworks[];

pk_defects pk_defects_of(const pk_view *view);

// The first defect that spoils a forward pass, or NULL.
const char *pk_blocking_defect(const pk_defects *defects);

// How much a translation should avoid these defects. 0 if it need not.
int pk_defect_weight(const pk_defects *defects);

// ---- For the frameworks' own files ----

void pk_add_defect(pk_defects *defects, bool applies, pk_defect_kind kind, const char *text);

// For the frameworks whose scan starts from the lowest finite float.
void pk_add_finite_start_defect(pk_defects *defects, const pk_view *view);

// For the kernels that Keras and tf.nn share.
void pk_add_tensorflow_defects(pk_defects *defects, const pk_view *view);

// What 'same' padding would total if it could be negative. 0 under another sizing.
int64_t pk_same_total(const poolkit_axis *given, const pk_axis *settled);

typedef enum { PK_WINDOWS, PK_STRIDES, PK_DILATIONS, PK_BEFORES, PK_AFTERS, PK_OUTPUTS } pk_field;

bool pk_field_is(const poolkit_pooling *pooling, pk_field field, int64_t value);  // on every axis
pk_phrase pk_field_items(const poolkit_pooling *pooling, pk_field field);         // "3, 2"

bool pk_has_pads(const poolkit_pooling *pooling);
bool pk_has_uneven_pads(const poolkit_pooling *pooling);
pk_phrase pk_pad_items(const poolkit_pooling *pooling, const char *open,
                       const char *close);  // "[0, 1], [1, 1]"

// PyTorch's and Paddle's modules, before and after their padding. `letter` ends the name. The
// first returns false if it has written the whole call.
bool pk_spell_module(pk_text *call, const pk_family *family, const poolkit_pooling *pooling,
                     char letter);
void pk_finish_module(pk_text *call, const pk_family *family, const poolkit_pooling *pooling);

// One number if the axes agree, and otherwise a list in these two brackets.
pk_phrase pk_field_text(const poolkit_pooling *pooling, pk_field field, const char *brackets);
