#pragma once

// Writes expressions as CUDA statements.

#include <map>
#include <set>

#include "compiler/program.h"

namespace ortlane::compiler {

/// Writes each distinct expression once. Loads of neighbouring elements become one vector load, and
/// move ahead of the computation as far as they may, so that they are in flight together.
class KernelWriter {
 public:
  /// The statements of one function, in the order in which they should run.
  struct Text {
    std::string before_wait;  ///< Index arithmetic and loads of weights.
    std::string after_wait;   ///< Other loads.
    std::string body;
  };

  /// The loads that move ahead may take `registers` in all.
  KernelWriter(const Program& program, int registers) : program_(program), budget_(registers) {}

  /// The tensors, in the order of the kernel's pointers `p[0]`, `p[1]` and so on.
  const std::vector<TensorId>& arguments() const { return arguments_; }
  std::string pointer(TensorId id);

  /// An `int` that `text` gives, from 0 up to `extent`. Unless `is_local`, the text is valid
  /// from the start of the function.
  Index variable(const std::string& text, std::int64_t extent, bool is_local = false);
  /// A value that the caller has defined.
  Expr named(const std::string& text, DType dtype);
  std::string new_name(char prefix) { return prefix + std::to_string(names_++); }

  std::string write(const Index& index) { return value_of(index).text; }
  /// The address in global memory of an aligned vector. One outside the tensor becomes one inside.
  std::string write_address(TensorId id, const Index& start, std::int64_t count) {
    return address_of(id, start, count, Bounds::clamped).text;
  }
  /// Returns the name of each value.
  std::vector<std::string> write(const std::vector<Expr>& values);
  /// The 32-bit words that hold these values as `dtype`.
  std::vector<std::string> pack(const std::vector<Expr>& values, DType dtype);
  /// One store for each lane of a vector, done by the threads for which `condition` holds.
  void store(const std::vector<Store>& lanes, const std::string& condition = {});

  void line(const std::string& text) { body_.push_back({text}); }
  /// What is defined until `close` is not visible afterwards.
  void open(const std::string& heading);
  void close();

  /// For a tensor that a later loop of the kernel reads. Each group has `size` elements of it, at
  /// `shared` if that is not empty.
  void pass_on(TensorId id, std::int64_t size, const std::string& shared);
  /// Starts a loop. If it reads what other threads have stored, `barrier` goes here.
  void begin_loop(const std::string& barrier);
  bool is_reread(TensorId id) const { return passed_on_.at(id).is_reread; }

  /// Ends the function.
  Text take();

 private:
  enum class Bounds { clamped, guarded };
  enum class Section { before_wait, after_wait, body };

  struct Value {
    std::string text;
    Section section = Section::before_wait;
  };

  struct Line {
    std::string text;
    TensorId only_if_reread = -1;
  };

  struct PassedOn {
    std::int64_t size = 0;
    std::string shared{};
    std::map<std::uint64_t, std::string> in_registers{};  ///< By the hash of the element's place.
    bool needs_barrier = false;  ///< It has been stored since the last barrier.
    bool is_of_this_loop = false;
    bool is_reread = false;
  };

  Value remember(std::uint64_t hash, std::string_view type, const std::string& text,
                 Section section);
  Value value_of(const Atom& atom);
  Value value_of(const Index& index);
  std::string value_of(const Expr& value);
  std::string operation(const Expr& value);
  std::string element(const Expr& load);
  Value address_of(TensorId id, const Index& start, std::int64_t count, Bounds bounds);
  Value address_in_port(TensorId id, const Index& start, std::int64_t count);
  Value address_in_shared(TensorId id, const Index& start);
  bool may_be_vector(TensorId id, const Index& start, std::int64_t count) const;
  std::string vector_load(TensorId id, const Index& start, std::int64_t count);
  void store_run(const std::vector<Store>& lanes, const std::string& condition);

  const Program& program_;
  int budget_;
  int registers_ = 0;
  int names_ = 0;
  std::vector<TensorId> arguments_;
  std::vector<Value> variables_;
  std::vector<std::string> named_;
  std::map<std::uint64_t, Value> known_;
  std::vector<std::vector<std::uint64_t>> scopes_;
  std::set<std::uint64_t> wanted_;  ///< The loads of the expressions that are being written.
  std::map<TensorId, PassedOn> passed_on_;
  std::array<std::string, 2> hoisted_;
  std::vector<Line> body_;
  std::size_t barrier_line_ = 0;
  std::string barrier_;
};

/// The C type in which values of `dtype` compute.
std::string_view type_name(DType dtype);
/// `a` and `b` under a binary operation.
std::string combined(Op op, DType dtype, const std::string& a, const std::string& b);

/// The stores of `loop` for each lane of a vector, as `KernelWriter::store` takes them.
void write_stores(KernelWriter& writer, const Loop& loop, const std::vector<Indices>& lanes,
                  const std::vector<Expr>& accumulators, const std::string& condition = {});

}  // namespace ortlane::compiler
