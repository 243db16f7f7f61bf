/* Usage: first_run MODEL, for a model with a float input "x" and one output, both [rows, 4]. */

#include "check.h"

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  ortlane_model* model;
  check(ortlane_model_load(argv[1], NULL, &model));

  const float x[] = {1, 2, 3, 4};
  const int64_t shape[] = {1, 4};
  const ortlane_input input = {
      .name = "x", .data = x, .dtype = ORTLANE_FLOAT32, .shape = shape, .rank = 2};
  ortlane_outputs* out;
  check(ortlane_model_run(model, &input, 1, NULL, &out));
  const ortlane_value_info y = out->items[0].info;
  for (size_t i = 0; i < y.size; ++i) printf("%g\n", ((const float*)y.data)[i]);
  ortlane_outputs_free(out);

  char* report;
  check(ortlane_model_report_text(model, &report));
  printf("%s", report);
  ortlane_text_free(report);
  ortlane_model_free(model);
}
