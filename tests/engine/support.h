// What the cmocka tests of the engine share.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "poolkit.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

static inline poolkit_plan *plan_pooling(const poolkit_pooling *pooling,
                                         const poolkit_tensor *input) {
  poolkit_plan *plan = NULL;
  poolkit_error error;
  if (poolkit_plan_create(pooling, input, NULL, &plan, &error)) fail_msg("%s", error.message);
  return plan;
}

static inline poolkit_plan *plan_layer(const char *text, poolkit_tensor input) {
  poolkit_layer *layer = NULL;
  poolkit_pooling pooling;
  poolkit_error error;
  if (poolkit_layer_parse(text, &layer, &error) ||
      poolkit_layer_pooling(layer, &input, &pooling, &error)) {
    fail_msg("%s", error.message);
  }
  poolkit_layer_free(layer);
  return plan_pooling(&pooling, &input);
}

static inline void assert_refused(poolkit_status status, const poolkit_error *error,
                                  const char *cause) {
  assert_int_equal(status, POOLKIT_REFUSED);
  if (!strstr(error->message, cause)) fail_msg("'%s' does not say '%s'", error->message, cause);
}
