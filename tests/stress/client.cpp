#include "stress/client.h"

#include <algorithm>
#include <cstring>

namespace ortlane::testing {
namespace {

constexpr std::size_t kHeldResults = 6;

Inputs copy_of(const Inputs& inputs) {
  Inputs copy;
  for (const Input& input : inputs)
    copy.emplace_back(input.name(), Tensor::copy_of(input.tensor()));
  return copy;
}

/// As a caller may, once its call has returned.
void overwrite(const Inputs& inputs) {
  for (const Input& input : inputs) {
    std::memset(input.value().tensor().data(), 0x7f, input.tensor().size_bytes());
  }
}

}  // namespace

void Client::use(const Instance& instance, int way) {
  instance.has_state ? step(instance, way) : call(instance, way);
}

void Client::call(const Instance& instance, int way) {
  const auto& [model, plain] = instance.subject;
  if (way == 0) return fill_a_slot(instance);
  if (way == 1) {
    return submit(instance, model, [&](const Inputs& inputs, Outputs got) {
      hold(std::move(got), instance.subject.plain(inputs));
    });
  }
  const Inputs inputs = instance.make_inputs(random_);
  const Outputs wanted = plain(inputs);
  RunOptions options = some_options();
  options.keep_on_device = way == 2;
  if (way == 3) options.into = {{wanted.at(0).name, floats(wanted.at(0).value.tensor().shape())}};
  Outputs got;
  if (!attempt(instance, options, [&] { got = model.run(inputs, options); })) return;
  hold(got, wanted);
  if (way != 2) return;

  // Every first output has the shape of x, so it can go back in without leaving the device.
  Inputs on_device = inputs;
  Inputs on_host = inputs;
  on_device.front() = {"x", got.at(0).value};
  on_host.front() = {"x", wanted.at(0).value};
  attempt(instance, {},
          [&] { hold(instance.subject.model.run(on_device), instance.subject.plain(on_host)); });
}

void Client::fill_a_slot(const Instance& instance) {
  const Inputs inputs = instance.make_inputs(random_);
  Shapes shapes;
  for (const Input& input : inputs) shapes[input.name()] = input.tensor().shape();
  attempt(instance, {}, [&] {
    Slot slot = instance.subject.model.slot(shapes);
    for (const Input& input : inputs) {
      std::memcpy(slot.input(input.name()).data(), input.tensor().data(),
                  input.tensor().size_bytes());
    }
    hold(one_in(random_, 2) ? slot.run() : slot.submit().get(), instance.subject.plain(inputs));
  });
}

Outputs Client::advance(const Instance& instance, Stream& stream, Inputs inputs) {
  inputs.emplace_back("s", stream.state);
  Outputs wanted = instance.subject.plain(inputs);
  stream.state = wanted["s_out"];
  return only(wanted, {"y"});
}

void Client::step(const Instance& instance, int way) {
  std::vector<Stream> streams;
  const bool opened = attempt(instance, {}, [&] {
    const Tensor start = floats({1, 8});
    streams.push_back({instance.subject.model.sequence({{"s", start}}), start});
    streams.push_back({instance.subject.model.sequence(), zero_tensor(DType::float32, {1, 8})});
  });
  if (!opened) return;
  const auto step_alone = [&](Stream& stream) {
    const Inputs inputs = instance.make_inputs(random_);
    const RunOptions options = some_options();
    Outputs got;
    if (attempt(instance, options, [&] { got = stream.sequence.run(inputs, options); })) {
      hold(got, advance(instance, stream, inputs));
    }
  };
  step_alone(streams[0]);
  if (way == 1) {
    submit(instance, streams[0].sequence, [&](const Inputs& inputs, Outputs got) {
      hold(std::move(got), advance(instance, streams[0], inputs));
    });
  } else if (way == 2) {
    attempt(instance, {},
            [&] { streams.push_back({streams[0].sequence.fork(), streams[0].state}); });
  } else if (way == 3) {
    const Tensor state = floats({1, 8});
    if (attempt(instance, {}, [&] { streams[0].sequence.reset({{"s", state}}); })) {
      streams[0].state = state;
    }
  }
  if (way >= 2) step_together(instance, streams);
  // A step shows the state that all before it have left.
  for (Stream& stream : streams) step_alone(stream);
}

void Client::step_together(const Instance& instance, std::vector<Stream>& streams) {
  std::vector<Sequence> sequences;
  for (const Stream& stream : streams) sequences.push_back(stream.sequence);
  const Tensor x = floats({std::ssize(streams), 8});
  const RunOptions options = some_options();
  Outputs got;
  const auto all = [&] {
    got = instance.subject.model.run_sequences(sequences, {{"x", x}}, options);
  };
  if (!attempt(instance, options, all)) return;
  const Tensor y = Tensor::empty(DType::float32, x.shape());
  for (std::size_t row = 0; row < streams.size(); ++row) {
    const TensorView own(x.values<float>().data() + 8 * row, {1, 8});
    const Tensor wanted = advance(instance, streams[row], {{"x", own}})["y"];
    std::ranges::copy(wanted.values<float>(), y.values<float>().data() + 8 * row);
  }
  hold(got, Outputs({{"y", y}}));
}

RunOptions Client::some_options() {
  RunOptions options;
  if (manner_ != Manner::impatient) return options;
  if (one_in(random_, 5)) options.timeout = std::chrono::microseconds(between(random_, 0, 500));
  if (one_in(random_, 5)) options.when_full = WhenFull::fail;
  return options;
}

template <class Target, class Take>
void Client::submit(const Instance& instance, const Target& target, const Take& take) {
  std::vector<Submitted> calls;
  for (auto count = between(random_, 2, manner_ == Manner::impatient ? 9 : 3); count > 0; --count) {
    Submitted& next = calls.emplace_back(Submitted{instance.make_inputs(random_), some_options()});
    const Inputs lent = copy_of(next.inputs);
    attempt(instance, next.options, [&] { next.future = target.submit(lent, next.options); });
    overwrite(lent);
  }
  for (Submitted& each : calls) {
    if (manner_ != Manner::impatient || !each.future || !one_in(random_, 4)) continue;
    each.cancelled = each.future->cancel();
  }
  for (const Submitted& each : calls) {
    if (!each.future) continue;
    Outputs got;
    if (!attempt(instance, each.options, [&] { got = each.future->get(); }, each.cancelled))
      continue;
    EXPECT_FALSE(each.cancelled) << "A request ran after it was withdrawn.";
    take(each.inputs, std::move(got));
  }
}

bool Client::attempt(const Instance& instance, const RunOptions& options,
                     const std::function<void()>& request, bool cancelled) {
  try {
    request();
    return true;
  } catch (const Error& failure) {
    const ErrorCode code = failure.code();
    const bool asked_for = (code == ErrorCode::closed && *instance.closing) ||
                           (code == ErrorCode::timeout && options.timeout) ||
                           (code == ErrorCode::queue_full && options.when_full) ||
                           (code == ErrorCode::cancelled && cancelled);
    const bool from_device = code == ErrorCode::runtime || code == ErrorCode::out_of_memory ||
                             code == ErrorCode::device_lost;
    EXPECT_TRUE(asked_for || (from_device && manner_ == Manner::forgiving))
        << to_string(code) << ": " << failure.what();
    ++errors_;
    return false;
  }
}

void Client::hold(Outputs got, Outputs wanted) {
  held_.emplace_back(std::move(got), std::move(wanted));
  ++answers_;
  check_held(kHeldResults);
}

void Client::check_held(std::size_t leave) {
  for (; held_.size() > leave; held_.pop_front()) {
    try {
      EXPECT_TRUE(same(held_.front().first, held_.front().second));
    } catch (const Error& failure) {
      EXPECT_EQ(manner_, Manner::forgiving) << "A download failed: " << failure.what();
    }
  }
}

}  // namespace ortlane::testing
