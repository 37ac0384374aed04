import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.PrintStream;
import java.io.UncheckedIOException;
import java.lang.reflect.InvocationTargetException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import org.apache.kafka.common.utils.Exit;

/**
 * Runs many programs in one JVM, each with its own standard streams and exit status.
 *
 * <p>An input line is a folder, a main class and arguments, separated by tabs. The program's
 * output goes to the folder's files stdout and stderr, and its exit status to the file status. A
 * line with only the folder ends that program's input, which is empty.
 */
public final class Host {
    private static final InheritableThreadLocal<Job> CURRENT = new InheritableThreadLocal<>();

    public static void main(String[] args) throws IOException {
        var commands = new BufferedReader(new InputStreamReader(System.in));
        System.setOut(routed(job -> job.stdout, System.out));
        System.setErr(routed(job -> job.stderr, System.err));
        System.setIn(new InputStream() {
            @Override
            public int read() {
                return CURRENT.get().endOfInput.join();
            }
        });
        Exit.setExitProcedure((status, message) -> {
            CURRENT.get().end(status);
            throw new IllegalStateException("the program has exited");
        });

        Map<String, Job> jobs = new HashMap<>();
        for (String line; (line = commands.readLine()) != null; ) {
            String[] words = line.split("\t");
            if (words.length == 1) {
                jobs.remove(line).endOfInput.complete(-1);
            } else {
                var job = new Job(Path.of(words[0]));
                jobs.put(words[0], job);
                new Thread(() -> job.run(words[1], Arrays.copyOfRange(words, 2, words.length))).start();
            }
        }
        // The tools' shutdown hooks would wait for programs that are long gone.
        Runtime.getRuntime().halt(0);
    }

    private static PrintStream routed(Function<Job, OutputStream> stream, PrintStream fallback) {
        return new PrintStream(new OutputStream() {
            @Override
            public void write(int value) throws IOException {
                write(new byte[] {(byte) value}, 0, 1);
            }

            @Override
            public void write(byte[] bytes, int offset, int length) throws IOException {
                Job job = CURRENT.get();
                if (job == null) {
                    fallback.write(bytes, offset, length);
                } else if (!job.hasEnded) {
                    stream.apply(job).write(bytes, offset, length);
                }
            }
        }, true) {
            @Override
            public void close() {
                // Other programs still need it.
            }
        };
    }

    private static final class Job {
        final Path folder;
        final OutputStream stdout;
        final OutputStream stderr;
        final CompletableFuture<Integer> endOfInput = new CompletableFuture<>();
        volatile boolean hasEnded;

        Job(Path folder) throws IOException {
            this.folder = folder;
            stdout = Files.newOutputStream(folder.resolve("stdout"));
            stderr = Files.newOutputStream(folder.resolve("stderr"));
        }

        void run(String mainClass, String[] args) {
            CURRENT.set(this);
            try {
                Class.forName(mainClass).getMethod("main", String[].class).invoke(null, (Object) args);
                end(0);
            } catch (ReflectiveOperationException error) {
                (error instanceof InvocationTargetException ? error.getCause() : error).printStackTrace();
                end(1);
            }
        }

        /** Only the first status counts, since a tool may catch its own exit and go on. */
        synchronized void end(int status) {
            if (hasEnded) {
                return;
            }
            hasEnded = true;
            try (stdout; stderr) {
                Files.writeString(folder.resolve("status"), status + "\n");
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }
    }
}
