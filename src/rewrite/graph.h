#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "onnx/structure.h"
#include "rewrite/fact.h"
#include "rewrite/node.h"
#include "rewrite/peak.h"

namespace ortlane::rewrite {

/// A model's main graph, open to change. Subgraphs, functions and unknown fields pass through.
///
/// A pass only adds nodes that give an old value anew. Whatever that leaves unread is then dropped,
/// so no pass can take away a value that something else needs. Nor does a pass make weights: it
/// adds the nodes that compute them, which ONNX Runtime folds and the cache keeps.
class Graph {
 public:
  /// `structure` and `find_peak` must outlive this. `dimensions` is the option. Throws
  /// `invalid_model`.
  Graph(const Structure& structure, const std::map<std::string, std::int64_t>& dimensions,
        const FindPeak& find_peak);

  std::int64_t opset() const { return opset_; }
  const Facts& facts() const { return facts_; }
  const Fact& operator[](const std::string& value) const { return facts_[value]; }
  /// The largest magnitude in a float32 initializer, which this may have to read. Else 0.
  float peak(const std::string& value) const;

  /// Offers each node in order to `replace`, which returns whether it has added others in its
  /// place. A node whose output has been given by then is left out. Returns how many it replaced.
  int sweep(const std::function<bool(const Node&)>& replace);

  /// Of the graph as the sweep found it.
  const std::vector<Node>& nodes() const { return nodes_; }
  std::vector<const Node*> readers(const std::string& value) const;
  /// Whether one node reads it, once, and it is no output.
  bool is_private(const std::string& value) const;

  // The rest is for use during a sweep.

  /// The node that gives `value`, if it is one of `ops` and the sweep has passed it.
  const Node* producer(const std::string& value, std::string_view ops) const;
  void add(Node node);
  void define(Names outputs, const std::string& op, Names inputs,
              const std::string& attributes = {});
  /// These three return the name of a new value.
  std::string compute(const std::string& op, Names inputs, const std::string& attributes = {});
  std::string real(DType dtype, const Shape& shape, float fill);
  std::string integers(const Integers& values);
  std::string new_name();
  /// Whether `new_name` gave it, to this graph or an earlier form of it.
  static bool is_our_name(std::string_view name) { return name.starts_with(kStem); }

  Structure structure() const;

 private:
  static constexpr std::string_view kStem = "ortlane";

  void read_model(const std::map<std::string, std::int64_t>& dimensions);
  void read_graph_field(const wire::Field& field, std::string_view encoded);
  void add_initializer(std::string tensor);
  void bypass_identities();
  /// Sorts the nodes, drops those that no output needs, and finds the readers.
  void tidy();

  const Structure& original_;
  std::string model_fields_;
  std::string graph_fields_;
  std::int64_t opset_ = 0;
  bool imports_contrib_ = false;
  std::vector<std::string_view> inputs_;  ///< Each is a `ValueInfoProto`.
  std::set<std::string> outputs_;
  std::vector<std::pair<std::string, std::string>> initializers_;  ///< Names and `TensorProto`s.
  std::unordered_map<std::string, std::function<float()>> peaks_;
  Facts facts_;

  std::vector<Node> nodes_;
  std::multimap<std::string_view, const Node*> readers_;
  std::deque<Node> added_;
  std::unordered_map<std::string_view, const Node*> producers_;
  std::string prefix_;  ///< No name in the model has it.
  int names_ = 0;
};

}  // namespace ortlane::rewrite
