/* Two models in a row. What the first makes stays on the device for the second.
 * Usage: chain encoder.onnx head.onnx, whose answer is 16 times the sum of x's squares. */

#include <inttypes.h>

#include "check.h"

enum { CALLS = 10 };

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  ortlane_model* encoder;
  ortlane_model* head;
  ortlane_model* both;
  check(ortlane_model_load(argv[1], NULL, &encoder));
  check(ortlane_model_load(argv[2], NULL, &head));
  check(ortlane_pipeline_new((const ortlane_model*[]){encoder, head}, 2, NULL, &both));
  ortlane_model_free(encoder);
  ortlane_model_free(head);

  for (int call = 0; call < CALLS; ++call) {
    const float x[] = {(float)call, 1, 2, 3};
    const ortlane_input input = {
        .name = "x", .data = x, .dtype = ORTLANE_FLOAT32, .shape = (int64_t[]){1, 4}, .rank = 2};
    ortlane_outputs* out;
    check(ortlane_model_run(both, &input, 1, NULL, &out));
    expect(*(const float*)out->items[0].info.data == 16 * (x[0] * x[0] + 14),
           "An answer is wrong.");
    ortlane_outputs_free(out);
  }

  ortlane_location device;
  uint64_t downloaded;
  check(ortlane_model_device(both, &device));
  check(ortlane_model_stat(both, "bytes_downloaded", &downloaded));
  printf("%d calls downloaded %" PRIu64 " bytes\n", CALLS, downloaded);
  const uint64_t final_outputs = device.kind == ORTLANE_CUDA ? CALLS * sizeof(float) : 0;
  expect(downloaded == final_outputs, "Only the final outputs should have been downloaded.");
  ortlane_model_free(both);
}
