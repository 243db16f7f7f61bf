// The network back end of a chess engine. Search threads add positions, compute, and read policy
// and value. Their batches are merged, and travel packed: 1,120 bytes a position instead of 14,336.
//
// Usage: chess_backend MODEL POSITIONS, with one position a line in Forsyth-Edwards notation.
// The model takes float16 "planes" [batch,112,8,8], and gives "policy" [batch,1858] and "wdl"
// [batch,3].

#include <algorithm>
#include <array>
#include <fstream>
#include <future>
#include <iostream>
#include <ortlane/ortlane.hpp>
#include <sstream>
#include <stdexcept>
#include <tuple>
#include <utility>
#include <vector>

namespace {

using ortlane::Float16;

constexpr ortlane::DType kHalf = ortlane::DType::float16;
constexpr int kPlanes = 112;
constexpr int kMoves = 1858;
constexpr int kThreads = 4;
constexpr int kSearchBatch = 16;  // The most positions that one search thread gathers.

/// `value` on the squares in `mask`, where a1 is bit 0, and 0 on the others.
struct Plane {
  std::uint64_t mask = 0;
  float value = 1;
};
using Position = std::array<Plane, kPlanes>;

ortlane::Model load_network(const char* path) {
  auto model = ortlane::Model::load(path, {.max_batch = kThreads * kSearchBatch,
                                           .preprocess = {{"planes", ortlane::BitPlanes{}}}});
  model.warm_up_shapes({{"planes.masks", {1, kPlanes}}, {"planes.values", {1, kPlanes}}});
  return model;
}

/// One search thread's batch. Positions are written straight into its slot, and results to the
/// front of buffers that have room for the largest batch.
class Computation {
 public:
  explicit Computation(const ortlane::Model& network)
      : slot_(network.slot({{"planes.masks", {kSearchBatch, kPlanes}},
                            {"planes.values", {kSearchBatch, kPlanes}}})),
        options_{.into = {{"policy", network.buffer(kHalf, {kSearchBatch, kMoves})},
                          {"wdl", network.buffer(kHalf, {kSearchBatch, 3})}}} {}

  void add(const Position& position) {
    const auto masks = slot_.input("planes.masks").values<std::uint64_t>();
    const auto values = slot_.input("planes.values").values<Float16>();
    for (int plane = 0; plane < kPlanes; ++plane) {
      masks[rows_ * kPlanes + plane] = position[plane].mask;
      values[rows_ * kPlanes + plane] = Float16(position[plane].value);
    }
    ++rows_;
  }

  /// Evaluates what has been added since the last time.
  void compute() { results_ = slot_.run(std::exchange(rows_, 0), options_); }

  float policy(int row, int move) const { return read("policy", row * kMoves + move); }
  /// The chance of a win, less that of a loss.
  float value(int row) const { return read("wdl", row * 3) - read("wdl", row * 3 + 2); }

 private:
  float read(std::string_view output, int at) const {
    return static_cast<float>(results_[output].values<Float16>()[at]);
  }

  ortlane::Slot slot_;
  ortlane::RunOptions options_;
  int rows_ = 0;
  ortlane::Outputs results_;
};

/// As the side to move sees it. The planes of earlier positions stay empty.
Position encode(const std::string& line) {
  std::string board, side, castling, passant;
  float quiet_plies = 0;
  if (!(std::istringstream(line) >> board >> side >> castling >> passant >> quiet_plies)) {
    throw std::invalid_argument("This is not a position in Forsyth-Edwards notation: " + line);
  }
  const bool black = side == "b";
  const std::string_view pieces = black ? "pnbrqkPNBRQK" : "PNBRQKpnbrqk";
  const std::string_view castles = black ? "qkQK" : "QKqk";
  const auto full_if = [](bool set) { return set ? ~std::uint64_t{0} : 0; };

  Position position;
  unsigned square = 0;  // The notation starts at a8, which is Black's a1.
  for (const char letter : board) {
    if (const auto piece = pieces.find(letter); piece != std::string_view::npos && square < 64) {
      position[piece].mask |= std::uint64_t{1} << (square++ ^ (black ? 0U : 56U));
    } else if (letter != '/') {
      square += letter - '0';
    }
  }
  for (int right = 0; right < 4; ++right) {
    position[104 + right].mask = full_if(castling.find(castles[right]) != std::string::npos);
  }
  position[108].mask = full_if(black);
  position[109] = {full_if(true), quiet_plies / 100};
  position[111].mask = full_if(true);
  return position;
}

struct Leaf {
  Position position;
  int best_move = 0;
  float logit = 0;
  float value = 0;
};

/// Stands in for a search, whose batches are of whatever size it could gather.
void search(const ortlane::Model& network, std::span<Leaf> leaves) {
  Computation computation(network);
  for (std::size_t gathered = 1; !leaves.empty(); gathered = gathered % kSearchBatch + 1) {
    const auto batch = leaves.first(std::min(gathered, leaves.size()));
    leaves = leaves.subspan(batch.size());
    for (const Leaf& leaf : batch) computation.add(leaf.position);
    computation.compute();
    for (int row = 0; Leaf& leaf : batch) {
      for (int move = 0; move < kMoves; ++move) {
        const float logit = computation.policy(row, move);
        if (move == 0 || logit > leaf.logit)
          std::tie(leaf.best_move, leaf.logit) = std::pair(move, logit);
      }
      leaf.value = computation.value(row++);
    }
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("Usage: chess_backend MODEL POSITIONS");
  std::ifstream file(argv[2]);
  if (!file) throw std::invalid_argument(std::string("Cannot read ") + argv[2]);
  const auto network = load_network(argv[1]);
  std::vector<Leaf> leaves;
  for (std::string line; std::getline(file, line);) leaves.push_back({encode(line)});

  std::vector<std::future<void>> threads;
  for (std::size_t thread = 0; thread < kThreads; ++thread) {
    const std::span share(leaves.data() + leaves.size() * thread / kThreads,
                          leaves.data() + leaves.size() * (thread + 1) / kThreads);
    threads.push_back(std::async(std::launch::async, search, network, share));
  }
  for (auto& thread : threads) thread.get();

  for (const Leaf& leaf : leaves) {
    std::cout << "move " << leaf.best_move << " logit " << leaf.logit << " value " << leaf.value
              << '\n';
  }
  std::cout << network.report().text();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
