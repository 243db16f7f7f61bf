#pragma once

// Entrants that make independent calls.

#include <vector>

#include "answer_key.h"
#include "contest.h"

namespace ortlane {

/// Calls of one number of rows. Call n has the key's rows from n on, so neighbours never repeat.
struct Quiz {
  std::vector<Inputs> calls;
  std::size_t rows = 1;
  const AnswerKey* key = nullptr;
};

/// A view of some rows of a host tensor.
TensorView rows_of(const TensorView& tensor, std::size_t first, std::size_t count);

/// `plain`'s answers for every row of `pool`, which it gets `rows` at a time.
AnswerKey answers(const Setup& setup, const RunFunction& plain, const Inputs& pool,
                  std::size_t rows = 1);

/// Every run of `rows` in `pool`. It points into the pool and the key.
Quiz quiz_of(const Inputs& pool, const AnswerKey& key, std::size_t rows = 1);

// The quiz must outlive these.
Entrant calling(std::string name, RunFunction run, const Quiz& quiz, int callers = 1);
Entrant calling(std::string name, const Model& model, const Quiz& quiz, int callers = 1);
/// Each caller keeps `in_flight` calls submitted.
Entrant submitting(const Model& model, const Quiz& quiz, int callers, std::size_t in_flight);

}  // namespace ortlane
