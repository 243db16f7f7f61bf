// A public object that has been moved from is empty, or throws. It never crashes or dangles.

#include "support/fixture.h"
#include "support/model_writer.h"

namespace ortlane::testing {
namespace {

/// Returns what is left of `object` once another has taken its content, and ended.
template <class T>
T& emptied(T& object) {
  const T taker = std::move(object);
  return object;  // NOLINT(*-use-after-move, *-cplusplus.Move)
}

void expect_moved_from(std::initializer_list<std::function<void()>> uses) {
  for (const auto& use : uses) EXPECT_TRUE(fails(ErrorCode::closed, {"moved from"}, use));
}

TEST(MovedFrom, HandlesThrow) {
  const std::string bytes =
      model_proto(node("Add", {"x", "s"}, "y") + shaped_input("x", kFloat, {2}) +
                  shaped_input("s", kFloat, {2}) + output("y"));
  Model model =
      Model::load_bytes(std::as_bytes(std::span(bytes)), {.device = "cpu", .state = {{"s", "y"}}});
  const Inputs inputs{{"x", floats({2})}, {"s", floats({2})}};
  Future future = model.submit(inputs);
  Slot slot = model.slot();
  std::vector sequences{model.sequence()};
  const Sequence& sequence = emptied(sequences.front());
  emptied(future);
  emptied(slot);
  expect_moved_from({[&] { future.get(); }, [&] { future.done(); },
                     [&] { future.wait_for(std::chrono::seconds(1)); }, [&] { future.cancel(); },
                     [&] { future.on_done([](const Future&) {}); }, [&] { slot.run(); },
                     [&] { slot.submit(); }, [&] { sequence.run({}); },
                     [&] { sequence.submit({}); }, [&] { sequence.state(); },
                     [&] { sequence.fork(); }, [&] { sequence.reset(); }, [&] { sequence.close(); },
                     [&] { model.run_sequences(sequences, {{"x", floats({2})}}); }});
  emptied(model);
  expect_moved_from({[&] { model.run(inputs); }, [&] { model.submit(inputs); },
                     [&] { model.slot(); }, [&] { model.sequence(); },
                     [&] { model.run_sequences({}, {}); }, [&] { model.warm_up_shapes(); },
                     [&] { model.tune(inputs); }, [&] { model.stats(); }, [&] { model.close(); },
                     [&] { Pipeline({model}); }});
}

TEST(MovedFrom, ValuesAreEmpty) {
  Tensor tensor = floats({1000});
  EXPECT_EQ(emptied(tensor).data(), nullptr);
  EXPECT_EQ(tensor.size_bytes(), 0U);
  EXPECT_THROW(tensor.values<float>(), Error);

  Value map = Value::map(integers({3}, 9), floats({3}));
  EXPECT_EQ(emptied(map).kind(), Value::Kind::none);
  EXPECT_THROW(map.map_keys(), Error);

  const std::vector<float> values(4);
  Input input("x", TensorView(values, {4}));
  EXPECT_EQ(emptied(input).tensor().size(), 0U);
}

}  // namespace
}  // namespace ortlane::testing
