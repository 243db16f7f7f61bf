package ortlane;

import java.lang.System.Logger;
import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.locks.LockSupport;

/**
 * Carries the library's messages to a logger. They wait in a queue, because a worker that called
 * into Java during the JVM's exit could crash it. A thread polls the queue, because that exit waits
 * for one that is blocked in native code.
 */
final class Log {
  private static final List<Level> LEVELS =
      List.of(Level.DEBUG, Level.INFO, Level.WARNING, Level.ERROR);
  private static final Duration PAUSE = Duration.ofMillis(100);

  private static Logger logger;
  private static Thread carrier;

  private Log() {}

  static synchronized void sendTo(Logger next) {
    deliver();
    logger = next;
    if (next == null) {
      Function.LOG_TO_NOWHERE.invoke();
      return;
    }
    Level least = next.isLoggable(Level.DEBUG) ? Level.DEBUG : Level.INFO;
    Function.check(Function.LOG_TO_QUEUE.invoke(LEVELS.indexOf(least)));
    if (carrier == null) {
      carrier =
          Thread.ofPlatform()
              .name("ortlane-log")
              .daemon()
              .inheritInheritableThreadLocals(false)
              .start(Log::carry);
    }
  }

  private static void carry() {
    while (true) {
      LockSupport.parkNanos(PAUSE.toNanos());
      deliver();
    }
  }

  private static synchronized void deliver() {
    while (logger != null) {
      long record = Function.LOG_TAKE.invoke();
      if (record == 0) {
        return;
      }
      Level level = LEVELS.get(Memory.getInt(record + Structs.LogRecord.LEVEL));
      String source = Memory.getText(record + Structs.LogRecord.SOURCE);
      String message = Memory.getText(record + Structs.LogRecord.MESSAGE);
      Function.LOG_RECORD_FREE.invoke(record);
      try {
        logger.log(level, source.equals("ortlane") ? message : source + ": " + message);
      } catch (RuntimeException ignored) {
        // A logger that fails loses that message, and no others.
      }
    }
  }
}
