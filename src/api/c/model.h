#pragma once

#include <utility>

#include "api/c/boundary.h"
#include "api/c/signature.h"
#include "ortlane/model.h"

struct ortlane_model {
  ortlane_model(ortlane::Model loaded, const ortlane::Options& options)
      : model(std::move(loaded)),
        signature(model),
        max_queue(options.max_queue),
        when_full(options.when_full) {}

  ortlane::Model model;
  ortlane::c::PlainSignature signature;
  std::size_t max_queue;
  ortlane::WhenFull when_full;
};

namespace ortlane::c {

inline const Model& to_model(const ortlane_model* model) { return required(model, "model").model; }

}  // namespace ortlane::c
