
#include <algorithm>
#include <optional>
#include <set>

#include "api/load.h"
#include "core/text.h"

namespace ortlane {
namespace {

/// The right side of a wire that starts with this names an input of the pipeline itself.
constexpr std::string_view kFromCaller = "caller.";

/// A port of one of the models.
struct End {
  std::size_t model = 0;
  const Port* port = nullptr;

  std::string full_name() const { return format("{}.{}", model, port->name); }
  bool is_called(const std::string& name) const {
    return name == port->name || name == full_name();
  }
  std::string describe() const {
    return format("{} of model {}, {}", quote(port->name), model, ortlane::describe(*port));
  }
};

struct Offer {
  End end;
  PortRef source;
  bool listed = true;  ///< False for an intermediate, also one of a model that is a pipeline.
  bool read = false;
};

struct Unfed {
  Port port;
  End first;
  bool initializer = false;
  bool wired = false;  ///< A wire has named it, so `first` shares it on purpose.
};

bool holds_indices(const Port& port) {
  const bool is_scalar = port.shape && port.shape->empty();
  return (port.dtype == DType::int32 || port.dtype == DType::int64) && !is_scalar &&
         !port.name.ends_with("mask");
}

/// Why two inputs that have one name and fit each other may still mean different things, as the
/// token ids of an encoder and of its decoder do. Empty if nothing suggests that.
std::string_view reason_to_differ(const Port& one, const Port& other) {
  if (holds_indices(one)) return "they hold integers, such as each model's own token ids";
  if (!one.shape || !other.shape || one.shape->size() != other.shape->size()) return {};
  // The first axis is the batch, whatever an exporter has called it.
  for (std::size_t axis = 1; axis < one.shape->size(); ++axis) {
    const std::string& name = (*one.shape)[axis].name;
    const std::string& other_name = (*other.shape)[axis].name;
    if (!name.empty() && !other_name.empty() && name != other_name) {
      return "their dimensions have different names";
    }
  }
  return {};
}

/// Keeps what either of two ports that fit each other declares.
void narrow(Port& port, const Port& other) {
  port.optional &= other.optional;
  if (!port.shape || port.shape->empty()) port.shape = other.shape;
  if (!other.shape || other.shape->size() != port.shape.value().size()) return;
  for (std::size_t axis = 0; axis < port.shape->size(); ++axis) {
    Dimension& own = (*port.shape)[axis];
    const Dimension& theirs = (*other.shape)[axis];
    if (own.size < 0 && (theirs.size >= 0 || own.name.empty())) own = theirs;
  }
}

class Wirer {
 public:
  Wirer(const std::vector<StageGraph>& models, const std::map<std::string, std::string>& wires)
      : models_(models), wires_(wires) {
    for (std::size_t model = 0; model < models.size(); ++model) {
      const Signature& signature = models[model].signature();
      for (std::size_t feed = 0; feed < signature.feed_count(); ++feed) {
        inputs_.push_back({model, &signature.feed(feed)});
      }
      for (const Port& output : signature.outputs) outputs_.push_back({model, &output});
    }
  }

  StageGraph wire() && {
    for (std::size_t model = 0; model < models_.size(); ++model) add(model);
    for (const auto& [to, from] : wires_) {
      if (!used_.contains(to)) explain_unused(to, from);
    }
    list_inputs();
    list_outputs();
    return std::move(whole_);
  }

 private:
  void add(std::size_t model) {
    const StageGraph& stage_graph = models_[model];
    const Signature& signature = stage_graph.signature();
    std::vector<PortRef> feeds;
    feeds.reserve(signature.feed_count());
    for (std::size_t feed = 0; feed < signature.feed_count(); ++feed) {
      feeds.push_back(source_for({model, &signature.feed(feed)}, feed >= signature.inputs.size()));
    }
    const std::size_t first_part = whole_.parts.size();
    const auto moved = [&](const PortRef& source) {
      return source.part ? PortRef{*source.part + first_part, source.port} : feeds[source.port];
    };
    for (std::size_t part = 0; part < stage_graph.parts.size(); ++part) {
      whole_.parts.push_back(stage_graph.parts[part]);
      whole_.labels.push_back(format("model {}", model));
      std::ranges::transform(stage_graph.edges.feeds[part],
                             std::back_inserter(whole_.edges.feeds.emplace_back()), moved);
    }
    for (std::size_t port = 0; port < signature.outputs.size(); ++port) {
      offers_.push_back({{model, &signature.outputs[port]},
                         moved(stage_graph.edges.outputs[port]),
                         signature.is_listed(port)});
    }
  }

  const std::pair<const std::string, std::string>* wire_to(const End& input) const {
    auto wire = wires_.find(input.full_name());
    if (wire == wires_.end()) wire = wires_.find(input.port->name);
    return wire == wires_.end() ? nullptr : &*wire;
  }

  /// The NAME of a wire from "caller.NAME" to `input`.
  std::optional<std::string> renamed(const End& input) const {
    const auto* wire = wire_to(input);
    if (wire == nullptr || !wire->second.starts_with(kFromCaller) || wire->second == kFromCaller) {
      return std::nullopt;
    }
    return wire->second.substr(kFromCaller.size());
  }

