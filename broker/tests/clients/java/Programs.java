import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;

/** What the programs share: they take key=value arguments and run until their input ends. */
final class Programs {
    static Map<String, Object> settings(String[] args, int first) {
        Map<String, Object> settings = new HashMap<>();
        for (int index = first; index < args.length; index++) {
            String[] pair = args[index].split("=", 2);
            settings.put(pair[0], pair[1]);
        }
        return settings;
    }

    static CompletableFuture<Void> endOfInput() {
        return CompletableFuture.runAsync(() -> {
            try {
                System.in.readAllBytes();
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }, task -> new Thread(task).start());
    }
}
