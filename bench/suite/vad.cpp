#include <algorithm>
#include <atomic>
#include <fstream>

#include "call_set.h"
#include "core/samples.h"
#include "core/text.h"
#include "parts.h"
#include "platform/memory.h"

namespace ortlane {
namespace {

constexpr std::int64_t kContext = 64;
constexpr std::int64_t kChunk = 512;
constexpr std::int64_t kSteps = 64;
constexpr std::int64_t kStateSize = 128;
constexpr std::int64_t kRate = 16'000;

/// Many streams of two seconds, each from its own place in one recording.
class Streams {
 public:
  Streams(const Setup& setup, const RunFunction& plain)
      : count_(setup.scaled(256, 8)), expected_(setup.tolerance()) {
    constexpr std::int64_t kApart = 3'571;
    const auto audio = read_wave(setup.folder / "speech.wav", count_ * kApart + kSteps * kChunk);
    for (std::int64_t step = 0; step < kSteps; ++step) {
      const Tensor& chunk = chunks_.emplace_back(
          Tensor::empty(DType::float32, {static_cast<std::int64_t>(count_), kContext + kChunk}));
      auto next = chunk.values<float>().begin();
      for (std::size_t stream = 0; stream < count_; ++stream) {
        for (std::int64_t at = step * kChunk - kContext; at < (step + 1) * kChunk; ++at) {
          *next++ = at < 0 ? 0 : static_cast<float>(audio[stream * kApart + at]) / 32'768;
        }
      }
    }
    ThreadSamples untimed(0, 0, {});
    expected_.add(run_steps_plain(plain, 0, count_, untimed));
    expected_.require_distinct_rows(Coverage::whole);
  }

  std::size_t count() const { return count_; }
  Inputs example() const { return {{"input", chunk(0, 0, 1)}}; }

  /// One stream after another, with its state passing through the host.
  ThroughputCase plain_case(const RunFunction& plain, int callers) const {
    const auto next = std::make_shared<std::atomic<std::size_t>>(0);
    return {"plain", callers, 1, [this, plain, next](ThreadSamples& timed, Coverage) {
              do {
                const std::size_t stream = (*next)++ % count_;
                timed.check(expected_.matches(run_steps_plain(plain, stream, 1, timed), stream, 1));
              } while (timed.time_left());
            }};
  }

  /// Opens a sequence for each stream, steps them all in each call, and closes them.
  ThroughputCase together(const Model& model) const {
    const auto drive = [this, model](ThreadSamples& timed, Coverage) {
      do {
        const auto sequences = open(model, count_);
        const Outputs got = run_steps(0, count_, timed, [&](const TensorView& samples) {
          return model.run_sequences(sequences, {{"input", samples}});
        });
        timed.check(expected_.matches(got, 0, count_));
        for (const Sequence& sequence : sequences) sequence.close();
      } while (timed.time_left());
    };
    return {"ortlane", 1, count_, drive, model};
  }

  /// Each caller has its share of the streams, and keeps one step of each submitted.
  ThroughputCase submitted(const Model& model, int callers) const {
    const auto drive = [this, model, share = count_ / callers](ThreadSamples& timed, Coverage) {
      const std::size_t first = timed.caller() * share;
      do {
        timed.check(
            expected_.matches(run_steps_submitted(model, first, share, timed), first, share));
      } while (timed.time_left());
    };
    return {"ortlane", callers, 1, drive, model};
  }

 private:
  /// Of the 16-bit mono file that bench/speech.py writes.
  static std::vector<std::int16_t> read_wave(const std::filesystem::path& path, std::size_t count) {
    constexpr int kHeaderBytes = 44;
    std::vector<std::int16_t> samples(count);
    std::ifstream file(path, std::ios::binary);
    if (!file.seekg(kHeaderBytes)
             .read(reinterpret_cast<char*>(samples.data()),
                   static_cast<std::streamsize>(2 * count))) {
      fail(ErrorCode::invalid_argument, "Cannot read {}. Run bench/models.py generate.",
           quote(path.string()));
    }
    return samples;
  }

  static std::vector<Sequence> open(const Model& model, std::size_t count) {
    std::vector<Sequence> sequences;
    while (sequences.size() < count) sequences.push_back(model.sequence());
    return sequences;
  }

  /// Room for each stream's probability of speech at every step. One step alone cannot tell streams
  /// apart.
  static Tensor new_probabilities(std::size_t count) {
    return Tensor::empty(DType::float32, {static_cast<std::int64_t>(count), kSteps});
  }

  static void note(const Tensor& probabilities, std::size_t first, std::int64_t step,
                   const Outputs& got) {
    std::size_t row = first;
    for (const float probability : got["output"].values<float>()) {
      probabilities.values<float>()[row++ * kSteps + step] = probability;
    }
  }

  TensorView chunk(std::int64_t step, std::size_t first, std::size_t count) const {
    return rows_of(chunks_[step].view(), first, count);
  }

  template <class Step>
  Outputs run_steps(std::size_t first, std::size_t count, ThreadSamples& timed,
                    const Step& run) const {
    const Tensor probabilities = new_probabilities(count);
    for (std::int64_t step = 0; step < kSteps; ++step) {
      const auto began = Clock::now();
      const Outputs got = run(chunk(step, first, count));
      timed.add(began);
      note(probabilities, 0, step, got);
    }
    return Outputs({{"probabilities", probabilities}});
  }

