/* One input buffer and one output buffer for every call. On a GPU both are pinned.
 * Usage: reused_buffers affine.onnx, whose answer is 2x + 1. */

#include "check.h"

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  ortlane_model* model;
  check(ortlane_model_load(argv[1], NULL, &model));

  const int64_t shape[] = {8, 4};
  ortlane_slot* slot;
  const ortlane_outputs* inputs;
  check(ortlane_model_slot(model, &(ortlane_named_shape){"x", shape, 2}, 1, &slot));
  check(ortlane_slot_inputs(slot, &inputs));
  float* x = inputs->items[0].info.data;

  ortlane_value* buffer;
  ortlane_value_info info;
  check(ortlane_model_buffer(model, ORTLANE_FLOAT32, shape, 2, &buffer));
  check(ortlane_value_describe(buffer, &info));
  const float* y = info.data;

  const ortlane_destination into = {"y", buffer};
  const ortlane_run_options options = {.size = sizeof options, .into = &into, .into_count = 1};
  for (size_t call = 0; call < 100; ++call) {
    for (size_t i = 0; i < info.size; ++i) x[i] = (float)(call + i);
    check(ortlane_slot_run(slot, ORTLANE_ALL_ROWS, &options, NULL));
    for (size_t i = 0; i < info.size; ++i) expect(y[i] == 2 * x[i] + 1, "An answer is wrong.");
  }
  printf("100 calls through the same two buffers; the last y[0] is %g\n", y[0]);

  ortlane_value_free(buffer);
  ortlane_slot_free(slot);
  ortlane_model_free(model);
}
