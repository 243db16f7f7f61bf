// Pipelines and sequences through the C API, on the models that every language shares.

#include <array>

#include "support/c_handles.h"

namespace ortlane::testing {
namespace {

std::string shared_model(const std::string& name) {
  return to_utf8(built_file("vectors/" + name + ".onnx"));
}

TEST_P(Contract, ACPipelineOutlivesItsModelsAndDownloadsOnlyItsLastOutput) {
  const Subject encoder = open(shared_model("encoder"));
  const Subject head = open(shared_model("head"));
  const auto both = [&] {
    const std::array handles{handle_on(encoder.model), handle_on(head.model)};
    const std::array<const ortlane_model*, 2> models{handles[0].get(), handles[1].get()};
    return make<ortlane_model>(ortlane_pipeline_new, models.data(), 2U, nullptr);
  }();
  encoder.model.close();
  head.model.close();

  for (int call = 0; call < 10; ++call) {
    const Tensor x = floats({1, 4});
    const Tensor hidden = encoder.plain({{"x", x}})["hidden"];
    const auto out = c_run(both, view_of("x", x));
    EXPECT_TRUE(same(seen(out->items[0].info), head.plain({{"hidden", hidden}})["y"]));
  }
  EXPECT_EQ(c_stat(both, "bytes_downloaded"), on_gpu() ? 10 * sizeof(float) : 0);
  const ortlane_port* port = nullptr;
  ASSERT_EQ(answer<std::size_t>(ortlane_model_ports, both.get(), ORTLANE_INTERMEDIATES, &port), 1U);
  EXPECT_STREQ(port->name, "hidden");
}

TEST_P(Contract, CSequencesStepForkResetAndClose) {
  const Subject subject = open(shared_model("accumulator"), {.state = {{"total", "next_total"}}});
  const auto model = handle_on(subject.model);
  const Tensor start = floats({1, 4});
  const auto start_input = view_of("total", start);
  const auto sequence =
      make<ortlane_sequence>(ortlane_model_sequence, model.get(), &start_input, 1U);
  const auto state_of = [](const Owned<ortlane_sequence>& each) {
    const auto state = make<ortlane_outputs>(ortlane_sequence_state, each.get());
    const auto* total = answer<const ortlane_output*>(ortlane_outputs_find, state.get(), "total");
    return Tensor::copy_of(seen(total->info).view());
  };

  const Tensor x = floats({1, 4});
  const auto input = view_of("x", x);
  const Outputs once = subject.plain({{"x", x}, {"total", start}});
  const auto first =
      make<ortlane_outputs>(ortlane_sequence_run, sequence.get(), &input, 1U, nullptr);
  EXPECT_TRUE(same(seen(first->items[0].info), once["y"]));

  const auto fork = make<ortlane_sequence>(ortlane_sequence_fork, sequence.get());
  const Outputs twice = subject.plain({{"x", x}, {"total", once["next_total"]}});
  const auto future =
      make<ortlane_future>(ortlane_sequence_submit, fork.get(), &input, 1U, nullptr);
  EXPECT_TRUE(same(seen(make<ortlane_outputs>(ortlane_future_get, future.get())->items[0].info),
                   twice["y"]));
  EXPECT_TRUE(same(state_of(sequence), once["next_total"]));

  check(ortlane_sequence_reset(sequence.get(), nullptr, 0));
  const Tensor rows = floats({2, 4});
  const auto batch = view_of("x", rows);
  const std::array<const ortlane_sequence*, 2> pair{fork.get(), sequence.get()};
  check(ortlane_model_run_sequences(model.get(), pair.data(), 2, &batch, 1, nullptr, nullptr));
  const Tensor second_row = Tensor::wrap(rows.values<float>().subspan(4), {1, 4});
  EXPECT_TRUE(
      same(state_of(sequence), subject.plain({{"x", second_row}, {"total", start}})["next_total"]));

  check(ortlane_sequence_close(fork.get()));
  EXPECT_TRUE(refused(ErrorCode::closed, {},
                      ortlane_sequence_run(fork.get(), &input, 1, nullptr, nullptr)));
  EXPECT_EQ(c_stat(model, "sequences"), 1U);
}

}  // namespace
}  // namespace ortlane::testing
