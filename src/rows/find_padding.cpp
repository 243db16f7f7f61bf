#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "core/compare.h"
#include "core/dtypes.h"
#include "core/slices.h"
#include "core/text.h"
#include "rows/find_layout.h"
#include "rows/hints.h"
#include "rows/trial.h"

namespace ortlane {
namespace {

std::vector<int> axes_named(const Port& port, const std::string& name) {
  std::vector<int> axes;
  if (port.kind != Value::Kind::tensor || !port.shape || name.empty()) return axes;
  for (int axis = 0; axis < std::ssize(*port.shape); ++axis) {
    const Dimension& dimension = (*port.shape)[axis];
    if (dimension.size < 0 && dimension.name == name) axes.push_back(axis);
  }
  return axes;
}

std::string list_open_names(const Signature& signature) {
  std::set<std::string> names;
  for (const Port& port : signature.inputs) {
    for (const Dimension& dimension : port.shape.value_or(std::vector<Dimension>())) {
      if (dimension.size < 0 && !dimension.name.empty()) names.insert(quote(dimension.name));
    }
  }
  return names.empty() ? "none" : join({names.begin(), names.end()});
}

/// The dimension as the ports declare it.
PaddedDimension declared(const Signature& signature, const std::string& name, Shape sizes,
                         const RowLayout* layout) {
  std::ranges::sort(sizes);
  sizes.erase(std::unique(sizes.begin(), sizes.end()), sizes.end());
  if (sizes.empty() || sizes.front() <= 0) {
    fail(kInvalid, "pad needs sizes of 1 or more for {}, not {}.", quote(name), describe(sizes));
  }
  PaddedDimension dimension{name, std::move(sizes), {}, {}};
  bool found = false;
  for (std::size_t index = 0; index < signature.feed_count(); ++index) {
    const Port& port = signature.feed(index);
    const auto& axes = dimension.feeds.emplace_back(axes_named(port, name));
    if (axes.empty()) continue;
    found = true;
    if (layout != nullptr && std::ranges::count(axes, layout->feeds[index].value_or(-1)) > 0) {
      fail(kInvalid, "pad names {}, which is the batch axis of input {}. Use buckets for that.",
           quote(name), quote(port.name));
    }
    if (!rows::can_be_cut(port)) {
      fail(ErrorCode::unsupported, "Input {} is {}, whose elements are too narrow for pad.",
           quote(port.name), describe(port));
    }
  }
  if (!found) {
    fail(kInvalid, "pad names {}, which is no open dimension of an input. The inputs have {}.",
         quote(name), list_open_names(signature));
  }
  for (const Port& port : signature.outputs) dimension.outputs.push_back(axes_named(port, name));
  return dimension;
}

bool can_hold(DType dtype, double value) {
  bool fits = value == 0 || holds_floats(dtype);
  visit_integer(dtype, [&]<class T>(std::type_identity<T>) {
    using Limits = std::numeric_limits<T>;
    fits = value == std::trunc(value) && value >= static_cast<double>(Limits::min()) &&
           value < std::ldexp(1.0, Limits::digits);
  });
  return fits;
}

void check_pad_values(const Signature& signature, const Options& options,
                      const std::vector<PaddedDimension>& dimensions) {
  for (const auto& [name, value] : options.pad_values) {
    const std::size_t index = find_feed(signature, name);
    const auto pads_it = [&](const PaddedDimension& each) { return !each.feeds[index].empty(); };
    if (std::ranges::none_of(dimensions, pads_it)) {
      fail(kInvalid, "pad_values names input {}, which has no dimension that is in pad.",
           quote(name));
    }
    const DType dtype = signature.feed(index).dtype;
    if (!can_hold(dtype, value)) {
      fail(kInvalid, "pad_values gives input {} the value {}, which {} cannot hold.", quote(name),
           value, to_string(dtype));
    }
  }
}

/// One run, and another of the same inputs padded along one dimension.
class PaddingTrial {
 public:
  PaddingTrial(Runner& runner, const Options& options, const RowLayout* layout,
               const Shape& open_sizes, PaddedDimension& dimension)
      : runner_(runner),
        options_(options),
        layout_(layout),
        open_sizes_(open_sizes),
        dimension_(dimension) {}

  /// Sets the outputs' axes, if the model runs.
  void learn(std::vector<std::string>& notices) {
    const auto failure = find_sizes_that_run();
    if (failure) {
      notices.push_back(
          format("No trial of padding {} could run, so outputs are trimmed where they declare that "
                 "name. The trial failed with: {}",
                 quote(dimension_.name), failure->what()));
      return;
    }
    const Signature& signature = runner_.signature();
    for (std::size_t index = 0; index < signature.outputs.size(); ++index) {
      const std::string remark = learn_output(index);
      if (remark.empty() || !signature.is_listed(index)) continue;
      notices.push_back(format("Output {} {}.", quote(signature.outputs[index].name), remark));
    }
  }

