package ortlane;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.nio.file.FileSystems;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** The native memory and the handles that one call's arguments need, until it is closed. */
final class Call implements AutoCloseable {
  /** Fits most calls, and glibc serves this size from a cache that takes no lock. */
  private static final long BLOCK_BYTES = 1024;

  private static final long ALIGNMENT = 16;

  /** Copying less than this is quicker than holding its arena open. */
  private static final long BORROW_BYTES = 4096;

  // An arena would zero its memory, and a confined one costs more than the rest of a call.
  private static final MemorySegment MALLOC = libc("malloc");
  private static final MemorySegment FREE = libc("free");

  private final boolean offloaded;
  private final List<Handle> held = new ArrayList<>(4);
  private List<MemorySegment> borrowed;

  /** The newest block. Each starts with the address of the one before. */
  private long blocks;

  private long next;
  private long end;

  /** An array of structs or pointers. */
  record Array(long address, long count) {}

  /** For a function that returns without waiting for other work. */
  Call() {
    this(false);
  }

  private Call(boolean offloaded) {
    this.offloaded = offloaded;
  }

  /** For a function that may wait, which a virtual thread leaves to a platform thread. */
  static Call waiting() {
    return new Call(Thread.currentThread().isVirtual());
  }

  /** Calls a function that returns an error, and throws that. */
  void invoke(Function function, long... arguments) {
    if (offloaded) {
      Function.check(Offload.await(() -> function.invoke(arguments)));
    } else if (borrowed != null) {
      Function.check(Downcall.invokeBorrowing(function.address(), borrowed, arguments));
    } else {
      Function.check(function.invoke(arguments));
    }
  }

  /** The same for one whose last argument, left out here, is where it puts a word of result. */
  long result(Function function, long... arguments) {
    long out = zeros(Structs.POINTER);
    long[] all = Arrays.copyOf(arguments, arguments.length + 1);
    all[arguments.length] = out;
    invoke(function, all);
    return Memory.getLong(out);
  }

  long hold(Handle handle) {
    long address = handle.acquire();
    held.add(handle);
    return address;
  }

  /** Whether the function may read {@code segment} where it is. If not, it needs a copy. */
  boolean borrow(MemorySegment segment) {
    // A confined segment would not be accessible to the thread that an offloaded call runs on.
    if (offloaded || !segment.isNative() || segment.byteSize() < BORROW_BYTES) {
      return false;
    }
    if (borrowed == null) {
      borrowed = new ArrayList<>();
    }
    return borrowed.size() < Downcall.MAX_BORROWED && borrowed.add(segment);
  }

  /** Memory that is not initialised. */
  long allocate(long bytes) {
    if (bytes > BLOCK_BYTES / 2) {
      return newBlock(bytes);
    }
    if (next == 0 || bytes > end - next) {
      next = newBlock(BLOCK_BYTES - ALIGNMENT);
      end = next + BLOCK_BYTES - ALIGNMENT;
    }
    long address = next;
    next += (bytes + ALIGNMENT - 1) & -ALIGNMENT;
    return address;
  }

  /** For structs, whose sizes are multiples of a word. */
  long zeros(long bytes) {
    long address = allocate(bytes);
    for (long offset = 0; offset < bytes; offset += Long.BYTES) {
      Memory.setLong(address + offset, 0);
    }
    return address;
  }

  long longs(long[] values) {
    long address = allocate((long) values.length * Long.BYTES);
    for (int i = 0; i < values.length; i++) {
      Memory.setLong(address + (long) i * Long.BYTES, values[i]);
    }
    return address;
  }

  /** A copy, followed by a NUL. */
  long bytes(byte[] values) {
    long address = allocate(values.length + 1L);
    MemorySegment.copy(values, 0, Memory.ALL, JAVA_BYTE, address, values.length);
    Memory.ALL.set(JAVA_BYTE, address + values.length, (byte) 0);
    return address;
  }

  long text(String text) {
    if (text.indexOf('\0') >= 0) {
      throw OrtlaneException.invalid(
          "A name or option cannot hold a NUL, as \"%s\" does.", text.replace("\0", "\\0"));
    }
    return bytes(text.getBytes(UTF_8));
  }

  static String nativePath(Path path) {
    if (path.getFileSystem() != FileSystems.getDefault()) {
      throw OrtlaneException.invalid(
          "%s is not a file of the operating system. Copy it out, or load a model from its bytes.",
          path.toUri());
    }
    return path.toString();
  }

  @Override
  public void close() {
    while (blocks != 0) {
      long block = blocks;
      blocks = Memory.getLong(block);
      Downcall.invoke(FREE, block);
    }
    for (int i = 0; i < held.size(); i++) {
      held.get(i).release();
    }
  }

  private long newBlock(long bytes) {
    long block = Downcall.invoke(MALLOC, ALIGNMENT + bytes);
    if (block == 0) {
      throw new OrtlaneException(
          ErrorCode.OUT_OF_MEMORY, "There is no host memory for " + bytes + " bytes of arguments.");
    }
    Memory.setLong(block, blocks);
    blocks = block;
    return block + ALIGNMENT;
  }

  private static MemorySegment libc(String name) {
    return Linker.nativeLinker().defaultLookup().find(name).orElseThrow();
  }
}
