#include <algorithm>

#include "baselines.h"
#include "core/samples.h"
#include "core/text.h"
#include "expected_outputs.h"
#include "parts.h"

namespace ortlane {
namespace {

using State = std::map<std::string, std::string>;

// Of the decoder that bench/models.py generates.
constexpr int kLayers = 4;
constexpr std::int64_t kHeads = 4;
constexpr std::int64_t kDecoderWidth = 256;

State caches() {
  State state;
  for (int layer = 0; layer < kLayers; ++layer) {
    for (const char* kind : {"key", "value"}) {
      state[format("past_{}_{}", kind, layer)] = format("present_{}_{}", kind, layer);
    }
  }
  return state;
}

/// An encoder's output, and what plain runs decode from it greedily.
class DecodedText {
 public:
  DecodedText(const Setup& setup, const RunFunction& plain, const State& state, std::size_t length,
              std::uint64_t seed)
      : start_{{"encoded", random_tensor(DType::float32, {1, 32, kDecoderWidth}, seed)}},
        expected_(setup.tolerance()) {
    for (const auto& [input, output] : state) {
      start_.emplace_back(input,
                          Tensor::empty(DType::float32, {1, kHeads, 0, kDecoderWidth / kHeads}));
    }
    Inputs fed = start_;
    for (std::int64_t token = 0; tokens_.size() < length;) {
      tokens_.push_back(token);
      fed.emplace_back("token", TensorView(&token, {1, 1}));
      const Outputs got = plain(fed);
      expected_.add(Outputs({{"logits", got["logits"]}}));
      const auto logits = got["logits"].values<float>();
      token = std::ranges::max_element(logits) - logits.begin();
      fed = {start_[0]};
      for (const auto& [input, output] : state) fed.emplace_back(input, got[output]);
    }
    expected_.require_distinct_rows();
  }

  /// Feeds the tokens that plain runs chose, so that a near tie cannot lead to another text.
  void decode(const StartLoop& start, ThreadSamples& timed, Coverage coverage) const {
    const RunFunction step = start(start_);
    for (std::size_t at = 0; at < tokens_.size(); ++at) {
      const Outputs got = step({{"token", TensorView(&tokens_[at], {1, 1})}});
      timed.check(expected_.matches(got, at, 1, coverage, at));
    }
  }

 private:
  Inputs start_;
  std::vector<std::int64_t> tokens_;
  ExpectedOutputs expected_;
};

StartLoop in_sequences_of(const Model& model) {
  return [model](const Inputs& start) -> RunFunction {
    return
        [sequence = model.sequence(start)](const Inputs& inputs) { return sequence.run(inputs); };
  };
}

/// Only calls lead to the plans for ranges of the cache's length: `warm_up` makes none.
void decode_until_compiled(const Model& model, const DecodedText& text) {
  const auto deadline = Clock::now() + std::chrono::minutes(2);
  ThreadSamples untimed(0, -1, {});
  do {
    if (Clock::now() > deadline)
      fail(ErrorCode::timeout, "The decoder's plans are not compiled after two minutes.");
    text.decode(in_sequences_of(model), untimed, Coverage::window);
  } while (std::ranges::count(model.report().plans, "eager", &PlanReport::tier) > 0);
}

}  // namespace

void bench_decode(const Setup& setup, Table& table) {
  const std::size_t length = setup.scaled(256, 16);
  const State state = caches();
  const RunFunction plain = setup.plain("decoder");
  const std::vector<DecodedText> texts{{setup, plain, state, length, 1},
                                       {setup, plain, state, length, 2}};
  const auto decoding = [&](const StartLoop& start) {
    return [&texts, start, call = std::size_t{0}](ThreadSamples& timed, Coverage coverage) mutable {
      do {
        const auto began = Clock::now();
        texts[call++ % texts.size()].decode(start, timed, coverage);
        timed.add(began);
      } while (timed.time_left());
    };
  };

  const Model model = setup.load("decoder", {.state = state});
  const Model uncompiled = setup.load("decoder", {.state = state, .compile = false});
  decode_until_compiled(model, texts[0]);
  const StartLoop bound = bound_loop_baseline(setup.file("decoder"), setup.device, state);
  const auto results = benchmark_throughput(
      {{"hand-bound", 1, length, decoding(bound)},
       {"ortlane", 1, length, decoding(in_sequences_of(model)), model},
       {"ortlane", 1, length, decoding(in_sequences_of(uncompiled)), uncompiled}},
      setup.time());
  table.row(format("Decoding {} tokens", length), results[0], results[1], 1);
  table.row(format("Decoding {} tokens, compile off", length), results[0], results[2], 1);
  if (setup.device == nullptr) return;
  print_line(format("Bytes up / down for a token: {:.0f} / {:.0f}. Plans: {}",
                    results[1].bytes_uploaded, results[1].bytes_downloaded, model.stats().plans));
}

}  // namespace ortlane