 private:
  std::optional<Error> find_sizes_that_run() {
    const Shape& sizes = dimension_.sizes;
    const std::int64_t first = std::min<std::int64_t>(sizes.front(), INT32_MAX);
    std::vector<std::pair<std::int64_t, std::int64_t>> pairs;
    if (sizes.size() > 1) pairs.emplace_back(first, sizes[1]);
    if (first > 1) pairs.emplace_back(first / 2, first);
    pairs.emplace_back(first, 2 * first);
    std::optional<Error> failure;
    for (const std::int64_t open_size : open_sizes_) {
      for (const auto& pair : pairs) {
        std::tie(length_, padded_length_) = pair;
        run(open_size);
        if (!plain_.failure && !padded_.failure) return std::nullopt;
        if (!failure) failure = plain_.failure ? plain_.failure : padded_.failure;
      }
    }
    return failure;
  }

  std::int64_t size_of(std::size_t feed, int axis, std::int64_t open_size) const {
    const Dimension& declared = (*runner_.signature().feed(feed).shape)[axis];
    if (declared.name == dimension_.name) return padded_length_;
    if (layout_ != nullptr && layout_->feeds[feed] == axis) {
      return std::max<std::int64_t>(layout_->fixed_rows, 1);
    }
    const auto other = options_.pad.find(declared.name);
    if (other != options_.pad.end()) return std::ranges::min(other->second);
    return layout_ == nullptr && rows::is_named_as_batch(declared) ? 1 : open_size;
  }

  void run(std::int64_t open_size) {
    const Signature& signature = runner_.signature();
    const rows::TrialFeeds padded = rows::make_feeds(
        signature, std::vector<bool>(signature.feed_count()),
        [&](std::size_t feed, int axis) { return size_of(feed, axis, open_size); },
        [](std::size_t feed, DType dtype, Shape shape) {
          return rows::plain_sample(dtype, std::move(shape), feed);
        });
    rows::TrialFeeds plain = padded;
    for (std::size_t feed = 0; feed < padded.size(); ++feed) {
      if (padded[feed].kind() == Value::Kind::none) continue;
      const auto value = options_.pad_values.find(signature.feed(feed).name);
      for (const int axis : dimension_.feeds[feed]) {
        plain[feed] = take_rows(plain[feed].tensor(), axis, 0, length_);
        rows::fill_from(padded[feed].tensor(), axis, length_,
                        value != options_.pad_values.end() ? value->second : 0);
      }
    }
    plain_ = rows::run_trial(runner_, plain);
    if (!plain_.failure) padded_ = rows::run_trial(runner_, padded);
  }

  void refuse_as_state(const std::string& output) const {
    for (const auto& [input, fed_from] : options_.state) {
      if (fed_from != output) continue;
      fail(ErrorCode::invalid_argument,
           "pad cannot have {}: the state {} grows with it, and would keep the padding. Leave it "
           "out.",
           quote(dimension_.name), quote(input));
    }
  }

  /// Returns what the user should know of the output, if anything.
  std::string learn_output(std::size_t index) {
    const Value& plain = plain_.outputs[index];
    Value trimmed = padded_.outputs[index];
    auto& axes = dimension_.outputs[index];
    axes.clear();
    if (plain.kind() == Value::Kind::tensor && trimmed.kind() == Value::Kind::tensor) {
      const Shape& wanted = plain.tensor().shape();
      const Shape got = trimmed.tensor().shape();
      const bool can_trim =
          got.size() == wanted.size() && rows::can_be_cut(runner_.signature().outputs[index]);
      for (int axis = 0; can_trim && axis < std::ssize(got); ++axis) {
        if (wanted[axis] != length_ || got[axis] != padded_length_) continue;
        axes.push_back(axis);
        trimmed = take_rows(trimmed.tensor(), axis, 0, length_);
      }
      if (trimmed.tensor().shape() != wanted) {
        refuse_as_state(runner_.signature().outputs[index].name);
        return format(
            "has a size that varies with {} without equalling it, so its padding is not trimmed: "
            "it is {} at {} and {} at {}",
            quote(dimension_.name), describe(wanted), length_, describe(got), padded_length_);
      }
    }
    if (agree(trimmed, plain)) return {};
    return format(
        "changed in a trial when {} was padded from {} to {}, so padding is not exact for this "
        "model. It is exact where a mask or pad_values makes the model ignore the padding",
        quote(dimension_.name), length_, padded_length_);
  }

  Runner& runner_;
  const Options& options_;
  const RowLayout* layout_;
  const Shape& open_sizes_;
  PaddedDimension& dimension_;
  std::int64_t length_ = 0;
  std::int64_t padded_length_ = 0;
  rows::TrialResult plain_;
  rows::TrialResult padded_;
};

}  // namespace

std::vector<PaddedDimension> find_padded_dimensions(const Circuit& circuit, Runner& runner,
                                                    const Options& options, const RowLayout* rows,
                                                    std::vector<std::string>& notices) {
  std::vector<PaddedDimension> dimensions;
  for (const auto& [name, sizes] : options.pad) {
    dimensions.push_back(declared(runner.signature(), name, sizes, rows));
  }
  check_pad_values(runner.signature(), options, dimensions);
  const Shape open_sizes = rows::trial_sizes(circuit);
  for (PaddedDimension& dimension : dimensions) {
    PaddingTrial(runner, options, rows, open_sizes, dimension).learn(notices);
  }
  return dimensions;
}

}  // namespace ortlane
