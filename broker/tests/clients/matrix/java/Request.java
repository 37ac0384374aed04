import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** A request of the matrix's driver. docs/clients.md has the contract. */
record Request(Map<String, String> fields) {
    interface Handler {
        List<String> answer(Request request) throws Exception;
    }

    /** Answers each line of the input, and ends the process after the last. */
    static void serve(Handler handler) throws IOException {
        var replies = System.out;
        // Some libraries log there.
        System.setOut(System.err);
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            try {
                var reply = new StringBuilder("ok");
                handler.answer(parse(line)).forEach(item -> reply.append('\t').append(item));
                replies.println(reply);
            } catch (Exception error) {
                error.printStackTrace();
                replies.println("error\t" + error.toString().replaceAll("\\s+", " "));
            }
        }
        System.exit(0);
    }

    private static Request parse(String line) {
        var fields = new HashMap<String, String>();
        for (String field : line.split("\t")) {
            String[] parts = field.split("=", 2);
            fields.put(parts[0], parts[1]);
        }
        return new Request(fields);
    }

    String get(String name) {
        return fields.get(name);
    }

    int number(String name) {
        return Integer.parseInt(get(name));
    }
}
