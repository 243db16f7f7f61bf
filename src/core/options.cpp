#include "ortlane/options.h"

#include <array>
#include <charconv>
#include <initializer_list>
#include <utility>

#include "core/text.h"

namespace ortlane {
namespace {

/// One `Options::set` call.
struct Setting {
  std::string_view name;
  std::string_view text;

  [[noreturn]] void refuse(std::string_view wanted) const {
    fail(ErrorCode::invalid_argument, "The option {} must be {}, not {}.", name, wanted,
         quote(text));
  }

  template <class T>
  T number() const {
    T value{};
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    if (error != std::errc{} || end != text.end() || text.starts_with('-')) {
      refuse("a whole number, 0 or more");
    }
    return value;
  }

  std::size_t bytes() const {
    constexpr std::array<std::pair<std::string_view, double>, 8> units{{{"", 1},
                                                                        {"B", 1},
                                                                        {"KB", 1e3},
                                                                        {"MB", 1e6},
                                                                        {"GB", 1e9},
                                                                        {"KiB", 0x1p10},
                                                                        {"MiB", 0x1p20},
                                                                        {"GiB", 0x1p30}}};
    double amount = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), amount);
    std::string_view suffix(end, text.end());
    if (suffix.starts_with(' ')) suffix.remove_prefix(1);
    for (const auto& [unit, factor] : units) {
      if (error == std::errc{} && suffix == unit && amount >= 0 && amount * factor < 0x1p62) {
        return static_cast<std::size_t>(amount * factor);
      }
    }
    refuse("a size such as 4096, 500MB or 1.5GiB");
  }

  /// `words` are in the order of the enumeration.
  template <class Enum>
  Enum choice(std::initializer_list<std::string_view> words) const {
    std::vector<std::string> quoted;
    for (const auto word : words) {
      if (word == text) return static_cast<Enum>(quoted.size());
      quoted.push_back(quote(word));
    }
    refuse("one of " + join(quoted));
  }

  bool flag() const { return text == "1" || (text != "0" && choice<bool>({"false", "true"})); }

  std::string key() const {
    const auto at = text.find('=');
    if (at == std::string_view::npos || at == 0) refuse("KEY=VALUE");
    return std::string(text.substr(0, at));
  }

  Setting value() const { return {name, text.substr(key().size() + 1)}; }
};

struct Field {
  OptionInfo info;
  void (*set)(Options&, const Setting&);
};

constexpr std::array kFields{
    Field{{"device", "DEVICE", "auto, cpu, cuda or cuda:N"},
          [](Options& to, const Setting& from) { to.device = from.text; }},
    Field{{"provider_options", "KEY=VALUE", "An option of ONNX Runtime's provider", true},
          [](Options& to, const Setting& from) {
            to.provider_options[from.key()] = from.value().text;
          }},
    Field{{"precision", "PRECISION", "auto (TF32 on CUDA) or fp32"},
          [](Options& to, const Setting& from) {
            to.precision = from.choice<Precision>({"auto", "fp32"});
          }},
    Field{{"graphs", "MODE", "When to capture CUDA graphs: auto, warmed, require or off"},
          [](Options& to, const Setting& from) {
            to.graphs = from.choice<Graphs>({"auto", "warmed", "require", "off"});
          }},
    Field{{"lanes", "N", "Requests that compute side by side; 0 chooses"},
          [](Options& to, const Setting& from) { to.lanes = from.number<int>(); }},
    Field{{"threads", "N", "Threads for each operator on the CPU; 0 chooses"},
          [](Options& to, const Setting& from) { to.threads = from.number<int>(); }},
    Field{{"memory_limit", "SIZE", "Device memory to use at most, such as 2GiB; 0 is all"},
          [](Options& to, const Setting& from) { to.memory_limit = from.bytes(); }},
    Field{{"max_queue", "N", "Requests that may be waiting or running at once"},
          [](Options& to, const Setting& from) { to.max_queue = from.number<std::size_t>(); }},
    Field{{"when_full", "ACTION", "What a request does at a full queue: wait or fail"},
          [](Options& to, const Setting& from) {
            to.when_full = from.choice<WhenFull>({"wait", "fail"});
          }},
    Field{{"base_dir", "FOLDER", "Where the model's external data is"},
          [](Options& to, const Setting& from) { to.base_dir = from.text; }},
    Field{{"map_weights", "BOOL", "On the CPU, map files that will not change: true or false"},
          [](Options& to, const Setting& from) { to.map_weights = from.flag(); }},
    Field{{"direct_storage", "MODE", "Load through cuFile (GPUDirect Storage): auto, on or off"},
          [](Options& to, const Setting& from) {
            to.direct_storage = from.choice<DirectStorage>({"auto", "on", "off"});
          }},
    Field{{"cache_dir", "FOLDER", "Where optimised graphs are kept"},
          [](Options& to, const Setting& from) { to.cache_dir = from.text; }},
    Field{{"cache_limit", "SIZE", "The cache's size at most; 0 turns it off"},
          [](Options& to, const Setting& from) { to.cache_limit = from.bytes(); }},
    Field{{"dimensions", "NAME=SIZE", "Fix a named dimension at load", true},
          [](Options& to, const Setting& from) {
            to.dimensions[from.key()] = from.value().number<std::int64_t>();
          }},
    Field{{"optimization", "LEVEL", "Graph optimisation: none, basic, extended, layout or all"},
          [](Options& to, const Setting& from) {
            to.optimization =
                from.choice<Optimization>({"none", "basic", "extended", "layout", "all"});
          }},
    Field{{"custom_ops", "LIBRARY", "A library of custom operators", true},
          [](Options& to, const Setting& from) { to.custom_ops.emplace_back(from.text); }},
    Field{{"session_config", "KEY=VALUE", "A session config entry of ONNX Runtime", true},
          [](Options& to, const Setting& from) {
            to.session_config[from.key()] = from.value().text;
          }},
};

}  // namespace

void Options::set(std::string_view name, std::string_view text) {
  std::vector<std::string> names;
  for (const auto& field : kFields) {
    if (field.info.name == name) return field.set(*this, {name, text});
    names.emplace_back(field.info.name);
  }
  fail(ErrorCode::invalid_argument, "There is no option {}. The options are {}.", quote(name),
       join(names));
}

std::span<const OptionInfo> option_list() {
  static constexpr auto list = [] {
    std::array<OptionInfo, kFields.size()> infos;
    for (std::size_t index = 0; index < infos.size(); ++index) {
      infos.at(index) = kFields.at(index).info;
    }
    return infos;
  }();
  return list;
}

}  // namespace ortlane
