#pragma once

// A target hands bytes to one of our parsers, and its result to the code that trusts it. libFuzzer
// runs them in `make fuzz`, and fuzz_test.cpp in every test run.

#include <array>
#include <stdexcept>
#include <string_view>

namespace ortlane::fuzz {

// Each returns whether the bytes were accepted. Any exception is a finding.
bool model(std::string_view bytes);
bool npy(std::string_view bytes);
bool npz(std::string_view bytes);
bool pb(std::string_view bytes);
bool json(std::string_view bytes);
bool safetensors(std::string_view bytes);
bool image(std::string_view bytes);
/// The first byte chooses the kind of entry.
bool cache(std::string_view bytes);

struct Target {
  std::string_view name;  ///< Also of its folder of seeds.
  bool (*run)(std::string_view bytes);
  bool takes_protobuf;
};

inline constexpr std::array kTargets{
    Target{"model", model, true},
    Target{"npy", npy, false},
    Target{"npz", npz, false},
    Target{"pb", pb, true},
    Target{"json", json, false},
    Target{"cache", cache, false},
    Target{"safetensors", safetensors, false},
    Target{"image", image, false},
};

inline void require(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(promise);
}

}  // namespace ortlane::fuzz
