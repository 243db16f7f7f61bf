// Many sequences of the zoo's distilgpt2_step.onnx, at different lengths.

#include <algorithm>
#include <atomic>
#include <deque>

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
  const std::vector<Inputs>& steps() const { return steps_; }
  bool is_right(const Outputs& got, std::size_t step, Coverage coverage) const {
    return expected_.matches(got, step, 1, coverage, step);
  }

 private:
  Inputs prompt_;
  std::vector<Inputs> steps_;
  ExpectedOutputs expected_;
};

/// A text that is being generated.
struct Generation {
  const Continuation* text;
  Sequence sequence;
  std::size_t step = 0;

  const Inputs& inputs() const { return text->steps()[step]; }
  bool has_ended() const { return step == text->steps().size(); }
  void accept(const Outputs& got, Clock::time_point began, ThreadSamples& timed,
              Coverage coverage) {
    timed.add(began);
    timed.check(text->is_right(got, step++, coverage));
  }
};

/// Each call of the function starts the next of the texts, from a fork of its prompt's sequence.
std::function<Generation()> taking_turns(const Model& model,
                                         const std::vector<Continuation>& texts) {
  std::vector<Sequence> prompted;
  prompted.reserve(texts.size());
  for (const Continuation& text : texts) prompted.push_back(model.sequence(text.prompt()));
  return [&texts, prompted, next = std::make_shared<std::atomic<std::size_t>>(0)] {
    const std::size_t at = (*next)++ % texts.size();
    return Generation{&texts[at], prompted[at].fork()};
  };
}

/// Each caller takes the next text when its last has ended.
ThroughputCase running_steps(std::string name, const Model& model,
                             const std::vector<Continuation>& texts, int callers) {
  const auto drive = [next_text = taking_turns(model, texts)](ThreadSamples& timed,
                                                              Coverage coverage) {
    Generation own = next_text();
    do {
      if (own.has_ended()) own = next_text();
      const auto began = Clock::now();
      own.accept(own.sequence.run(own.inputs()), began, timed, coverage);
    } while (timed.time_left());
  };
  return {std::move(name), callers, 1, drive, model};
}

/// One caller keeps a step of each of `sequences` texts submitted.
ThroughputCase submitting_steps(const Model& model, const std::vector<Continuation>& texts,
                                int sequences) {
  struct Submitted {
    Generation generation;
    Clock::time_point began;
    Future future;
  };
  const auto drive = [next_text = taking_turns(model, texts), sequences](ThreadSamples& timed,
                                                                         Coverage coverage) {
    std::deque<Submitted> window;
    const auto submit = [&](const Generation& own) {
      window.push_back({own, Clock::now(), own.sequence.submit(own.inputs())});
    };
    for (int count = 0; count < sequences; ++count) submit(next_text());
    for (; !window.empty(); window.pop_front()) {
      auto& [own, began, future] = window.front();
      own.accept(future.get(), began, timed, coverage);
      if (timed.time_left()) submit(own.has_ended() ? next_text() : own);
    }
  };
  return {"ortlane", 1, 1, drive, model};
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

  const std::vector cases{running_steps("ortlane, one sequence", alone, texts, 1),
                          running_steps("ortlane", shared, texts, callers),
                          submitting_steps(shared, texts, callers)};
  for (const ThroughputCase& each : cases) wait_for_plans(setup, each);
  const auto results = benchmark_throughput(cases, setup.time());
  table.row(format("distilgpt2, {0} sequences on {0} threads", callers), results[0], results[1], 8);
  table.row(format("distilgpt2, {} sequences submitted by 1 thread", callers), results[0],
            results[2], 8);
}

}  // namespace ortlane
