// What the tests of layers share.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

// cmocka needs those first.
#include <cmocka.h>

#include "poolkit.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define TEST(name) static void name(void **state __attribute__((unused)))

// These fail the test if the library refuses. An input is written "1x3x8x8" or "1x3x8x8 int8".
poolkit_layer *parsed(const char *text);
poolkit_tensor tensor_of(const char *input);
poolkit_pooling pooling_of(const char *text, const char *input);

void assert_same_layer(const char *a, const char *b);
void assert_all_mean(const char *meaning, const char *const *spellings);
#define ASSERT_ALL_MEAN(meaning, ...) \
  assert_all_mean(meaning, (const char *const[]){__VA_ARGS__, NULL})
void assert_different_layers(const char *a, const char *b);
void assert_output(const char *text, const char *input, const char *output);

// The message must be one line that contains `cause`.
void assert_text_refused(const char *text, const char *cause);
void assert_input_refused(const char *text, const char *input, const char *cause);
