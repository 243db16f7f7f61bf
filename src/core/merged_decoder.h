#pragma once

#include <algorithm>

#include "core/request.h"

namespace ortlane {

/// Whether the model is a decoder that optimum has merged with the one for its first step. The
/// first step reads no cache. Later ones give empty placeholders for the encoder's keys and values,
/// which stand for the ones that they were fed.
inline bool is_merged_decoder(const Signature& signature) {
  // A pipeline's own name for the input may have a prefix.
  return std::ranges::any_of(signature.inputs, [](const Port& port) {
    return port.dtype == DType::boolean && port.name.ends_with("use_cache_branch");
  });
}

}  // namespace ortlane
