#include "exec/stage_graph.h"

#include <algorithm>

namespace ortlane {

StageGraph StageGraph::of(std::shared_ptr<Stage> stage) {
  StageEdges edges{.signature = stage->signature(), .feeds = {{}}, .outputs = {}};
  for (std::size_t port = 0; port < edges.signature.feed_count(); ++port) {
    edges.feeds.front().push_back({.port = port});
  }
  for (std::size_t port = 0; port < edges.signature.outputs.size(); ++port) {
    edges.outputs.push_back({0, port});
  }
  return {{std::move(stage)}, std::move(edges)};
}

const Stage& StageGraph::main_part() const {
  return **std::ranges::min_element(parts, {}, [](const auto& part) {
    return std::pair(part->device() == nullptr, part->provider_device() == nullptr);
  });
}

Location StageGraph::location() const {
  const Stage& main = main_part();
  if (main.device() != nullptr) return main.device()->location();
  return main.provider_device() != nullptr ? main.provider_device()->location() : Location::cpu();
}

bool StageGraph::is_read_only_beside(const Stage& like, const PortRef& source) const {
  for (std::size_t part = 0; part < parts.size(); ++part) {
    for (std::size_t feed = 0; feed < edges.feeds[part].size(); ++feed) {
      if (edges.feeds[part][feed] != source) continue;
      const Stage& reader = *parts[part];
      if (reader.device() != like.device() || reader.provider_device() != like.provider_device() ||
          reader.capture_rules().feeds[feed] == FeedRole::by_value ||
          reader.capture_rules().role_in_plans(feed) == FeedRole::by_value) {
        return false;
      }
    }
  }
  return like.device() != nullptr || like.provider_device() != nullptr;
}

bool can_feed(const Port& output, const Port& input) {
  if (output.kind != input.kind || output.dtype != input.dtype ||
      output.key_dtype != input.key_dtype) {
    return false;
  }
  // ONNX Runtime shows an unknown rank as a scalar's.
  if (!output.shape || !input.shape || output.shape->empty() || input.shape->empty()) return true;
  return std::ranges::equal(*output.shape, *input.shape, [](const auto& one, const auto& other) {
    return one.size < 0 || other.size < 0 || one.size == other.size;
  });
}

namespace {

Input renamed(const Input& input, const std::string& name) {
  if (input.value().kind() == Value::Kind::none) return {name, input.tensor()};
  return {name, input.value()};
}

}  // namespace

/// One output of one part.
struct StageGraphWalker::Cell {
  const Fetch* fetch = nullptr;
  int readers = 0;
  Value value;

  bool wanted() const { return fetch != nullptr || readers > 0; }
};

StageGraphWalker::StageGraphWalker(StageEdges edges, std::vector<const Signature*> parts,
                                   const StaysOnDevice& stays_on_device)
    : edges_(std::move(edges)), parts_(std::move(parts)) {
  for (std::size_t part = 0; part < parts_.size(); ++part) {
    first_cell_.push_back(stays_on_device_.size());
    for (std::size_t port = 0; port < parts_[part]->outputs.size(); ++port) {
      stays_on_device_.push_back(is_numeric_tensor(parts_[part]->outputs[port]) &&
                                 stays_on_device({part, port}));
    }
  }
}

std::vector<bool> StageGraphWalker::find_needed(const Request& request,
                                                std::vector<Cell>& cells) const {
  for (const Fetch& fetch : request.fetches) {
    cells[cell_of(edges_.outputs[fetch.port])].fetch = &fetch;
  }
  std::vector<bool> needed(parts_.size());
  for (std::size_t part = parts_.size(); part-- > 0;) {
    const auto own = std::span(cells).subspan(first_cell_[part], parts_[part]->outputs.size());
    needed[part] = edges_.writers.contains(part) || std::ranges::any_of(own, &Cell::wanted);
    for (const PortRef& source : edges_.feeds[part]) {
      if (needed[part] && source.part) ++cells[cell_of(source)].readers;
    }
  }
  return needed;
}

std::vector<Value> StageGraphWalker::walk(const Request& request, const RunPart& run_part) const {
  std::vector<Cell> cells(stays_on_device_.size());
  const std::vector<bool> needed = find_needed(request, cells);
  for (std::size_t part = 0; part < parts_.size(); ++part) {
    if (!needed[part]) continue;
    Request own = request;
    own.feeds.clear();
    own.fetches.clear();
    Inputs inputs;
    inputs.reserve(edges_.feeds[part].size());
    for (const PortRef& source : edges_.feeds[part]) {
      const std::string& name = parts_[part]->feed(own.feeds.size()).name;
      const Input* feed = nullptr;
      if (source.part) {
        Cell& cell = cells[cell_of(source)];
        if (cell.value.kind() != Value::Kind::none) feed = &inputs.emplace_back(name, cell.value);
        if (--cell.readers == 0 && cell.fetch == nullptr) cell.value = {};
      } else if (request.feeds[source.port] != nullptr) {
        feed = &inputs.emplace_back(renamed(*request.feeds[source.port], name));
      }
      own.feeds.push_back(feed);
    }
    for (std::size_t port = 0; port < parts_[part]->outputs.size(); ++port) {
      const std::size_t cell = cell_of({part, port});
      if (!cells[cell].wanted()) continue;
      const Fetch* given = cells[cell].fetch;
      own.fetches.push_back(given != nullptr ? Fetch{port, given->into, given->on_device}
                                             : Fetch{port, nullptr, stays_on_device_[cell]});
    }
    auto values = run_part(part, own);
    for (std::size_t index = 0; index < values.size(); ++index) {
      cells[cell_of({part, own.fetches[index].port})].value = std::move(values[index]);
    }
  }
  std::vector<Value> values;
  values.reserve(request.fetches.size());
  for (const Fetch& fetch : request.fetches) {
    values.push_back(std::move(cells[cell_of(edges_.outputs[fetch.port])].value));
  }
  return values;
}

}  // namespace ortlane