  Outputs run_steps_plain(const RunFunction& plain, std::size_t first, std::size_t count,
                          ThreadSamples& timed) const {
    Tensor state = zero_tensor(DType::float32, {2, static_cast<std::int64_t>(count), kStateSize});
    return run_steps(first, count, timed, [&](const TensorView& samples) {
      Outputs got = plain({{"input", samples}, {"state", state}, {"sr", TensorView(&kRate, {})}});
      state = got["stateN"];
      return got;
    });
  }

  Outputs run_steps_submitted(const Model& model, std::size_t first, std::size_t count,
                              ThreadSamples& timed) const {
    const Tensor probabilities = new_probabilities(count);
    const auto sequences = open(model, count);
    std::vector<std::optional<Future>> futures(count);
    std::vector<Clock::time_point> began(count);
    for (std::int64_t step = 0; step <= kSteps; ++step) {
      for (std::size_t row = 0; row < count; ++row) {
        if (step > 0) {
          note(probabilities, row, step - 1, futures[row]->get());
          timed.add(began[row]);
        }
        if (step == kSteps) continue;
        began[row] = Clock::now();
        futures[row] = sequences[row].submit({{"input", chunk(step, first + row, 1)}});
      }
    }
    return Outputs({{"probabilities", probabilities}});
  }

  std::size_t count_;
  std::vector<Tensor> chunks_;  ///< For each step, a row of each stream.
  ExpectedOutputs expected_;
};

Model load_detector(const Setup& setup, const std::string& name, const Streams& streams) {
  Model model = setup.load(name, {.max_batch = static_cast<std::int64_t>(streams.count()),
                                  .state = {{"state", "stateN"}},
                                  .constants = {{"sr", Tensor::copy_of(TensorView(&kRate, {}))}}});
  model.warm_up(streams.example());
  return model;
}

void count_bytes(const Throughput& together, const Throughput& submitted) {
  // Besides its samples, a row takes up the addresses from which and to which its state is copied.
  constexpr double kUp = (kContext + kChunk) * sizeof(float) + 2 * sizeof(std::uint64_t);
  Table::fact(format("Bytes up / down for a step: {:.1f} / {:.1f}, and with submit's padding rows "
                     "{:.1f} / {:.1f}. Target {} / 4, which leaves none for state",
                     together.bytes_uploaded, together.bytes_downloaded, submitted.bytes_uploaded,
                     submitted.bytes_downloaded, kUp),
              together.bytes_uploaded <= kUp && together.bytes_downloaded <= sizeof(float));
}

/// In KiB.
struct Memory {
  Memory(const Model& of, Device* device)
      : process(platform::resident_memory().now >> 10U),
        pinned(of.stats().pinned_bytes >> 10U),
        model(of.stats().device_bytes >> 10U),
        free(device != nullptr ? device->free_bytes() >> 10U : 0) {}

  std::size_t process;
  std::size_t pinned;
  std::size_t model;
  std::size_t free;
};

}  // namespace

void bench_vad(const Setup& setup, Table& table) {
  for (const std::string name : {"silero_vad", "silero_vad_16k_op15"}) {
    const RunFunction plain = setup.plain(name);
    const Streams streams(setup, plain);
    const Model model = load_detector(setup, name, streams);
    const auto results = benchmark_throughput(
        {streams.plain_case(plain, 8), streams.together(model), streams.submitted(model, 4)},
        setup.time());
    const std::string title = format("{}, {} streams", name, streams.count());
    table.row(title + " in run_sequences", results[0], results[1], 20);
    table.row(title + " submitted by 4 threads", results[0], results[2], 0);
    if (setup.device != nullptr) count_bytes(results[1], results[2]);
  }
}

void bench_sequences(const Setup& setup, Table& table) {
  const Streams streams(setup, setup.plain("silero_vad"));
  const Model model = load_detector(setup, "silero_vad", streams);
  const ThroughputCase bench_case = streams.together(model);
  const auto go_through = [&](std::size_t sequences) {
    const BenchCase once{
        .drive = [&](ThreadSamples& timed) { bench_case.drive(timed, Coverage::whole); }};
    const auto rounds = static_cast<int>((sequences + streams.count() - 1) / streams.count());
    table.check("sequences", bench_case.name,
                benchmark_interleaved({once}, {.rounds = rounds})[0].correct);
    return Memory(model, setup.device);
  };
  const std::size_t count = setup.scaled(10'000, 100);
  const Memory warm = go_through(count / 10);
  const Memory later = go_through(count);
  // The state of 10,000 sequences is ten times this much.
  constexpr std::size_t kSlack = 1024;
  Table::fact(
      format("{} sequences opened, stepped and closed, in KiB before / after: process {} / {}, "
             "pinned {} / {}, model {} / {}, free on the GPU {} / {}. Target flat",
             count, warm.process, later.process, warm.pinned, later.pinned, warm.model, later.model,
             warm.free, later.free),
      later.process <= warm.process + kSlack && later.pinned <= warm.pinned &&
          later.model <= warm.model && later.free >= warm.free && model.stats().sequences == 0);
}

}  // namespace ortlane
