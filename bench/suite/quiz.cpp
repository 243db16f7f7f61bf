#include "quiz.h"

#include <atomic>
#include <deque>

namespace ortlane {
namespace {

std::size_t row_count(const Inputs& pool) { return pool.at(0).tensor().shape().at(0); }

Inputs rows_of(const Inputs& pool, std::size_t first, std::size_t count) {
  Inputs inputs;
  for (const Input& input : pool) {
    inputs.emplace_back(input.name(), ortlane::rows_of(input.tensor(), first, count));
  }
  return inputs;
}

const Inputs& call_for(const Quiz& quiz, std::size_t turn) {
  return quiz.calls[turn % quiz.calls.size()];
}

bool is_right(const Quiz& quiz, std::size_t turn, const Outputs& got, Check check) {
  return quiz.key->matches(got, turn % quiz.calls.size(), quiz.rows, check, turn);
}

/// The next turn, which all of an entrant's callers share, so that rows in flight are distinct.
auto new_turns() { return std::make_shared<std::atomic<std::size_t>>(0); }

}  // namespace

TensorView rows_of(const TensorView& tensor, std::size_t first, std::size_t count) {
  Shape shape = tensor.shape();
  const std::size_t row_bytes = tensor.size_bytes() / shape.at(0);
  shape[0] = static_cast<std::int64_t>(count);
  return {static_cast<const std::byte*>(tensor.data()) + first * row_bytes, tensor.dtype(), shape};
}

AnswerKey answers(const Setup& setup, const RunFunction& plain, const Inputs& pool,
                  std::size_t rows) {
  AnswerKey key(setup.tolerance());
  for (std::size_t first = 0; first + rows <= row_count(pool); first += rows) {
    key.add(plain(rows_of(pool, first, rows)));
  }
  key.require_distinct_rows();
  return key;
}

Quiz quiz_of(const Inputs& pool, const AnswerKey& key, std::size_t rows) {
  Quiz quiz{{}, rows, &key};
  for (std::size_t first = 0; first + rows <= row_count(pool); ++first) {
    quiz.calls.push_back(rows_of(pool, first, rows));
  }
  return quiz;
}

Entrant calling(std::string name, RunFunction run, const Quiz& quiz, int callers) {
  auto drive = [run = std::move(run), &quiz, next = new_turns()](ThreadSamples& timed,
                                                                 Check check) {
    do {
      const std::size_t turn = (*next)++;
      const auto began = Clock::now();
      const Outputs got = run(call_for(quiz, turn));
      timed.add(began);
      timed.check(is_right(quiz, turn, got, check));
    } while (timed.time_left());
  };
  return {std::move(name), callers, quiz.rows, std::move(drive)};
}

Entrant calling(std::string name, const Model& model, const Quiz& quiz, int callers) {
  const auto run = [model](const Inputs& inputs) { return model.run(inputs); };
  Entrant entrant = calling(std::move(name), run, quiz, callers);
  entrant.model = model;
  return entrant;
}

Entrant submitting(const Model& model, const Quiz& quiz, int callers, std::size_t in_flight) {
  struct Submitted {
    std::size_t turn;
    Clock::time_point began;
    Future future;
  };
  auto drive = [model, &quiz, in_flight, next = new_turns()](ThreadSamples& timed, Check check) {
    std::deque<Submitted> window;
    do {
      while (window.size() < in_flight && timed.time_left()) {
        const std::size_t turn = (*next)++;
        window.push_back({turn, Clock::now(), model.submit(call_for(quiz, turn))});
      }
      const Outputs got = window.front().future.get();
      timed.add(window.front().began);
      timed.check(is_right(quiz, window.front().turn, got, check));
      window.pop_front();
    } while (!window.empty() || timed.time_left());
  };
  return {"ortlane", callers, quiz.rows, std::move(drive), model};
}

}  // namespace ortlane
