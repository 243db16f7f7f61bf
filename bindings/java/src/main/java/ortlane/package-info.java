/**
 * The GPU data path for ONNX Runtime. Start at {@link ortlane.Model}.
 *
 * <p>Any thread may call any method, except on a builder. What is {@link AutoCloseable} may be
 * closed twice, or while another thread uses it, and is freed by the garbage collector if it never
 * is. Failures are {@link ortlane.OrtlaneException}s. A null argument, or a null in a list or a
 * map, throws a {@link NullPointerException} that names it, unless the method says that it may be
 * null.
 */
package ortlane;
