// Many sequences of the zoo's distilgpt2_step.onnx, at different lengths.

#include <algorithm>
#include <atomic>

#include "core/samples.h"
#include "core/text.h"
#include "expected_outputs.h"
#include "parts.h"

namespace ortlane {
namespace {

constexpr std::string_view kPast = "past_key_values";

/// A cache of random values, the tokens that follow it, and plain ONNX Runtime's logits for those.
class Continuation {
 public:
  Continuation(const Setup& setup, const RunFunction& plain, const std::vector<Port>& inputs,
               std::int64_t length, std::int64_t tokens)
      : expected_(setup.tolerance()) {
    for (const Port& port : inputs) {
      if (!port.name.starts_with(kPast)) continue;
      const Shape shape{1, port.shape->at(1).size, length, port.shape->at(3).size};
      prompt_.emplace_back(port.name, random_tensor(port.dtype, shape, length + prompt_.size()));
    }
    Inputs cache = prompt_;
    for (std::int64_t position = length; position < length + tokens; ++position) {
      const Tensor mask = Tensor::empty(DType::int64, {1, position + 1});
      std::ranges::fill(mask.values<std::int64_t>(), 1);
      Inputs fed = steps_.emplace_back(
          Inputs{{"input_ids", random_tensor(DType::int64, {1, 1}, length * position, 9000)},
                 {"attention_mask", mask},
                 {"position_ids", Tensor::copy_of(TensorView(&position, {1, 1}))}});
      fed.insert(fed.end(), cache.begin(), cache.end());
      const Outputs got = plain(fed);
      expected_.add(Outputs({{"logits", got["logits"]}}));
      for (Input& each : cache)
        each = {each.name(), got["present" + each.name().substr(kPast.size())]};
    }
    expected_.require_distinct_rows();
  }

  const Inputs& prompt() const { return prompt_; }

  void run(const Sequence& prompted, ThreadSamples& timed, Coverage coverage) const {
    const Sequence sequence = prompted.fork();
    for (std::size_t at = 0; at < steps_.size(); ++at) {
      const auto began = Clock::now();
      const Outputs got = sequence.run(steps_[at]);
      timed.add(began);
      timed.check(expected_.matches(got, at, 1, coverage, at));
    }
  }

 private:
  Inputs prompt_;
  std::vector<Inputs> steps_;
  ExpectedOutputs expected_;
};

/// Each caller takes the next text when its last has ended.
ThroughputCase generating(std::string name, const Model& model,
                          const std::vector<Continuation>& texts, int callers) {
  std::vector<Sequence> prompted;
  prompted.reserve(texts.size());
  for (const Continuation& text : texts) prompted.push_back(model.sequence(text.prompt()));
  const auto drive = [&texts, prompted, next = std::make_shared<std::atomic<std::size_t>>(0)](
                         ThreadSamples& timed, Coverage coverage) {
    do {
      const std::size_t at = (*next)++ % texts.size();
      texts[at].run(prompted[at], timed, coverage);
    } while (timed.time_left());
  };
  return {std::move(name), callers, 1, drive, model};
}

}  // namespace

void bench_generation(const Setup& setup, Table& table) {
  const std::string name = "distilgpt2_step";
  const int callers = setup.scaled(32, 2);
  Options options{.state = {{std::string(kPast) + ".*", "present.*"}}};
  const Model alone = setup.load(name, options);
  options.max_batch = callers;
  const Model shared = setup.load(name, options);
  const RunFunction plain = setup.plain(name);
  std::vector<Continuation> texts;
  texts.reserve(callers);
  // Caches of 10 to 165 tokens, out of order, that grow by 20 to 35.
  for (int text = 0; text < callers; ++text)
    texts.emplace_back(setup, plain, alone.inputs(), 10 + text * 13 % 32 * 5,
                       setup.scaled(20 + text % 16, 3));

  const std::vector cases{generating("ortlane, one sequence", alone, texts, 1),
                          generating("ortlane", shared, texts, callers)};
  for (const ThroughputCase& each : cases) wait_for_plans(setup, each);
  const auto results = benchmark_throughput(cases, setup.time());
  table.row(format("distilgpt2, {} sequences at different lengths", callers), results[0],
            results[1], 8);
}

}  // namespace ortlane
