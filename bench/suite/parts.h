#pragma once

#include "setup.h"
#include "throughput.h"

namespace ortlane {

// Calls without batching or state.
void bench_rotation(const Setup& setup, Table& table);
void bench_eager(const Setup& setup, Table& table);
void bench_new_shapes(const Setup& setup, Table& table);
void bench_new_widths(const Setup& setup, Table& table);
void bench_memory(const Setup& setup, Table& table);
void bench_overhead(const Setup& setup, Table& table);
/// What histograms, the trace and NVTX add to a call.
void bench_observing(const Setup& setup, Table& table);

/// Six models, small and large, from 1 to 64 callers.
void bench_grid(const Setup& setup, Table& table);
/// A call beside a bare launch of its graph.
void bench_launch(const Setup& setup, Table& table);
/// The time and the GPU memory that each case takes to be ready.
void bench_start(const Setup& setup, Table& table);

/// Single chess positions from many callers, and from one.
void bench_positions(const Setup& setup, Table& table);
/// Packed chess positions at every batch size.
void bench_packed(const Setup& setup, Table& table);
/// Texts of many lengths from many callers.
void bench_texts(const Setup& setup, Table& table);
/// Batches of 8-bit images.
void bench_images(const Setup& setup, Table& table);
/// A large intermediate, and small stages.
void bench_pipelines(const Setup& setup, Table& table);
/// Voice detection on many streams.
void bench_vad(const Setup& setup, Table& table);
/// Memory over 10,000 sequences.
void bench_sequences(const Setup& setup, Table& table);
/// A decoder whose cache grows.
void bench_decode(const Setup& setup, Table& table);
/// Many sequences of the zoo's distilgpt2, at different lengths.
void bench_generation(const Setup& setup, Table& table);

}  // namespace ortlane
