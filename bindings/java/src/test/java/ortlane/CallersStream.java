package ortlane;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static org.junit.jupiter.api.Assertions.assertEquals;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;

/** A CUDA stream of the calling program. It and its memory last until the process ends. */
final class CallersStream {
  private static final long NON_BLOCKING = 1;

  @SuppressWarnings("restricted")
  private final SymbolLookup driver = SymbolLookup.libraryLookup("libcuda.so.1", Arena.global());

  private final long out = Arena.global().allocate(Long.BYTES, Long.BYTES).address();
  final long handle;

  CallersStream() {
    call("cuInit", 0);
    call("cuDeviceGet", out, 0);
    call("cuDevicePrimaryCtxRetain", out, Memory.getInt(out));
    call("cuCtxSetCurrent", Memory.getLong(out));
    call("cuStreamCreate", out, NON_BLOCKING);
    handle = Memory.getLong(out);
  }

  long allocate(long floats) {
    call("cuMemAlloc_v2", out, floats * Float.BYTES);
    return Memory.getLong(out);
  }

  /** Queues the copy. The driver has read pageable memory by the time that it returns. */
  void write(long device, float[] values) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment host = arena.allocateFrom(JAVA_FLOAT, values);
      call("cuMemcpyHtoDAsync_v2", device, host.address(), host.byteSize(), handle);
    }
  }

  float[] read(long device, long floats) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment host = arena.allocate(JAVA_FLOAT, floats);
      call("cuMemcpyDtoHAsync_v2", host.address(), device, host.byteSize(), handle);
      call("cuStreamSynchronize", handle);
      return host.toArray(JAVA_FLOAT);
    }
  }

  private void call(String name, long... arguments) {
    assertEquals(0, (int) Downcall.invoke(driver.find(name).orElseThrow(), arguments), name);
  }
}
