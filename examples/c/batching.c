/* Threads that each send one row at a time. The model merges their calls into batches.
 * Usage: batching batchable.onnx, whose answer is x0 + x1, x2 - x3. */

#include <inttypes.h>
#include <pthread.h>

#include "check.h"

enum { THREADS = 8, CALLS_EACH = 50, CALLS = THREADS * CALLS_EACH };

typedef struct {
  pthread_t thread;
  const ortlane_model* model;
  float id;
} Caller;

static void* call_repeatedly(void* argument) {
  const Caller* caller = argument;
  for (int call = 0; call < CALLS_EACH; ++call) {
    const float x[] = {caller->id, 1, (float)call, 2};
    const ortlane_input input = {
        .name = "x", .data = x, .dtype = ORTLANE_FLOAT32, .shape = (int64_t[]){1, 4}, .rank = 2};
    ortlane_outputs* out;
    check(ortlane_model_run(caller->model, &input, 1, NULL, &out));
    const float* y = out->items[0].info.data;
    expect(y[0] == x[0] + x[1] && y[1] == x[2] - x[3], "An answer is wrong.");
    ortlane_outputs_free(out);
  }
  return NULL;
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  ortlane_options* options;
  ortlane_model* model;
  check(ortlane_options_new(&options));
  check(ortlane_options_set(options, "max_batch", "8"));
  check(ortlane_options_set(options, "max_delay", "2ms"));
  check(ortlane_model_load(argv[1], options, &model));
  ortlane_options_free(options);

  Caller callers[THREADS];
  for (int i = 0; i < THREADS; ++i) {
    callers[i] = (Caller){.model = model, .id = (float)i};
    expect(!pthread_create(&callers[i].thread, NULL, call_repeatedly, &callers[i]), "No thread.");
  }
  for (int i = 0; i < THREADS; ++i) pthread_join(callers[i].thread, NULL);

  uint64_t batches;
  check(ortlane_model_stat(model, "batches", &batches));
  printf("%d calls ran as %" PRIu64 " batches\n", CALLS, batches);
  expect(batches < CALLS, "No calls were merged.");
  ortlane_model_free(model);
}
