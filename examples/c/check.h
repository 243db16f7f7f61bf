/* How these examples handle errors. A program that carries on frees them: `ortlane_error_free`. */

#ifndef CHECK_H
#define CHECK_H

#include <ortlane/ortlane.h>
#include <stdio.h>
#include <stdlib.h>

static inline void expect(bool condition, const char* otherwise) {
  if (condition) return;
  fprintf(stderr, "%s\n", otherwise);
  exit(1); /* NOLINT(concurrency-mt-unsafe) */
}

static inline void check(ortlane_error* error) { expect(!error, ortlane_error_message(error)); }

#endif