  PortRef source_for(const End& input, bool initializer) {
    if (const auto* wire = wire_to(input)) {
      const std::string& from = wire->second;
      const auto named = [&](const End& end) { return end.is_called(from); };
      const auto offer = std::ranges::find_if(offers_.rbegin(), offers_.rend(), named, &Offer::end);
      const auto other = std::ranges::find_if(inputs_, named);
      if (offer != offers_.rend()) {
        used_.insert(wire->first);
        return read(*offer, input);
      }
      if (other != inputs_.end() && std::ranges::none_of(outputs_, named)) {
        used_.insert(wire->first);
        return from_caller(renamed(*other).value_or(other->port->name), input, false, true);
      }
      if (const auto name = renamed(input)) {
        used_.insert(wire->first);
        return from_caller(*name, input, false, true);
      }
    }
    const auto offer =
        std::ranges::find_if(offers_.rbegin(), offers_.rend(), [&](const Offer& earlier) {
          return earlier.listed && earlier.end.port->name == input.port->name;
        });
    if (offer != offers_.rend() && !initializer) return read(*offer, input);
    return from_caller(input.port->name, input, initializer, false);
  }

  static PortRef read(Offer& offer, const End& input) {
    if (!can_feed(*offer.end.port, *input.port)) {
      fail(kInvalid, "Output {}, cannot feed input {}. Put a model between them, or correct wires.",
           offer.end.describe(), input.describe());
    }
    offer.read = true;
    return offer.source;
  }

  /// The pipeline's input `name`, for `input`. Until `list_inputs`, it counts among `unfed_`.
  PortRef from_caller(const std::string& name, const End& input, bool initializer, bool wired) {
    // Weights of different models may share a name, and nothing else.
    const auto known = std::ranges::find_if(unfed_, [&](const Unfed& other) {
      return !initializer && !other.initializer && other.port.name == name;
    });
    const PortRef source{.port = static_cast<std::size_t>(known - unfed_.begin())};
    if (known == unfed_.end()) {
      unfed_.emplace_back(Unfed{*input.port, input, initializer, wired}).port.name = name;
      return source;
    }
    const End& first = known->first;
    const std::string apart =
        format("To keep them apart, add the wire {} from {}.", quote(input.full_name()),
               quote(format("{}{}_{}", kFromCaller, name, input.model)));
    if (!can_feed(known->port, *input.port)) {
      fail(kInvalid, "Input {}, and input {}, would be one input of the pipeline, but differ. {}",
           first.describe(), input.describe(), apart);
    }
    const std::string_view reason = reason_to_differ(*first.port, *input.port);
    if (!wired && !known->wired && !reason.empty()) {
      fail(kInvalid,
           "Input {}, and input {}, have one name but may need different values: {}. {} To feed "
           "both the same value, add the wire {} from {}.",
           first.describe(), input.describe(), reason, apart, quote(input.full_name()),
           quote(first.full_name()));
    }
    narrow(known->port, *input.port);
    return source;
  }

  [[noreturn]] void explain_unused(const std::string& to, const std::string& from) const {
    const auto wire = format("wires feeds {} from {}", quote(to), quote(from));
    if (std::ranges::none_of(inputs_, [&](const End& end) { return end.is_called(to); })) {
      fail(kInvalid, "{}, but no model has that input. The inputs are {}.", wire,
           list_names(inputs_, &End::full_name));
    }
    if (std::ranges::none_of(outputs_, [&](const End& end) { return end.is_called(from); })) {
      fail(kInvalid,
           "{}, but no model has that output. The outputs are {}. For a new input of the pipeline, "
           "write \"caller.NAME\".",
           wire, list_names(outputs_, &End::full_name));
    }
    fail(kInvalid,
         "{}, but that output does not come before that input. Change the order of the models, or "
         "use state to feed the next step.",
         wire);
  }

  void list_inputs() {
    Signature& signature = whole_.edges.signature;
    const auto inputs = std::ranges::count(unfed_, false, &Unfed::initializer);
    std::vector<std::size_t> places;
    for (const Unfed& unfed : unfed_) {
      auto& ports = unfed.initializer ? signature.initializers : signature.inputs;
      places.push_back((unfed.initializer ? inputs : 0) + ports.size());
      const auto same_name = [&](const Unfed& other) { return other.port.name == unfed.port.name; };
      Port& port = ports.emplace_back(unfed.port);
      if (unfed.initializer && std::ranges::count_if(unfed_, same_name) > 1) {
        port.name = unfed.first.full_name();
      }
    }
    for (auto& feeds : whole_.edges.feeds) {
      for (PortRef& source : feeds) {
        if (!source.part) source.port = places[source.port];
      }
    }
  }

  /// An output keeps its name unless a later one has it too.
  void list_outputs() {
    Signature& signature = whole_.edges.signature;
    for (const bool listed : {true, false}) {
      for (auto offer = offers_.begin(); offer != offers_.end(); ++offer) {
        if ((offer->listed && !offer->read) != listed) continue;
        Port& port = signature.outputs.emplace_back(*offer->end.port);
        const auto same_name = [&](const Offer& later) {
          return later.end.port->name == port.name;
        };
        if (std::any_of(offer + 1, offers_.end(), same_name)) port.name = offer->end.full_name();
        whole_.edges.outputs.push_back(offer->source);
        if (!listed) ++signature.unlisted_outputs;
      }
    }
  }

  const std::vector<StageGraph>& models_;
  const std::map<std::string, std::string>& wires_;
  std::vector<End> inputs_;
  std::vector<End> outputs_;
  std::vector<Offer> offers_;  ///< The outputs of the models so far.
  std::vector<Unfed> unfed_;
  std::set<std::string> used_;
  StageGraph whole_;
};

}  // namespace

StageGraph wire_models(const std::vector<StageGraph>& models,
                       const std::map<std::string, std::string>& wires) {
  return Wirer(models, wires).wire();
}

}  // namespace ortlane
